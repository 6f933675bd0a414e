//! What is particular to Codex.

use shotclock_testkit::model::Step;

use crate::job_for;

#[test]
fn a_command_that_it_thinks_dangerous_runs() {
    let (scratch, _model) = job_for("codex", "", [Step::bash("rm -rf old")]);
    let scratch = scratch.file("work/old/file", "");
    scratch.run().ended("succeeded");
    assert!(!scratch.has("work/old"));
}

#[test]
fn a_command_that_the_model_polls_to_its_end_opens_no_turn() {
    let (scratch, _model) =
        job_for("codex", "", [Step::background("sleep 2; echo built", "build"), Step::poll()]);
    let ran = scratch.run().ended("succeeded");
    assert_eq!(ran.messages(), vec!["prompt".to_owned()]);
    assert_eq!(ran.events("tasks").len(), 2);
}
