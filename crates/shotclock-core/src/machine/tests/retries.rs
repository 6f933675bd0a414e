//! The next iteration, in the same process or a new one.

use super::*;

const COMMAND: &str = "validate.command = 'make test'";

#[test]
fn a_retry_is_the_next_turn_of_the_live_session() {
    let mut sim = Sim::working(COMMAND).finding([failed(Check::Command)]);
    sim.end_turn();
    assert!(sim.sent(Purpose::Feedback)[0].contains("```\n2 tests failed\n```"));
    assert!(!sim.actions.contains(&Action::Terminate));
    assert_eq!(sim.end_turn().outcome(), "succeeded");
    assert_eq!(sim.launches(), [None]);
}

#[test]
fn attempts_run_out() {
    let mut sim = Sim::working(COMMAND).finding(vec![failed(Check::Command); 3]);
    assert_eq!(sim.end_turn().end_turn().end_turn().outcome(), "invalid/attempts");
    assert_eq!(sim.message(), "validation failed after 3 iteration(s): 2 tests failed");
}

#[test]
fn a_last_iteration_that_failed_is_the_agents_error() {
    let mut sim = Sim::working(COMMAND).finding(vec![failed(Check::Command); 3]);
    assert_eq!(
        sim.fail_turn(Reason::Failed).end_turn().fail_turn(Reason::Provider).outcome(),
        "agent_error/provider"
    );
    assert_eq!(sim.message(), "its own words");
}

#[test]
fn no_retry_starts_without_the_time_for_it() {
    let settings = format!("{COMMAND}\nlimits = {{ idle = 'off', wrap_up = 'off' }}");
    let mut sim = Sim::working(&settings).finding([failed(Check::Command)]);
    assert_eq!(sim.wait(41 * MINUTE).end_turn().outcome(), "invalid/no_time_left");
}

#[test]
fn an_agent_that_exited_is_resumed() {
    let mut sim = Sim::working(COMMAND).finding([failed(Check::Command)]);
    sim.exit(1).event(AgentEvent::Session { id: "s1".into(), model: None });
    assert_eq!(sim.end_turn().outcome(), "succeeded");
    assert_eq!(sim.launches(), [None, Some("s1")]);
    assert!(!sim.warned("live retry unavailable"));
}

#[test]
fn a_lost_session_gets_one_fresh_start_with_the_prompt_and_the_feedback() {
    let losses = [
        Input::Agent(AgentEvent::SessionMissing),
        Input::Agent(AgentEvent::Session { id: "another".into(), model: None }),
        Input::AgentExited { exit: Exit::Code(1), last_words: String::new() },
    ];
    for loss in losses {
        let mut sim = Sim::working(COMMAND).finding([failed(Check::Command)]);
        sim.exit(1).input(loss).event(AgentEvent::SessionMissing);
        assert_eq!(sim.launches(), [None, Some("s1"), None]);
        let prompt = sim.sent(Purpose::Prompt)[1];
        assert!(prompt.starts_with("the task"));
        assert!(prompt.contains("2 tests failed"));
        assert!(sim.warned("live retry unavailable"));
        assert_eq!(sim.end_turn().outcome(), "succeeded");
    }
}

#[test]
fn feedback_is_clean_bounded_and_keeps_both_ends() {
    let feedback = feedback_text(&format!("\x1b[31mfirst\u{202e}{}last\n", "x".repeat(100_000)));
    assert!(feedback.len() <= 16 << 10);
    assert!(feedback.starts_with("firstx"));
    assert!(feedback.ends_with("xlast"));
}
