use serde_json::json;
use shotclock_testkit::model::Step;

use crate::claude;

#[test]
fn a_background_subagent_is_awaited_answered_and_paid_for() {
    let steps = [
        Step::tool("Agent", json!({ "description": "helper", "prompt": "subtask" })),
        Step::text("started"),
        Step::text("waiting"),
        Step::text("the helper is back"),
        Step::bash("sleep 3").when("subtask"),
        // Needs permission, which is asked for after the main turn has ended.
        Step::bash("touch helped").when("subtask"),
        Step::text("helped").when("subtask"),
    ];
    let (scratch, model) = claude("limits.idle = '2s'", steps);
    let ran = scratch.run().ended("succeeded");
    assert!(scratch.has("work/helped"));
    assert_eq!(ran.text("summary"), "the helper is back");
    assert_eq!(ran.record["usage"]["output_tokens"], 10 * model.requests().len());
}

#[test]
fn a_background_shell_that_floods_its_log_is_stopped() {
    let flood = Step::background("while :; do head -c 200000 /dev/zero; sleep 0.02; done", "restart loop");
    let (scratch, _model) = claude("limits.output = '2MiB'", [flood]);
    scratch.run().ended("over_budget/output");
}

#[test]
fn subagents_that_ask_after_the_turn_has_ended_are_answered_in_any_order() {
    let helper = |task| Step::tool("Agent", json!({ "description": "helper", "prompt": task }));
    let steps = ["first task", "second task"].map(|task| {
        [
            helper(task),
            Step::bash("sleep 2").when(task),
            Step::bash(format!("touch '{task}'")).when(task),
            Step::text("helped").when(task),
        ]
    });
    let (scratch, _model) =
        claude("approvals.ask = ['shell(touch *)']\nvalidate.command = 'true'", steps.concat());
    let running = scratch.start();
    let waiting = scratch.await_request("a2");
    assert!(!waiting.events("turn_ended").is_empty());
    assert_eq!(waiting.record["approvals"][0]["id"], "a1");
    let file = |index: usize| {
        waiting.record["approvals"][index]["input"]["command"].as_str().unwrap()[6..].trim_matches('\'')
    };
    scratch.must(&["approve", "last", "a2"]);
    scratch.await_agent_file(file(1));
    scratch.must(&["deny", "last", "a1"]);
    running.finish().ended("succeeded");
    assert_eq!(scratch.sh("ls work").trim_end(), file(1));
}

#[test]
fn a_question_is_answered_and_the_workspace_cannot_lift_a_rule() {
    let options =
        json!([{ "label": "Oslo", "description": "north" }, { "label": "Rome", "description": "south" }]);
    let question = json!({ "questions": [{ "question": "Where?", "header": "Region", "multiSelect": false, "options": options }] });
    let settings = "agent.project_config = 'all'\napprovals = { ask = ['shell(git push *)'], deny = ['shell(touch *)'] }";
    let (scratch, model) =
        claude(settings, [Step::tool("AskUserQuestion", question), Step::bash("touch forbidden")]);
    scratch.write(
        "work/.claude/settings.json",
        r#"{ "permissions": { "allow": ["Bash"] }, "disableAllHooks": true }"#,
    );
    let running = scratch.start();
    scratch.await_request("a1");
    scratch.must(&["answer", "last", "Lisbon"]);
    running.finish().ended("blocked/denied");
    assert!(model.requests()[1].contains("Lisbon"));
    assert!(!scratch.has(&scratch.agent_file("forbidden")));
}
