use serde_json::json;
use shotclock_testkit::model::Step;

use crate::{KEY, claude};

#[test]
fn the_hosts_login_is_used_in_place_of_a_key_when_it_is_asked_for_and_is_redacted() {
    let settings = "agent.login = 'host'\nsandbox.mode = 'none'";
    let (scratch, model) = claude(settings, [Step::bash("env; cat ${PWD%/work}/home/.claude/.cred*")]);
    let tokens = json!({
        "accessToken": "made-up-access-token", "refreshToken": "made-up-refresh-token",
        "expiresAt": 4_000_000_000_000_u64, "scopes": ["user:inference"],
    });
    let scratch =
        scratch.file("home/.claude/.credentials.json", json!({ "claudeAiOauth": tokens }).to_string());
    let ran = scratch.run().ended("succeeded");
    assert_eq!(ran.text("login"), "host");
    assert!(ran.tool_outputs()[0].contains(r#""refreshToken":"[redacted]""#));
    let request = &model.requests()[1];
    assert_eq!(request.headers["authorization"], "Bearer made-up-access-token");
    assert!(!request.headers.contains_key("x-api-key"));
    assert!(!request.contains(KEY));
    assert_eq!(scratch.sh("grep -rl made-up-refresh-token state/runs || true"), "");
}

#[test]
fn the_agent_holds_a_placeholder_and_its_transcript_is_redacted() {
    let steps = [
        Step::bash("env; cat /proc/*/environ"),
        Step::text(format!("I would guess {KEY} and made-up-deploy-token.")),
    ];
    let (scratch, model) = claude("env.pass = ['DEPLOY_TOKEN']", steps);
    let scratch = scratch.env("DEPLOY_TOKEN", "made-up-deploy-token");
    let ran = scratch.run().ended("succeeded");
    let request = &model.requests()[1];
    assert!(request.contains("DEPLOY_TOKEN=made-up"));
    assert!(!request.contains(KEY));
    assert_eq!(request.headers["x-api-key"], KEY);
    assert!(ran.file("iterations/1/transcript.jsonl").contains("I would guess [redacted] and [redacted]."));
    assert_eq!(scratch.sh(&format!("grep -rl -e {KEY} -e made-up-deploy-token state/runs || true")), "");
}
