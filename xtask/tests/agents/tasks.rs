use serde_json::json;
use shotclock_testkit::model::Step;

use crate::{claude, write_report};

#[test]
fn a_server_gets_one_request_for_the_report_and_ends_with_it() {
    let (scratch, model) = claude(
        "[report]",
        [Step::background("sleep 600", "dev server"), Step::text("started"), write_report()],
    );
    assert_eq!(scratch.run().ended("succeeded").messages(), ["prompt", "report_request"]);
    assert!(model.requests()[2].contains("background tasks running: \"dev server\""));
}

#[test]
fn a_silent_background_task_outlives_idle_and_its_end_opens_a_turn() {
    let steps =
        [Step::background("sleep 6", "build"), Step::text("started"), Step::text("waiting"), write_report()];
    let (scratch, _model) = claude("limits.idle = '2s'\n[report]", steps);
    let ran = scratch.run().ended("succeeded");
    assert_eq!(
        (ran.messages(), &ran.record["iterations"]),
        (vec!["prompt".into(), "report_request".into()], &1.into())
    );
}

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
fn nothing_survives_sigkill_of_the_runner() {
    let (scratch, _model) = claude(
        "",
        [Step::background("sleep 600", "server"), Step::bash("nohup sleep 600 & touch started; sleep 600")],
    );
    let running = scratch.start();
    scratch.await_file("work/started");
    running.signal(rustix::process::Signal::KILL);
    shotclock_testkit::eventually("no process is left", || scratch.processes().is_empty());
    scratch.shotclock(&["wait", "last", "--json"]).ended("runner_error/lost");
}
