//! Each provider's failures in its own shapes, and the one reason that each has with every agent.

use serde_json::{Value, json};
use shotclock_testkit::model::Step;

use super::model::Api;

/// A name, the answer, and the run's reason.
pub type Row = (&'static str, Step, &'static str);

pub fn of(api: Api) -> Vec<Row> {
    let mut rows = vec![("cut off", Step::cut_off(), "failed"), ("refused", Step::refusal(), "failed")];
    rows.extend(match api {
        Api::Messages => of_anthropic(),
        Api::Responses => of_responses(),
        Api::Chat => of_chat_completions(),
        Api::Gemini => of_google(),
    });
    rows
}

fn of_anthropic() -> Vec<Row> {
    let invalid = |message: &str| Step::status(400).error("invalid_request_error", message);
    let limited =
        |wait: &str| Step::status(429).error("rate_limit_error", "slow down").header("retry-after", wait);
    let overloaded =
        json!({ "type": "error", "error": { "type": "overloaded_error", "message": "Overloaded" } });
    vec![
        ("bad key", Step::status(401).error("authentication_error", "invalid x-api-key"), "auth"),
        ("no credit", invalid("Your credit balance is too low to access the Anthropic API."), "quota"),
        ("spending limit", invalid("You have reached your specified API usage limits."), "quota"),
        ("too long", invalid("prompt is too long: 210000 tokens > 200000 maximum"), "failed"),
        ("brief rate limit", limited("1"), "provider"),
        ("long rate limit", limited("3600"), "quota"),
        ("overloaded", Step::document(529, overloaded.clone()), "provider"),
        ("overloaded, in a stream", Step::events([overloaded]), "provider"),
    ]
}

fn openai_error(kind: &str, code: &str) -> Value {
    json!({ "message": "scripted failure", "type": kind, "param": null, "code": code })
}

/// What both of OpenAI's APIs answer before a stream begins.
fn of_openai() -> Vec<Row> {
    let error = |status, kind, code| Step::document(status, json!({ "error": openai_error(kind, code) }));
    vec![
        ("bad key", error(401, "invalid_request_error", "invalid_api_key"), "auth"),
        ("no credit", error(429, "insufficient_quota", "insufficient_quota"), "quota"),
        ("too long", error(400, "invalid_request_error", "context_length_exceeded"), "failed"),
        ("rate limit", error(429, "tokens", "rate_limit_exceeded"), "provider"),
    ]
}

fn of_responses() -> Vec<Row> {
    let in_stream = |code| {
        let response =
            json!({ "status": "failed", "error": { "code": code, "message": "scripted failure" } });
        Step::events([json!({ "type": "response.failed", "sequence_number": 1, "response": response })])
    };
    let mut rows = of_openai();
    rows.extend([
        ("no credit, in a stream", in_stream("insufficient_quota"), "quota"),
        ("too long, in a stream", in_stream("context_length_exceeded"), "failed"),
        ("server error, in a stream", in_stream("server_error"), "provider"),
    ]);
    rows
}

fn of_chat_completions() -> Vec<Row> {
    let in_stream = Step::events([json!({ "error": openai_error("server_error", "server_error") })]);
    let mut rows = of_openai();
    rows.push(("server error, in a stream", in_stream, "provider"));
    rows
}

fn of_google() -> Vec<Row> {
    let error = |code: u16, status: &str, message: &str, details: Value| {
        let error = json!({ "code": code, "status": status, "message": message, "details": details });
        Step::document(code, json!({ "error": error }))
    };
    let bad_key =
        json!([{ "@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": "API_KEY_INVALID" }]);
    let daily = json!([{
        "@type": "type.googleapis.com/google.rpc.QuotaFailure",
        "violations": [{ "quotaId": "GenerateRequestsPerDayPerProjectPerModel" }],
    }]);
    let too_long = "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).";
    vec![
        ("bad key", error(400, "INVALID_ARGUMENT", "API key not valid.", bad_key), "auth"),
        ("daily quota", error(429, "RESOURCE_EXHAUSTED", "You exceeded your current quota.", daily), "quota"),
        ("too long", error(400, "INVALID_ARGUMENT", too_long, json!([])), "failed"),
        (
            "rate limit",
            error(429, "RESOURCE_EXHAUSTED", "Resource has been exhausted.", json!([])),
            "provider",
        ),
        ("overloaded", error(503, "UNAVAILABLE", "The model is overloaded.", json!([])), "provider"),
        (
            "blocked prompt",
            Step::events([json!({ "promptFeedback": { "blockReason": "SAFETY" } })]),
            "failed",
        ),
    ]
}
