//! Follow-ups, and resumes in a fresh session.

use super::*;
use crate::outcome::Outcome;
use crate::resumption::{Changes, ResumeError};

const CHECKED: &str = "validate = { command = 'make test', max_iterations = 2 }";
const REQUEST: &str = "add a changelog";

fn succeeded(settings: &str) -> Sim {
    let mut sim = Sim::working(settings);
    assert_eq!(sim.end_turn().outcome(), "succeeded");
    sim
}

fn open_session<'a>(sim: &'a mut Sim, id: &str) -> &'a mut Sim {
    sim.event(AgentEvent::Session { id: id.into(), model: None }).say()
}

#[test]
fn a_follow_up_is_in_the_same_session_and_is_judged_with_attempts_of_its_own() {
    let mut sim = succeeded(CHECKED).finding([failed(Check::Command), failed(Check::Command)]);
    sim.resume_with(Some(REQUEST), false);
    assert_eq!(sim.launches(), [Some("s1")]);
    assert!(sim.sent(Purpose::Resume)[0].ends_with(REQUEST));
    assert_eq!(open_session(&mut sim, "s1").end_turn().say().end_turn().outcome(), "invalid/attempts");
    assert_eq!(sim.record().iterations, 3);
    assert_eq!(sim.record().earlier.len(), 1);
}

#[test]
fn a_follow_up_has_only_the_time_that_the_run_has_left() {
    let mut sim = Sim::working("limits = { total = '10m', idle = 'off', wrap_up = 'off' }");
    assert_eq!(sim.wait(4 * MINUTE).end_turn().outcome(), "succeeded");
    open_session(sim.resume_with(Some(REQUEST), false), "s1");
    assert_eq!(sim.run_to_end(), (6 * MINUTE, "timed_out/total".into()));
}

#[test]
fn a_follow_up_spends_the_same_budget() {
    let tokens = || AgentEvent::Usage(Usage { output_tokens: 60, ..Usage::default() });
    let mut sim = Sim::working("limits = { tokens = 100, wrap_up = 'off' }");
    assert_eq!(sim.event(tokens()).end_turn().outcome(), "succeeded");
    open_session(sim.resume_with(Some(REQUEST), true), "s2").event(tokens());
    assert_eq!(sim.outcome(), "over_budget/tokens");
}

#[test]
fn a_run_that_succeeded_needs_a_request() {
    let sim = succeeded("");
    for (message, is_taken) in [(None, false), (Some(" "), false), (Some(REQUEST), true)] {
        let changes = Changes { message: message.map(Into::into), is_fresh: true, ..Changes::default() };
        let expected = if is_taken { Ok(()) } else { Err(ResumeError::NoRequest { run: "r".into() }) };
        assert_eq!(changes.check_follow_up("r", &sim.replayed), expected);
    }
}

#[test]
fn every_new_process_of_an_agent_without_sessions_hears_the_request_once() {
    let mut sim = Sim::new(&format!("agent.kind = 'command'\nagent.command = ['agent']\n{CHECKED}"));
    assert_eq!(sim.exit(0).outcome(), "succeeded");
    sim.verdicts.push_back(failed(Check::Command));
    sim.resume_with(Some(REQUEST), false).exit(0);
    let counts: Vec<_> = sim.sent(Purpose::Prompt).iter().map(|text| text.matches(REQUEST).count()).collect();
    assert_eq!(counts, [1, 1]);
}

#[test]
fn a_follow_up_that_was_cut_short_is_asked_for_again() {
    let mut sim = succeeded(CHECKED);
    sim.resume_with(Some(REQUEST), false).run_to_end();
    assert!(sim.resume().sent(Purpose::Resume)[0].contains(REQUEST));
}

#[test]
fn a_fresh_session_gets_the_prompt_and_a_handover_and_is_the_one_that_goes_on() {
    let mut sim = Sim::working(CHECKED).finding([failed(Check::Command), failed(Check::Command)]);
    assert_eq!(sim.end_turn().say().end_turn().outcome(), "invalid/attempts");
    sim.resume_with(Some("try the parser"), true);
    assert_eq!(sim.launches(), [None]);
    let prompt = sim.sent(Purpose::Prompt)[0];
    for expected in ["the task", "you take over", "2 tests failed", "try the parser"] {
        assert!(prompt.contains(expected), "{expected} in {prompt}");
    }
    assert!(!sim.warned("live retry unavailable"));

    assert_eq!(open_session(&mut sim, "s2").end_turn().outcome(), "succeeded");
    assert_eq!(sim.resume_with(Some(REQUEST), false).launches(), [Some("s2")]);
}

#[test]
fn edits_by_hand_send_undelivered_work_back_to_the_agent() {
    let mut sim = succeeded(CHECKED);
    sim.append(&Event::RunEnded(Ending::new(Outcome::Undelivered, Reason::Conflict, "a conflict")));
    for (has_edited, starts_the_agent) in [(false, false), (true, true)] {
        sim.append(&Event::ShellEnded { exit: Some(Exit::SUCCESS), has_edited });
        assert_eq!(Changes::default().start_the_agent(&sim.replayed), starts_the_agent);
    }
    assert!(sim.resume().sent(Purpose::Resume)[0].contains("A person has edited"));
}
