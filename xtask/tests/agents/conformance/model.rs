//! What the gateway counts and names, which must be the same for every agent.

use std::time::Duration;

use serde_json::{Value, json};
use shotclock_testkit::model::{Step, Tokens};

use super::failures;
use crate::{job_for, write_report};

/// One of the model APIs that the scripted model speaks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Api {
    Messages,
    Responses,
    Chat,
    Gemini,
}

impl Api {
    fn all_of(kind: &str) -> &'static [Self] {
        match kind {
            "pi" | "opencode" => &[Self::Messages, Self::Responses, Self::Chat, Self::Gemini],
            "copilot" => &[Self::Messages, Self::Responses, Self::Chat],
            "qwen" => &[Self::Messages, Self::Chat, Self::Gemini],
            "codex" => &[Self::Responses],
            "gemini" => &[Self::Gemini],
            _ => &[Self::Messages],
        }
    }

    /// The settings that make `kind` speak this API.
    fn settings_for(self, kind: &str) -> String {
        let model = match (kind, self) {
            ("claude" | "claude-acp", _) => "claude-sonnet-4-6",
            ("codex" | "gemini", _) => return String::new(),
            (_, Self::Messages) => "anthropic/claude-sonnet-4-6",
            (_, Self::Responses) => "openai/gpt-5",
            (_, Self::Chat) => "local/made-up",
            (_, Self::Gemini) => "google/gemini-2.5-flash",
        };
        format!("agent.model = '{model}'\nagent.api_key_env = 'ANTHROPIC_API_KEY'\n")
    }
}

pub fn each_failure_of_each_provider_has_its_one_reason(kind: &str) {
    let mut wrong = Vec::new();
    for api in Api::all_of(kind) {
        for (name, step, reason) in failures::of(*api) {
            // An agent that would retry for minutes is stopped by this clock, under the same reason.
            let clock = if reason == "provider" { "limits.provider = '2s'" } else { "" };
            let settings = format!("{}limits.total = '80s'\n{clock}", api.settings_for(kind));
            let (scratch, _model) = job_for(kind, &settings, [step.times(1000)]);
            let record = scratch.run().record;
            if record["reason"] != reason {
                wrong.push(format!(
                    "{api:?}, {name}: {} {}, not {reason}",
                    record["reason"], record["message"]
                ));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

/// Google has no charge for a write to its cache.
fn usage_on(api: Api) -> Tokens {
    let cache_write = if api == Api::Gemini { 0 } else { 4000 };
    Tokens { input: 1000, cache_read: 20_000, cache_write, text: 300, reasoning: 500 }
}

/// The `usage` of a run of two answers, each with the usage of [`usage_on`].
fn usage_of_two_answers(kind: &str, api: Api, settings: &str) -> Value {
    let steps = [Step::bash("true"), Step::text("done")].map(|step| step.tokens(usage_on(api)));
    let (scratch, _model) = job_for(kind, &(api.settings_for(kind) + settings), steps);
    let ran = scratch.run().ended("succeeded");
    assert_eq!(ran.record["cost_is_partial"], false, "{ran:?}");
    ran.record["usage"].clone()
}

/// What [`usage_of_two_answers`] comes to at the list prices of Claude Sonnet 4.6.
fn expected_usage(api: Api) -> Value {
    let (cache_write_tokens, cost_usd) = if api == Api::Gemini { (0, 0.042) } else { (8000, 0.072) };
    json!({
        "input_tokens": 2000,
        "output_tokens": 1600,
        "cache_read_tokens": 40_000,
        "cache_write_tokens": cache_write_tokens,
        "cost_usd": cost_usd,
    })
}

pub fn the_same_usage_costs_the_same_at_the_jobs_prices(kind: &str) {
    let prices = "agent.prices = { input = 3, output = 15, cache_read = 0.3, cache_write = 3.75 }";
    for api in Api::all_of(kind) {
        assert_eq!(usage_of_two_answers(kind, *api, prices), expected_usage(*api), "{api:?}");
    }
}

pub fn the_same_usage_costs_the_same_at_the_agents_own_prices(kind: &str) {
    assert_eq!(usage_of_two_answers(kind, Api::Messages, ""), expected_usage(Api::Messages));
}

pub fn a_history_that_the_api_rejects_is_left_for_a_fresh_session(kind: &str) {
    let rejections = if kind.starts_with("claude") { 4 } else { 1 };
    let steps = [Step::bash("echo poison"), Step::status(400).times(rejections), write_report()];
    let (scratch, model) = job_for(kind, "[report]", steps);
    let ran = scratch.run().ended("succeeded");
    assert!(ran.warned("rejects the session's history"), "{ran:?}");
    let last = model.requests().pop().unwrap();
    assert!(last.contains("the task") && !last.contains("poison"));
}

pub fn a_call_whose_arguments_come_slowly_is_progress(kind: &str) {
    let slow = Step::bash("echo a b c d e f g h i j").gap(Duration::from_millis(500));
    let (scratch, _model) = job_for(kind, "limits.idle = '3s'", [Step::bash("true"), slow]);
    scratch.run().ended("succeeded");
}

pub fn a_tools_own_requests_are_counted_and_capped(kind: &str) {
    // It goes on through the grace, and with the agent's own placeholder.
    let spend = "trap '' TERM; while :; do curl -s -H \"x-api-key: $ANTHROPIC_API_KEY\" -d '{\"stream\":true}' \
                 http://127.0.0.1:61001/v1/messages; sleep 0.1; done > /dev/null";
    let steps = [Step::bash(spend), Step::text("spent").input_tokens(100_000).times(1000)];
    let prices =
        if ["claude", "pi"].contains(&kind) { "" } else { "agent.prices = { input = 3, output = 15 }" };
    let model = if kind == "claude" { "agent.model = 'claude-sonnet-4-5'" } else { "" };
    let settings = format!("limits = {{ cost_usd = 1, grace = '2s', total = '60s' }}\n{prices}\n{model}");
    let (scratch, model) = job_for(kind, &settings, steps);
    let ran = scratch.run().ended("over_budget/cost");
    // Each costs 30 cents.
    let by_the_tool = model.requests().len() as u64 - 1;
    assert!((4..=7).contains(&by_the_tool), "{by_the_tool} requests: {ran:?}");
    assert_eq!(ran.record["usage"]["input_tokens"], by_the_tool * 100_000 + 100);
}

pub fn the_effort_reaches_the_model(kind: &str) {
    let name = match kind {
        "codex" => "gpt-5",
        "gemini" => "gemini-3-pro-preview",
        "pi" | "opencode" | "copilot" | "qwen" => "anthropic/claude-opus-4-6",
        _ => "claude-opus-4-6",
    };
    let (level, place, expected) = match kind {
        "codex" => ("low", "/reasoning/effort", "low"),
        "gemini" => ("low", "/generationConfig/thinkingConfig/thinkingLevel", "LOW"),
        // opencode's default for this model is `low`.
        "opencode" => ("medium", "/output_config/effort", "medium"),
        _ => ("low", "/output_config/effort", "low"),
    };
    assert_eq!(first_request_with(kind, name, level).pointer(place), Some(&json!(expected)));
    if kind == "gemini" {
        let body = first_request_with(kind, "gemini-2.5-pro", "low");
        assert_eq!(body["generationConfig"]["thinkingConfig"]["thinkingBudget"], 1024);
    }
}

fn first_request_with(kind: &str, name: &str, effort: &str) -> Value {
    let (scratch, model) = job_for(kind, "", []);
    scratch.shotclock(&["run", "job.toml", "--json", "--model", name, "--effort", effort]).ended("succeeded");
    model.requests().remove(0).body
}

pub fn an_effort_that_the_model_lacks_is_an_error_before_any_prompt(kind: &str) {
    let (scratch, model) = job_for(kind, "agent.effort = 'unheard-of'", []);
    let ran = scratch.run().ended("agent_error/failed");
    assert!(ran.text("message").contains("agent.effort"), "{ran:?}");
    assert!(model.requests().is_empty());
}
