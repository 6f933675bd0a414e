//! The model's side of a run: its key, its name and its caps.

use shotclock_testkit::server::Server;

use crate::gateway::{ASK_THE_MODEL, with_model};
use crate::{scratch, stand_in};

#[test]
fn a_token_goes_as_a_bearer_wherever_the_agent_puts_it() {
    let model = Server::plain();
    let ask = format!("ANTHROPIC_API_KEY=$ANTHROPIC_AUTH_TOKEN; {ASK_THE_MODEL}");
    let scratch = with_model("", &format!("http://127.0.0.1:{}", model.port), &ask);
    scratch
        .env("ANTHROPIC_API_KEY", "")
        .env("ANTHROPIC_AUTH_TOKEN", "made-up-token")
        .run()
        .ended("succeeded");
    let request = model.seen().concat();
    assert!(
        request.contains("authorization: Bearer made-up-token") && !request.contains("x-api-key"),
        "{request}"
    );
}

#[test]
fn a_cap_that_the_gateway_cannot_keep_is_said_to_rest_on_the_agent() {
    let job = || stand_in("limits.cost_usd = 5", "begin; result");
    assert!(job().run().ended("succeeded").warned("rest on what the agent reports"));
    assert!(!job().env("ANTHROPIC_API_KEY", "made-up-key").run().ended("succeeded").warned("rest on"));
}

#[test]
fn an_agent_whose_interpreter_is_missing_is_not_tried_again() {
    let scratch = scratch()
        .file("work/pi", "#!/usr/bin/env no-such-node\n")
        .job("agent = { kind = 'pi', command = ['work/pi'] }\nvalidate.command = 'false'");
    scratch.sh("chmod +x work/pi");
    let ran = scratch.run().ended("runner_error/spawn");
    assert!(ran.text("message").contains("no-such-node"), "{ran:?}");
    assert_eq!(ran.record["iterations"], 1);
}

#[test]
fn another_vendors_agent_does_not_inherit_the_files_model() {
    let scratch = scratch().job("agent = { kind = 'claude', model = 'claude-opus-4-6' }");
    let model_with = |flags: &[&str]| {
        let ran = scratch.shotclock(&[&["run", "job.toml", "--dry-run", "--json"], flags].concat());
        ran.record["job"]["agent"]["model"].as_str().map(String::from)
    };
    assert_eq!(model_with(&["--agent", "codex"]), None);
    assert_eq!(model_with(&["--agent", "codex", "--model", "gpt-5"]).unwrap(), "gpt-5");
    assert_eq!(model_with(&["--agent", "claude-acp"]).unwrap(), "claude-opus-4-6");
}

#[test]
fn an_acp_agent_that_takes_no_server_by_url_is_not_left_without_it() {
    let agent = r#"head -n 1 | jq -c '{jsonrpc, id, result: {protocolVersion: 1}}'; sleep 600"#;
    let job = format!(
        "agent = {{ kind = 'acp', command = ['sh', '-c', {agent:?}], mcp.docs.url = 'http://127.0.0.1:9/mcp' }}\n\
         limits.first_byte = '20s'"
    );
    let ran = scratch().job(&job).run().ended("agent_error/protocol");
    assert!(ran.text("message").contains("\"docs\" a `command`"), "{ran:?}");
}
