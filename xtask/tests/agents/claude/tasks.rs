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
    assert!(scratch.has("work/helped") && ran.text("summary") == "the helper is back");
    assert_eq!(ran.record["usage"]["output_tokens"], 10 * model.requests().len());
}

#[test]
fn a_background_shell_that_floods_its_log_is_stopped() {
    let flood = Step::background("while :; do head -c 200000 /dev/zero; sleep 0.02; done", "restart loop");
    let (scratch, _model) = claude("limits.output = '2MiB'", [flood]);
    scratch.run().ended("over_budget/output");
}
