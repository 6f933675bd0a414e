//! What the gateway has seen of the model.

use super::*;

fn reject(sim: &mut Sim) -> &mut Sim {
    let failure = Failure { is_rejected: true, ..Failure::new(Reason::Failed, "400") };
    sim.event(AgentEvent::TurnEnded(Turn { failure: Some(failure), ..Turn::default() }))
}

#[test]
fn a_rejected_session_is_left_by_a_retry_and_by_a_resume() {
    let mut retried = Sim::working("validate.command = 'x'").finding([failed(Check::Command)]);
    assert_eq!(reject(&mut retried).launches(), [None, None]);
    assert!(retried.sent(Purpose::Prompt)[1].contains("2 tests failed"));

    let mut resumed = Sim::working("");
    assert_eq!(reject(&mut resumed).outcome(), "agent_error/failed");
    assert_eq!(resumed.resume().launches(), [None]);
    assert!(resumed.warned("rejects the session's history"));
}

#[test]
fn content_at_the_gateway_restarts_idle() {
    let mut sim = Sim::working("limits.idle = '2m'");
    sim.wait(MINUTE).event(AgentEvent::AnswerContent);
    assert_eq!(sim.run_to_end(), (3 * MINUTE, "timed_out/idle".into()));
}

#[test]
fn a_usage_limit_ends_the_run_at_once_only_if_it_would_outlast_the_provider_clock() {
    for (wait, has_ended) in [(2 * MINUTE, false), (HOUR, true)] {
        let mut sim = Sim::working("limits.provider = '5m'");
        let failure =
            Failure { resets: Some(sim.time_of_day() + wait), ..Failure::new(Reason::Quota, "429") };
        assert_eq!(sim.event(AgentEvent::Refused(failure)).ending().is_some(), has_ended);
    }
}
