//! What each verdict leads to.

use super::*;
use crate::outcome::Outcome;

const REPORT: &str = "limits.idle = 'off'\n[report]";
const COMMAND: &str = "limits.idle = 'off'\nvalidate.command = 'make test'";

#[test]
fn a_valid_report_wins_after_the_kill() {
    let mut sim = Sim::working(REPORT);
    assert_eq!(sim.outcome(), "succeeded");
    assert_eq!(sim.ending().unwrap().stopped_by, Some(Reason::Total));
    assert!(sim.warned("limits.total stopped the agent"));
}

#[test]
fn passing_tests_do_not_win_without_a_report() {
    let mut sim = Sim::working(COMMAND);
    assert_eq!(sim.outcome(), "timed_out/total");
    assert_eq!(sim.judgements(), [JudgeScope::KeepOnly]);
}

#[test]
fn a_stopped_iteration_is_not_retried() {
    let mut sim = Sim::working("limits.iteration = '1m'\n[report]").finding([failed(Check::Report)]);
    assert_eq!(sim.run_to_end(), (MINUTE, "timed_out/iteration".into()));
    assert!(sim.sent(Purpose::Feedback).is_empty());
}

#[test]
fn after_the_wrap_up_only_a_pass_succeeds() {
    for (settings, verdict, outcome) in [
        (COMMAND, Verdict::Passed(None), "succeeded"),
        (COMMAND, failed(Check::Command), "timed_out/total"),
        (COMMAND, Verdict::GaveUp("half done".into()), "timed_out/total"),
        ("limits.idle = 'off'", Verdict::Passed(None), "timed_out/total"),
        ("limits.idle = 'off'\nvalidate.protect = ['tests']", Verdict::Passed(None), "timed_out/total"),
    ] {
        let mut sim = Sim::working(settings).finding([verdict]);
        assert!(sim.wait(41 * MINUTE).sent(Purpose::WrapUp)[0].contains("stopped in 4m 30s"));
        assert_eq!(sim.end_turn().run_to_end(), (41 * MINUTE, outcome.into()));
        assert_eq!(sim.ending().unwrap().stopped_by, Some(Reason::Total));
    }
}

#[test]
fn the_agent_hears_nothing_of_a_held_out_check_but_that_it_failed() {
    let check = Check::Hidden;
    let verdicts = [
        Verdict::Failed { check, message: "the answer is 42".into() },
        Verdict::Interrupted { check, output: "the answer is 42".into() },
    ];
    let mut sim =
        Sim::working("validate.hidden = { files = 'held', command = 'secret-runner' }").finding(verdicts);
    assert_eq!(sim.end_turn().say().end_turn().say().end_turn().outcome(), "succeeded");
    let feedback = sim.sent(Purpose::Feedback);
    assert_eq!(feedback.len(), 2);
    assert!(feedback.iter().all(|text| text.contains("a held-out check failed") && !text.contains("answer")));
    assert!(!sim.sent(Purpose::Prompt)[0].contains("secret-runner"));
}

#[test]
fn the_briefing_gives_the_rules_for_the_change() {
    let prompt = |settings| Sim::working(settings).sent(Purpose::Prompt)[0].to_owned();
    let strict =
        prompt("validate = { only = ['src/**'], require_change = true }\ndeliver.include = ['dist']");
    for part in ["outside these paths: src/**", "needs a change", "ignores (except dist), or in your home"] {
        assert!(strict.contains(part), "{strict}");
    }
    assert!(!prompt("sandbox.workspace = 'direct'").contains("ignores"));
}

#[test]
fn an_undelivered_run_awaits_only_its_delivery_unless_it_is_resumed_with_a_message() {
    let mut sim = Sim::working(COMMAND);
    assert_eq!(sim.end_turn().outcome(), "succeeded");
    assert_eq!(sim.replayed.awaits_delivery(), None);
    let undelivered = Event::RunEnded(Ending::new(Outcome::Undelivered, Reason::Conflict, "a conflict"));
    let resumed = |has_message| Event::RunResumed { changes: Vec::new(), has_message, is_fresh: false };
    let queued = |prompt| Event::RunQueued { changes: Vec::new(), prompt, is_fresh: false };
    for (event, expected) in [
        (resumed(false), sim.ending()),
        (queued(None), sim.ending()),
        (resumed(true), None),
        (queued(Some("merge it".into())), None),
    ] {
        let mut ledger = sim.replayed.clone();
        ledger.apply(jiff::Timestamp::MAX, &undelivered);
        ledger.apply(jiff::Timestamp::MAX, &event);
        assert_eq!(ledger.awaits_delivery().as_ref(), expected, "{event:?}");
    }
}

#[test]
fn the_record_has_the_model_that_the_agent_names_or_else_the_jobs() {
    let mut sim = Sim::working("agent.model = 'alias'");
    assert_eq!(sim.record().model.unwrap(), "alias");
    sim.event(AgentEvent::Session { id: "s1".into(), model: Some("real".into()) });
    assert_eq!(sim.record().model.unwrap(), "real");
}

#[test]
fn a_pending_message_has_its_turn_before_the_judgement() {
    let mut sim = Sim::working(REPORT);
    sim.input(Input::TurnEnded { turn: Turn { message_pending: true, ..Turn::default() }, concluded: true });
    assert!(sim.judgements().is_empty());
    assert_eq!(sim.end_turn().outcome(), "succeeded");
}

#[test]
fn a_late_failure_counts_as_the_timeout_and_keeps_its_words() {
    let mut sim = Sim::working("limits = { total = '10m', idle = 'off', wrap_up = 'off' }");
    assert_eq!(sim.wait(9 * MINUTE).fail_turn(Reason::Provider).outcome(), "timed_out/total");
    assert_eq!(sim.message(), "agent timed out after 9m without completing (timeout: 10m): its own words");
}

#[test]
fn a_failed_turn_passes_only_with_a_report() {
    assert_eq!(Sim::working(REPORT).fail_turn(Reason::Provider).outcome(), "succeeded");
    let mut sim = Sim::working(COMMAND);
    assert_eq!(sim.fail_turn(Reason::Provider).outcome(), "agent_error/provider");
    assert!(sim.sent(Purpose::Feedback).is_empty());
}

#[test]
fn an_exit_in_mid_turn_is_a_crash_whatever_its_code() {
    let mut sim = Sim::working("");
    assert_eq!(sim.exit(0).outcome(), "agent_error/crashed");
    assert_eq!(sim.message(), "agent exited with code 0 before its turn ended: last words");
}

#[test]
fn a_command_agent_ends_its_turn_by_exiting() {
    let settings = "agent.kind = 'command'\nagent.command = ['x']";
    assert_eq!(Sim::new(settings).exit(0).outcome(), "succeeded");
    assert_eq!(Sim::new(settings).exit(7).outcome(), "agent_error/failed");
}

#[test]
fn a_refusal_ends_the_run_at_once() {
    let mut sim = Sim::new(REPORT);
    sim.event(AgentEvent::Refused(Failure::new(Reason::Auth, "401")));
    assert_eq!(sim.run_to_end(), (Duration::ZERO, "agent_error/auth".into()));
    let mut sim = Sim::working(REPORT);
    assert_eq!(sim.fail_turn(Reason::Quota).outcome(), "agent_error/quota");
    assert!(sim.judgements().is_empty());
}

#[test]
fn denials_block_only_a_job_without_checks() {
    for (settings, outcome) in [("", "blocked/denied"), (COMMAND, "succeeded")] {
        assert_eq!(
            Sim::working(settings).event(AgentEvent::Denied { tool: "Bash".into() }).end_turn().outcome(),
            outcome
        );
    }
}

#[test]
fn giving_up_and_tampering_are_not_retried() {
    assert_eq!(
        Sim::working(COMMAND).finding([Verdict::GaveUp("no".into())]).end_turn().outcome(),
        "agent_error/gave_up"
    );
    let after_the_teardown = [Verdict::Passed(None), Verdict::Tampered("check.sh".into())];
    assert_eq!(Sim::working(COMMAND).finding(after_the_teardown).end_turn().outcome(), "invalid/tampered");
}

#[test]
fn a_hung_command_is_a_defect_and_a_hung_script_is_the_runners_fault() {
    for (check, feedback) in [(Check::Command, 1), (Check::Script, 0)] {
        let mut sim = Sim::working(COMMAND);
        sim.judge_answers = false;
        assert!(sim.end_turn().wait(10 * MINUTE).actions.contains(&Action::InterruptJudge));
        sim.input(Input::Judged(Verdict::Interrupted { check, output: String::new() }));
        assert_eq!(sim.sent(Purpose::Feedback).len(), feedback);
        assert_eq!(
            sim.ending().and_then(|ending| ending.reason),
            (check == Check::Script).then_some(Reason::Validator)
        );
    }
}

#[test]
fn a_check_may_outlast_the_budget_but_a_working_agent_may_not() {
    for resumes_work in [false, true] {
        let mut sim = Sim::working("limits = { total = '5m', wrap_up = 'off' }\n[report]");
        sim.judge_answers = false;
        sim.end_turn();
        if resumes_work {
            sim.say();
        }
        assert_eq!(sim.wait(6 * MINUTE).actions.contains(&Action::Terminate), resumes_work);
        sim.judge_answers = true;
        assert_eq!(sim.input(Input::Judged(Verdict::Passed(None))).outcome(), "succeeded");
    }
}
