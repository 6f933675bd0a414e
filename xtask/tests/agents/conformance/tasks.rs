use shotclock_testkit::model::Step;

use crate::{job_for, write_report};

pub fn a_server_gets_one_request_for_the_report(kind: &str) {
    let steps = [Step::background("sleep 600", "sleep 600"), Step::text("started"), write_report()];
    let (scratch, model) = job_for(kind, "[report]", steps);
    assert_eq!(scratch.run().ended("succeeded").messages(), ["prompt", "report_request"]);
    assert!(model.requests()[2].contains("background tasks running: \"sleep 600\""));
}

pub fn a_silent_task_outlives_idle_and_its_end_opens_a_turn(kind: &str) {
    let steps =
        [Step::background("sleep 7", "build"), Step::text("started"), Step::text("waiting"), write_report()];
    let (scratch, _model) = job_for(kind, "limits.idle = '3s'\n[report]", steps);
    let ran = scratch.run().ended("succeeded");
    let from_the_runner = ["prompt", "report_request", "task_ended"];
    assert_eq!(ran.messages(), from_the_runner[..if kind == "claude" { 2 } else { 3 }]);
    assert_eq!(ran.record["iterations"], 1);
}

pub fn the_background_clock_fires(kind: &str) {
    let (scratch, _model) =
        job_for(kind, "limits.background = '2s'\n[report]", [Step::background("sleep 600", "server")]);
    assert_eq!(scratch.run().ended("timed_out/background").record["iterations"], 1);
}
