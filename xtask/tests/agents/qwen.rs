//! What is particular to Qwen Code.

use serde_json::json;
use shotclock_testkit::model::Step;

use crate::{KEY, job_for, scratch};

#[test]
fn a_model_with_no_provider_is_dashscopes() {
    let (scratch, model) = job_for("qwen", "agent.model = 'qwen3-coder-plus'", []);
    let ran = scratch.env("DASHSCOPE_API_KEY", "sk-made-up-for-dashscope").run().ended("succeeded");
    let request = &model.requests()[0];
    assert_eq!(request.headers["authorization"], "Bearer sk-made-up-for-dashscope");
    assert_eq!(request.headers["x-dashscope-cachecontrol"], "enable");
    assert_eq!(request.body["model"], "qwen3-coder-plus");
    assert_eq!(ran.record["usage"]["input_tokens"], 100);
}

#[test]
fn a_key_of_anthropics_goes_in_its_own_header() {
    let (scratch, model) = job_for("qwen", "", []);
    scratch.run().ended("succeeded");
    let headers = &model.requests()[0].headers;
    assert_eq!(headers["x-api-key"], KEY);
    assert!(!headers.contains_key("authorization"));
}

#[test]
fn a_local_server_needs_no_key_and_dashscope_does() {
    let (local, _model) = job_for("qwen", "agent.model = 'local/made-up'", []);
    local.run().ended("succeeded");
    scratch().job("agent.kind = 'qwen'").run().ended("agent_error/auth");
}

#[test]
fn rules_see_reads_tools_and_a_subagents_calls() {
    let delegate = |kind: &str| {
        Step::tool("agent", json!({ "description": "look", "prompt": "look around", "subagent_type": kind }))
    };
    let steps = [
        Step::tool("grep_search", json!({ "pattern": "tell", "path": "secret.txt" })),
        Step::tool("skill", json!({ "skill": "review" })),
        delegate("claude-code"),
        delegate("general-purpose"),
        Step::bash("touch forbidden"),
    ];
    let rules = "approvals.deny = ['read(secret.txt)', 'skill', 'shell(touch *)']\nvalidate.command = 'true'";
    let (scratch, model) = job_for("qwen", rules, steps);
    let scratch = scratch.file("work/secret.txt", "telltale");
    let ran = scratch.run().ended("succeeded");
    assert_eq!(ran.record["denials"], 3, "{ran:?}");
    assert!(!scratch.has("work/forbidden"));
    let last = model.requests().pop().unwrap();
    assert!(last.contains("Agent(claude-code)") && !last.contains("telltale"), "{}", last.body);
}
