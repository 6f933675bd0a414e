//! Tasks that are still running when a turn ends.

use super::*;

/// An agent that has left a server running, was asked for its report, and chose to wait.
fn waiting(settings: &str) -> Sim {
    let mut sim = Sim::working(settings);
    sim.tasks(&["dev server"]).end_turn().end_turn();
    sim
}

#[test]
fn the_turn_that_writes_the_report_ends_the_run_whatever_still_runs() {
    let mut sim = Sim::working("");
    assert_eq!(
        sim.tasks(&["dev server"]).end_turn_with_report().run_to_end(),
        (Duration::ZERO, "succeeded".into())
    );
    assert!(sim.sent(Purpose::ReportRequest).is_empty());
}

#[test]
fn the_report_is_asked_for_once_and_then_the_run_waits_past_idle() {
    let mut sim = waiting("");
    sim.wait(20 * MINUTE).say().end_turn();
    assert!(matches!(sim.sent(Purpose::ReportRequest)[..], [request] if request.contains("\"dev server\"")));
    assert!(sim.ending().is_none());
    assert!(sim.judgements().is_empty());
}

#[test]
fn the_runner_opens_a_turn_only_if_the_agent_does_not() {
    let mut sim = waiting("");
    sim.tasks(&[]).wait(SECOND).event(AgentEvent::TurnStarted).wait(MINUTE);
    assert!(sim.sent(Purpose::TaskEnded).is_empty());

    let mut sim = waiting("agent.kind = 'script'\nagent.script = 'x'");
    assert_eq!(sim.tasks(&[]).wait(Duration::ZERO).sent(Purpose::TaskEnded).len(), 1);
    assert_eq!(sim.end_turn().outcome(), "succeeded");
}

#[test]
fn a_task_that_ends_during_the_last_request_still_gets_its_turn() {
    let mut sim = Sim::working("");
    assert!(sim.tasks(&["build"]).tasks(&[]).end_turn().judgements().is_empty());

    let mut sim = Sim::working("");
    sim.tasks(&["build"]).open("a", None).tasks(&[]).close("a");
    assert_eq!(sim.end_turn().run_to_end(), (Duration::ZERO, "succeeded".into()));
}

#[test]
fn quiet_tasks_bring_a_last_call_with_no_retry() {
    for (verdict, outcome) in [
        (Verdict::Passed(None), "succeeded"),
        (failed(Check::Report), "timed_out/background"),
        (failed(Check::Schema), "invalid/attempts"),
    ] {
        let mut sim = waiting("[report]").finding([verdict]);
        assert!(sim.wait(30 * MINUTE - SECOND).sent(Purpose::LastCall).is_empty());
        assert_eq!(sim.wait(SECOND).sent(Purpose::LastCall).len(), 1);
        assert_eq!(sim.end_turn().outcome(), outcome);
        assert!(sim.warned("abandoned: \"dev server\""));
    }
}

#[test]
fn working_tasks_are_bound_by_the_budget_alone() {
    let mut sim = waiting("limits = { total = '2d', wrap_up = 'off' }");
    sim.load = 0.06;
    assert_eq!(sim.run_to_end(), (Duration::from_hours(48), "timed_out/total".into()));
    assert!(sim.sent(Purpose::LastCall).is_empty());
}

#[test]
fn an_exit_that_drops_its_tasks_is_no_success() {
    let mut sim = waiting("");
    assert_eq!(sim.tasks(&[]).exit(0).outcome(), "agent_error/crashed");
    assert!(sim.warned("abandoned: \"dev server\""));
}

#[test]
fn the_calls_of_a_subagent_end_with_it() {
    let mut sim = waiting("limits = { tool = '1m', idle = '5m' }");
    sim.open("inner", Some("subagent")).tasks(&[]).event(AgentEvent::TurnStarted);
    assert_eq!(sim.run_to_end(), (5 * MINUTE, "timed_out/idle".into()));
}
