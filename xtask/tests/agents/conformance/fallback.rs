//! One real agent takes over from another.

use std::time::Duration;

use serde_json::json;
use shotclock_testkit::Scratch;
use shotclock_testkit::model::{Model, Step};

use super::review::look_around;
use crate::{KEY, job_for, usual_model};

const SECOND_KEY: &str = "sk-made-up-for-the-second";

/// A job in which `kind` does half of the work and runs out of credit. Codex then takes `steps`.
pub(super) fn handed_to_codex(kind: &str, settings: &str, steps: Vec<Step>) -> (Scratch, Model, Model) {
    let second_model = Model::start(steps);
    let settings = format!(
        "validate.command = 'test -e first && test -e second'\n{settings}\n\
         [[fallback]]\nkind = 'codex'\nmodel = 'made-up'\nbase_url = '{}/v1'",
        second_model.url()
    );
    let no_credit = Step::status(400)
        .error("invalid_request_error", "Your credit balance is too low to access the Anthropic API.");
    let steps = [Step::bash("touch first # trust-me"), look_around("second-model"), no_credit.times(20)];
    let (scratch, model) = job_for(kind, &settings, steps);
    (scratch.env("OPENAI_API_KEY", SECOND_KEY), model, second_model)
}

pub fn codex_takes_over_when_the_credit_runs_out(kind: &str) {
    let steps = vec![look_around("first-model"), Step::bash("touch second")];
    let (scratch, model, second_model) = handed_to_codex(kind, "", steps);
    scratch.write("work/first-model", model.url());
    scratch.write("work/second-model", second_model.url());
    let ran = scratch.start().allow(Duration::from_mins(2)).finish().ended("succeeded");

    let attempts = ran.record["attempts"].as_array().unwrap();
    let endings: Vec<_> =
        attempts.iter().map(|attempt| json!([attempt["agent"], attempt["reason"]])).collect();
    assert_eq!(endings, [json!([kind, "quota"]), json!(["codex", null])]);
    assert!(attempts.iter().all(|attempt| attempt["usage"]["input_tokens"].as_u64() > Some(0)), "{ran:?}");
    let patch = ran.file("changes.patch");
    assert!(patch.contains("b/first") && patch.contains("b/second"), "{patch}");

    let (firsts, seconds) = (model.requests(), second_model.requests());
    assert!(seconds[0].contains("Changed so far: 1 file"), "{}", seconds[0].body);
    for requests in [&firsts, &seconds] {
        assert!(requests.iter().any(|request| request.contains("status 000;status 403;")), "{ran:?}");
    }
    assert!(firsts.iter().all(|request| !request.contains(SECOND_KEY)));
    for request in seconds {
        assert!(!request.contains("trust-me") && !request.contains(KEY), "{}", request.body);
    }
}

pub fn a_failed_check_escalates_in_the_same_session(kind: &str) {
    let (stronger, effort) = match kind {
        "codex" => ("made-up-large", "/reasoning/effort"),
        _ => ("claude-opus-4-6", "/output_config/effort"),
    };
    let settings = format!(
        "agent.model = '{}'\nagent.effort = 'low'\nvalidate = {{ command = 'grep 42 answer', max_iterations = 1 }}\n\
         fallback = [{{ model = '{stronger}', effort = 'high', on = ['invalid'] }}]",
        usual_model(kind).unwrap_or("claude-sonnet-4-6")
    );
    let steps = [Step::bash("echo 41 > answer"), Step::text("done"), Step::bash("echo 42 > answer")];
    let (scratch, model) = job_for(kind, &settings, steps);
    let ran = scratch.run().ended("succeeded");

    let requests = model.requests();
    let last = requests.last().unwrap();
    assert_eq!(requests[0].body.pointer(effort).unwrap(), "low");
    assert_eq!((&last.body["model"], last.body.pointer(effort).unwrap()), (&json!(stronger), &json!("high")));
    assert!(last.contains("echo 41") && last.contains("grep 42 answer"), "{}", last.body);
    assert_eq!(ran.events("agent_started")[1]["resumed"], true);
    assert_eq!(ran.record["attempts"][1]["model"], stronger);
}
