//! Tasks that are still running when a turn ends.

use crate::script;

const SERVER: &str = "{ background = { run = 'sleep 600', description = 'dev server' } }";

#[test]
fn a_server_gets_one_request_for_the_report_and_ends_with_it() {
    let ran = script("", &[SERVER, "{ report = 'done' }"]).run().ended("succeeded");
    assert_eq!(ran.messages(), ["prompt", "report_request"]);
    assert!(ran.events("message_sent")[1]["text"].as_str().unwrap().contains("dev server"));
}

#[test]
fn a_silent_task_outlives_idle_and_its_end_opens_a_turn() {
    let turns = ["{ background = { run = 'sleep 2' } }", "", "{ report = 'built' }"];
    let ran = script("limits.idle = '700ms'\n[report]", &turns).run().ended("succeeded");
    assert_eq!(ran.messages(), ["prompt", "report_request", "task_ended"]);
    assert!(ran.record["seconds"]["background"].as_f64().unwrap() > 0.0);
}

#[test]
fn quiet_tasks_bring_a_last_call() {
    let ran = script("limits.background = '300ms'\n[report]", &[SERVER]).run().ended("timed_out/background");
    assert_eq!(ran.messages(), ["prompt", "report_request", "last_call"]);
    assert!(ran.warned("dev server"));
}

#[test]
fn a_working_task_holds_off_the_last_call() {
    let turns = [r#"{ background = { run = "timeout 3 sh -c 'while :; do :; done'" } }"#];
    let ran = script("limits.background = '1s'", &turns).run().ended("succeeded");
    assert_eq!(ran.messages().last().unwrap(), "task_ended");
}
