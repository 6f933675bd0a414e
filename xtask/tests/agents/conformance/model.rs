//! What the gateway counts and names, which must be the same for every agent.

use std::time::Duration;

use serde_json::{Value, json};
use shotclock_testkit::model::Step;

use crate::{job_for, write_report};

/// The failures of the API that `kind` speaks here, in that provider's own shapes, and the reason for each.
fn failures_for(kind: &str) -> Vec<(&'static str, Step, &'static str)> {
    let mut failures = vec![("cut off", Step::cut_off(), "failed"), ("refused", Step::refusal(), "failed")];
    failures.extend(match kind {
        "codex" => openai_failures(),
        "gemini" => google_failures(),
        _ => anthropic_failures(),
    });
    failures
}

fn anthropic_failures() -> Vec<(&'static str, Step, &'static str)> {
    let invalid = |message: &str| Step::status(400).error("invalid_request_error", message);
    let limited =
        |wait: &str| Step::status(429).error("rate_limit_error", "slow down").header("retry-after", wait);
    vec![
        ("spending limit", invalid("You have reached your specified API usage limits."), "quota"),
        ("too long", invalid("prompt is too long: 210000 tokens > 200000 maximum"), "failed"),
        ("brief rate limit", limited("1"), "provider"),
        ("long rate limit", limited("3600"), "quota"),
    ]
}

fn openai_failures() -> Vec<(&'static str, Step, &'static str)> {
    let error = |code: &str| json!({ "type": code, "code": code, "message": "scripted failure" });
    let in_stream =
        |code| Step::events([json!({ "type": "response.failed", "response": { "error": error(code) } })]);
    vec![
        ("no credit", Step::document(429, json!({ "error": error("insufficient_quota") })), "quota"),
        ("no credit, in a stream", in_stream("insufficient_quota"), "quota"),
        ("too long, in a stream", in_stream("context_length_exceeded"), "failed"),
        ("rate limit", Step::document(429, json!({ "error": error("rate_limit_exceeded") })), "provider"),
    ]
}

fn google_failures() -> Vec<(&'static str, Step, &'static str)> {
    let error = |code: u16, status: &str, detail: Value| {
        let error =
            json!({ "code": code, "status": status, "message": "scripted failure", "details": [detail] });
        Step::document(code, json!({ "error": error }))
    };
    let daily = json!({ "@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [{ "quotaId": "GenerateRequestsPerDayPerProjectPerModel" }] });
    vec![
        ("bad key", error(400, "INVALID_ARGUMENT", json!({ "reason": "API_KEY_INVALID" })), "auth"),
        ("daily quota", error(429, "RESOURCE_EXHAUSTED", daily), "quota"),
        ("rate limit", error(429, "RESOURCE_EXHAUSTED", json!({})), "provider"),
    ]
}

pub fn each_failure_of_the_provider_has_its_one_reason(kind: &str) {
    let mut wrong = Vec::new();
    for (name, step, reason) in failures_for(kind) {
        // An agent that would retry for minutes is stopped by this clock, under the same reason.
        let clock = if reason == "provider" { "limits.provider = '2s'" } else { "" };
        let (scratch, _model) = job_for(kind, &format!("limits.total = '90s'\n{clock}"), [step.times(1000)]);
        let record = scratch.run().record;
        if record["reason"] != reason {
            wrong.push(format!("{name}: {} {}, not {reason}", record["reason"], record["message"]));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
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
    let prices = if kind == "opencode" { "agent.prices = { input = 3, output = 15 }" } else { "" };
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
        "pi" => "anthropic/claude-opus-4-6",
        _ => "claude-opus-4-6",
    };
    let (scratch, model) = job_for(kind, "", []);
    scratch.shotclock(&["run", "job.toml", "--json", "--model", name, "--effort", "low"]).ended("succeeded");
    let body = model.requests().remove(0).body;
    let holder = if kind == "codex" { "reasoning" } else { "output_config" };
    assert_eq!(body[holder]["effort"], "low", "{}", body[holder]);
}
