//! `private/ID/runner.log`.

use shotclock_testkit::{Ran, Scratch};

use crate::command;

fn log_of(scratch: &Scratch, ran: &Ran) -> String {
    scratch.read(&format!("state/private/{}/runner.log", ran.text("run")))
}

#[test]
fn the_log_tells_what_the_runner_did_and_holds_no_secret() {
    let scratch =
        command("env.pass = ['API_TOKEN']\nvalidate.max_iterations = 1", "echo $API_TOKEN >&2; exit 9")
            .env("API_TOKEN", "a-made-up-token");
    let ran = scratch.run().ended("agent_error/failed");
    let log = log_of(&scratch, &ran);
    assert!(log.contains("sh has started"), "{log}");
    assert!(log.contains("agent_error/failed: agent exited with code 9: [redacted]"), "{log}");
    assert!(!log.contains("DEBUG"), "{log}");
}

#[test]
fn a_variable_sets_the_level() {
    let log_at = |level| {
        let scratch = command("", "true").env("SHOTCLOCK_LOG", level);
        log_of(&scratch, &scratch.run().ended("succeeded"))
    };
    assert!(log_at("Debug").contains("DEBUG"));
    assert_eq!(log_at("warn"), "");
}

#[test]
fn a_level_that_is_not_understood_is_a_warning() {
    let ran = command("", "true").env("SHOTCLOCK_LOG", "loud").run().ended("succeeded");
    assert!(ran.warned("SHOTCLOCK_LOG is ignored"), "{ran:?}");
}
