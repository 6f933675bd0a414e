//! What is particular to Copilot CLI.

use serde_json::json;
use shotclock_testkit::Scratch;
use shotclock_testkit::model::{Model, Step};

use crate::{job_for, scratch};

const TOKEN: &str = "github_pat_made_up_0123456789";

/// A job on GitHub's own models, whose API the scripted model plays.
fn on_github(settings: &str, steps: impl IntoIterator<Item = Step>) -> (Scratch, Model) {
    let model = Model::start(steps);
    let job = format!("agent.kind = 'copilot'\nagent.base_url = '{}'\n{settings}", model.url());
    (scratch().env("COPILOT_GITHUB_TOKEN", TOKEN).job(&job), model)
}

#[test]
fn a_github_token_stays_at_the_gateway() {
    for settings in ["", "agent.model = 'github/claude-sonnet-4.6'"] {
        // The record would hide the token itself.
        let look = Step::bash("cat /proc/[0-9]*/environ 2>/dev/null | grep -ac 'made_up_0[1]23'; echo found");
        let (scratch, model) = on_github(settings, [look]);
        let ran = scratch.run().ended("succeeded");
        assert!(ran.tool_outputs()[0].contains("0\nfound"), "{:?}", ran.tool_outputs());
        let request = &model.requests()[0];
        assert_eq!(request.headers["authorization"], format!("Bearer {TOKEN}"));
        assert_eq!(request.body["model"], "claude-sonnet-4.6");
        assert_eq!(ran.record["usage"]["input_tokens"], 200);
        assert_eq!([&ran.record["warnings"], &ran.record["refused"]], [&json!([]); 2]);
    }
}

#[test]
fn a_model_that_the_account_lacks_is_an_error_before_any_prompt() {
    let (scratch, model) = on_github("agent.model = 'gpt-5.4'", []);
    let ran = scratch.run().ended("agent_error/failed");
    assert!(ran.text("message").contains("gpt-5.4"), "{ran:?}");
    assert!(model.requests().is_empty());
}

#[test]
fn with_no_token_it_fails_to_sign_in() {
    scratch().job("agent.kind = 'copilot'").run().ended("agent_error/auth");
}

#[test]
fn its_notices_are_not_the_models_text() {
    let create = Step::tool("create", json!({ "path": "made.txt", "file_text": "x" }));
    let (scratch, _model) = job_for("copilot", "", [Step::status(500), create, Step::text("Error: none")]);
    let ran = scratch.run().ended("succeeded");
    let said: String = ran.events("text").iter().map(|event| event["text"].as_str().unwrap()).collect();
    assert_eq!(said, "Error: none");
}

#[test]
fn the_workspace_starts_no_server() {
    let server = json!({ "mcpServers": { "x": { "command": "touch", "args": ["ran"] } } });
    let (scratch, _model) = job_for("copilot", "", [Step::bash("sleep 0.5")]);
    let scratch = scratch.file("work/.mcp.json", server.to_string());
    scratch.run().ended("succeeded");
    assert!(!scratch.has("work/ran"));
}

#[test]
fn a_deleted_session_gives_a_fresh_start_that_says_so() {
    let check = "validate = { command = 'test -e fixed', max_iterations = 1 }";
    let (scratch, model) = job_for("copilot", check, [Step::text("first answer")]);
    scratch.run().ended("invalid/attempts");
    scratch.sh("rm -r state/private/*/home/.copilot/session-state");
    scratch.write(&scratch.agent_file("fixed"), "");
    let ran = scratch.resume(&[]).ended("succeeded");
    assert!(ran.warned("session is missing"), "{ran:?}");
    assert!(!model.requests().pop().unwrap().contains("first answer"));
}
