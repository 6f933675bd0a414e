//! Approvals, messages and recoveries.

use super::*;

const ASKING: &str = "agent.kind = 'codex'\napprovals = { ask = ['shell(deploy)'], deny = ['shell(rm *)'], park_after = '5h' }";

#[test]
fn a_wait_costs_no_budget_and_the_new_deadline_is_out_before_the_answer() {
    let mut sim = Sim::working(&format!("{ASKING}\nlimits = {{ total = '20m', wrap_up = 'off' }}"));
    sim.wait(5 * MINUTE).open("c", None).ask("c", "deploy").wait(180 * MINUTE);
    assert!(sim.replies().is_empty());
    assert!(sim.ending().is_none());
    assert_eq!(sim.decide("", Decision::Allow), Ok(Some("a1".into())));
    let is_new_deadline = |action: &Action| matches!(action, Action::Announce { is_new: false, deadline, .. } if *deadline == 200 * MINUTE);
    let announced = sim.actions.iter().rposition(is_new_deadline).unwrap();
    let replied = sim.actions.iter().position(|action| matches!(action, Action::Reply { .. })).unwrap();
    assert!(announced < replied);
    assert_eq!(sim.run_to_end(), (200 * MINUTE, "timed_out/total".into()));
}

#[test]
fn parallel_requests_are_answered_in_any_order_and_once() {
    let mut sim = Sim::working(ASKING);
    sim.ask("x", "deploy").ask("y", "deploy").ask("z", "rm -rf x").ask("w", "ls");
    assert!(sim.decide("", Decision::Allow).unwrap_err().to_string().contains("several"));
    sim.decide("a2", Decision::Deny { reason: Some("not today".into()) }).unwrap();
    assert!(sim.decide("a2", Decision::Allow).unwrap_err().to_string().contains("already"));
    assert!(sim.decide("a9", Decision::Allow).unwrap_err().to_string().contains("no request"));
    assert!(sim.wait(60 * MINUTE).ending().is_none(), "one is still pending");
    sim.decide("a1", Decision::Allow).unwrap();
    let [("z", Reply::Deny(_)), ("w", Reply::Allow), ("y", Reply::Deny(why)), ("x", Reply::Allow)] =
        sim.replies()[..]
    else {
        panic!("unexpected replies: {:?}", sim.replies());
    };
    assert!(why.ends_with("not today"));
    assert_eq!(sim.end_turn().outcome(), "blocked/denied");
}

#[test]
fn a_withdrawn_request_takes_no_decision_and_starts_the_clocks() {
    let mut sim = Sim::working(ASKING);
    sim.ask("x", "deploy").wait(60 * MINUTE).event(AgentEvent::Withdrawn { request: "x".into() });
    assert!(sim.decide("a1", Decision::Allow).unwrap_err().to_string().contains("withdrawn"));
    assert_eq!(sim.run_to_end(), (70 * MINUTE, "timed_out/idle".into()));
}

#[test]
fn output_is_not_judged_while_a_subagents_request_is_pending() {
    let mut sim = Sim::working(ASKING);
    sim.ask("x", "deploy").end_turn_with_report().wait(60 * MINUTE);
    assert_eq!(sim.judgements(), []);
    sim.decide("a1", Decision::Allow).unwrap();
    assert_eq!(sim.outcome(), "succeeded");
}

#[test]
fn a_run_parks_but_not_under_an_approved_call_and_expires_if_it_may_not() {
    for is_hung in [false, true] {
        let mut sim = Sim::working(&ASKING.replace("'5h'", "'1m'"));
        sim.open("x", None).ask("x", "deploy").ask("y", "deploy").decide("a1", Decision::Allow).unwrap();
        assert!(!sim.wait(29 * MINUTE).has_parked());
        if is_hung {
            sim.wait(2 * MINUTE);
        } else {
            sim.close("x").wait(SECOND);
        }
        assert!(sim.has_parked());
    }

    let mut sim = Sim::working(&ASKING.replace("'5h'", "'off', expires = '2h'"));
    assert_eq!(sim.ask("x", "deploy").run_to_end(), (120 * MINUTE, "timed_out/approval".into()));
    assert!(sim.replies().is_empty());
    assert!(sim.decide("a1", Decision::Allow).is_err());
}

#[test]
fn a_decision_that_comes_as_the_run_parks_is_used_once_in_a_new_process() {
    let mut sim = Sim::working(ASKING);
    sim.tree_obeys = false;
    sim.ask("x", "deploy").wait(300 * MINUTE).decide("a1", Decision::Allow).unwrap();
    sim.input(Input::TreeGone).ask("again", "deploy").ask("later", "deploy");
    assert_eq!(sim.launches(), [None, Some("s1")]);
    assert!(sim.sent(Purpose::Resume)[0].contains("has approved"));
    assert_eq!(sim.replies(), [("again", &Reply::Allow)]);
}

#[test]
fn a_message_during_a_judgement_has_its_turn_in_the_same_iteration() {
    let mut sim = Sim::working("validate.command = 'x'\nsteer.max = 2");
    sim.judge_answers = false;
    sim.end_turn();
    assert_eq!([sim.steer("one"), sim.steer("one")], [Ok(None), Ok(None)]);
    sim.judge_answers = true;
    sim.input(Input::Judged(failed(Check::Command)));
    assert!(sim.steer("two").is_ok());
    assert!(sim.steer("three").unwrap_err().to_string().contains("steer.max"));
    assert_eq!(sim.end_turn().outcome(), "succeeded");
    assert_eq!(sim.sent(Purpose::Steer), ["one", "two"]);
    assert!(sim.sent(Purpose::Feedback).is_empty());
}

#[test]
fn a_message_waits_for_an_agent_that_cannot_take_it_and_is_refused_near_the_end() {
    let mut sim = Sim::working("agent.kind = 'opencode'\nlimits.idle = 'off'");
    sim.steer("one").unwrap();
    assert!(sim.sent(Purpose::Steer).is_empty());
    assert_eq!(sim.end_turn().sent(Purpose::Steer), ["one"]);
    assert!(sim.wait(41 * MINUTE).steer("two").unwrap_err().to_string().contains("min_remaining"));
    assert_eq!(sim.end_turn().outcome(), "succeeded", "it was never told to wrap up");
}

#[test]
fn a_recovery_interrupts_and_failing_that_resumes_the_session() {
    let mut sim = Sim::working("limits = { total = '9h', recoveries = 2 }");
    sim.wait(10 * MINUTE).fail_turn(Reason::Failed).say();
    assert!(sim.actions.contains(&Action::Interrupt));
    assert!(sim.sent(Purpose::Recovery)[0].contains("limits.idle"));
    sim.open("c", None).wait(31 * MINUTE).event(AgentEvent::Session { id: "s1".into(), model: None }).say();
    assert_eq!(sim.launches(), [None, Some("s1")]);
    assert!(sim.sent(Purpose::Recovery)[1].contains("Bash: c"));
    assert_eq!(sim.outcome(), "timed_out/idle");
}

#[test]
fn a_quota_is_waited_out_only_within_the_runs_total() {
    let mut sim = Sim::working("limits.wait_for_quota = '3h'\n[report]");
    sim.run_out_of_quota(120 * MINUTE);
    assert!(sim.wait(120 * MINUTE).sent(Purpose::Recovery).is_empty());
    assert_eq!(sim.wait(SECOND).sent(Purpose::Recovery).len(), 1);
    sim.run_out_of_quota(120 * MINUTE);
    assert_eq!(sim.outcome(), "agent_error/quota");
    assert!(sim.judgements().is_empty());
}
