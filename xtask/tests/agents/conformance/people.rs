use std::time::Duration;

use shotclock_testkit::model::Step;

use super::clocks::budget;
use crate::{job_for, sleep, write_report};

const ASK: &str = "approvals.ask = ['shell(echo deploy *)']";

fn deploy() -> Step {
    Step::bash("echo deploy $SHOTCLOCK_DEADLINE >> deployed")
}

pub fn a_wait_costs_nothing_and_a_denial_has_its_reason(kind: &str) {
    let seconds = budget(kind);
    let settings = format!(
        "{ASK}\napprovals.deny = ['shell(touch *)']\nlimits = {{ total = '{seconds}s', idle = '5s', tool = '5s', wrap_up = 'off' }}\nvalidate.command = 'true'"
    );
    let (scratch, model) =
        job_for(kind, &settings, [deploy(), deploy(), Step::bash("true && touch forbidden")]);
    let running = scratch.start();
    scratch.await_request("a1");
    std::thread::sleep(Duration::from_secs(seconds + 1));
    assert_eq!(model.requests().len(), 1, "the agent got an answer");
    assert!(!scratch.has(&scratch.agent_file("deployed")), "the agent got an answer");
    scratch.must(&["approve", "last"]);
    scratch.await_request("a2");
    scratch.must(&["deny", "last", "--reason", "not on a Friday"]);

    let ran = running.finish().ended("succeeded");
    let deadline = |index: usize| ran.events("deadline")[index]["deadline"].as_u64().unwrap();
    assert!(deadline(1) > deadline(0) + seconds);
    // Copilot's shells read no hook, and so keep the first deadline.
    let seen = if kind == "copilot" { deadline(0) } else { deadline(1) };
    assert_eq!(scratch.read("work/deployed"), format!("deploy {seen}\n"));
    let last = model.requests().pop().unwrap();
    assert!(last.contains("not on a Friday"), "{}", last.body);
    assert!(last.contains("shell(touch *)"), "{}", last.body);
    assert_eq!(ran.record["denials"], 2, "{ran:?}");
    assert!(!scratch.has("work/forbidden"), "{ran:?}");
}

pub fn an_approval_of_a_parked_run_is_good_for_one_call(kind: &str) {
    // Claude Code makes its call again without the model.
    let steps = [deploy().times(if kind == "claude" { 2 } else { 3 })];
    let (scratch, model) =
        job_for(kind, &format!("{ASK}\napprovals.park_after = '1s'\nvalidate.command = 'true'"), steps);
    let parked = scratch.run().parked();
    assert_eq!(model.requests().len(), 1);
    assert!(!scratch.has(&scratch.agent_file("deployed")));
    scratch.must(&["approve", "last"]);
    let again = scratch.wait().parked();
    assert_eq!(again.record["approvals"][0]["id"], "a2", "{again:?}");
    scratch.must(&["deny", "last", "--reason", "once is enough"]);

    let ran = scratch.wait().ended("succeeded");
    assert_eq!(scratch.read("work/deployed").lines().count(), 1);
    assert_eq!(ran.text("session_id"), parked.text("session_id"));
    assert!(model.requests().pop().unwrap().contains("once is enough"));
    assert_eq!(ran.record["iterations"], 1);
    assert_eq!(ran.record["usage"]["output_tokens"], 10 * model.requests().len());
}

pub fn a_message_in_mid_turn_arrives_once(kind: &str) {
    let (scratch, model) =
        job_for(kind, "", [Step::bash("touch began; until [ -e sent ]; do sleep 0.1; done; sleep 1")]);
    let running = scratch.start();
    scratch.await_agent_file("began");
    scratch.must(&["send", "last", "prefer tabs", "--id", "m1"]);
    scratch.must(&["send", "last", "prefer tabs", "--id", "m1"]);
    scratch.write(&scratch.agent_file("sent"), "");
    assert_eq!(running.finish().ended("succeeded").messages(), ["prompt", "steer"]);
    assert_eq!(model.requests().pop().unwrap().body.to_string().matches("prefer tabs").count(), 1);
}

pub fn a_run_is_recovered_and_then_resumed_with_its_history(kind: &str) {
    let steps = [Step::bash("echo first-$((6 * 7))"), sleep(600), Step::stall(), write_report()];
    let (scratch, model) =
        job_for(kind, "limits = { tool = '3s', idle = '3s', recoveries = 1 }\n[report]", steps);
    let before = scratch.run().ended("timed_out/idle");
    assert!(model.requests()[2].contains("You were interrupted"), "{before:?}");
    assert_eq!(before.events("agent_started").len(), 1, "{before:?}");
    let ran = scratch.resume(&["--extend", "1m"]).ended("succeeded");
    assert!(["first-42", "The run is resumed"].iter().all(|text| model.requests()[3].contains(text)));
    assert_eq!(ran.text("session_id"), before.text("session_id"));
}

pub fn a_usage_limit_is_waited_out(kind: &str) {
    let limited = Step::status(429)
        .error("usage_limit_reached", "limit")
        .header("retry-after", "3")
        .header("x-should-retry", "false");
    let (scratch, _model) = job_for(
        kind,
        "limits.wait_for_quota = '1m'\nvalidate.max_iterations = 1\n[report]",
        [limited, write_report()],
    );
    let ran = scratch.run().ended("succeeded");
    // Most agents retry by themselves.
    assert!(!ran.events("quota_wait").is_empty() || !ran.events("provider_wait").is_empty());
}
