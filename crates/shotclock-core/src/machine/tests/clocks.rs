//! Each clock and budget, and the teardown that follows it.

use super::*;

#[test]
fn a_busy_agent_is_stopped_at_the_deadline_and_not_before() {
    let mut sim = Sim::working("limits.total = '20m'");
    for _ in 0..19 {
        sim.wait(MINUTE).say();
    }
    assert_eq!(sim.run_to_end(), (20 * MINUTE, "timed_out/total".into()));
    assert_eq!(sim.message(), "agent timed out after 20m without completing (timeout: 20m)");
}

#[test]
fn the_budget_is_whichever_limit_ends_first() {
    let settings = "limits = { total = '10m', iteration = '6m', idle = 'off' }\nvalidate.command = 'x'";
    assert_eq!(Sim::working(settings).run_to_end(), (6 * MINUTE, "timed_out/iteration".into()));

    let mut sim = Sim::working(settings).finding([failed(Check::Command)]);
    sim.wait(5 * MINUTE).end_turn();
    assert!(sim.actions.contains(&Action::Announce {
        is_new: true,
        iteration: 2,
        deadline: 10 * MINUTE,
        budget: 10 * MINUTE,
        limit: Reason::Total
    }));
    assert_eq!(sim.run_to_end(), (10 * MINUTE, "timed_out/total".into()));
}

#[test]
fn start_up_lines_are_not_a_first_byte() {
    let mut sim = Sim::new("");
    sim.wait(MINUTE)
        .event(AgentEvent::Session { id: "s".into(), model: None })
        .event(AgentEvent::TurnStarted);
    assert_eq!(sim.run_to_end(), (2 * MINUTE, "timed_out/first_byte".into()));
    assert!(sim.message().ends_with("the model's first output"));
}

#[test]
fn a_finished_tool_earns_no_extra_time() {
    let mut sim = Sim::working("");
    sim.open("a", None).wait(20 * MINUTE).close("a");
    assert_eq!(sim.run_to_end(), (30 * MINUTE, "timed_out/idle".into()));
    assert!(sim.message().ends_with("the result of a tool call"));
}

#[test]
fn the_wrap_up_message_restarts_no_clock() {
    let mut sim = Sim::working("limits = { total = '20m', wrap_up = '15m' }");
    assert_eq!(sim.run_to_end(), (10 * MINUTE, "timed_out/idle".into()));
    assert_eq!(sim.sent(Purpose::WrapUp).len(), 1);
}

#[test]
fn a_call_queued_behind_another_gets_its_own_time() {
    let mut sim = Sim::working("limits.total = '9h'");
    sim.open("first", None).open("second", None).wait(20 * MINUTE).close("first");
    assert_eq!(sim.run_to_end(), (50 * MINUTE, "timed_out/tool".into()));
    assert!(sim.message().ends_with("Bash: second"));
}

#[test]
fn a_later_call_closing_does_not_restart_an_earlier_one() {
    let mut sim = Sim::working("");
    sim.open("first", None).open("second", None).wait(20 * MINUTE).close("second");
    assert_eq!(sim.run_to_end(), (30 * MINUTE, "timed_out/tool".into()));
}

#[test]
fn nested_progress_and_approval_restart_a_call() {
    let mut sim = Sim::working("limits.total = '9h'");
    sim.open("outer", None).open("inner", Some("outer")).wait(20 * MINUTE);
    sim.event(AgentEvent::Progress { parent: Some("inner".into()) }).wait(20 * MINUTE);
    sim.ask("inner", "ls");
    assert_eq!(sim.run_to_end(), (70 * MINUTE, "timed_out/tool".into()));
    assert!(sim.message().ends_with("Bash: inner"));
}

#[test]
fn the_provider_clock_replaces_the_others_and_is_not_restarted_by_notices() {
    let mut sim = Sim::new("");
    for _ in 0..9 {
        sim.wait(MINUTE).event(AgentEvent::ProviderWait { notice: "HTTP 529".into() });
    }
    assert_eq!(sim.run_to_end(), (11 * MINUTE, "timed_out/provider".into()));
    assert!(sim.message().ends_with("HTTP 529"));

    let mut sim = Sim::working("limits.idle = '1m'");
    sim.event(AgentEvent::ProviderWait { notice: "HTTP 429".into() }).wait(5 * MINUTE).say();
    assert_eq!(sim.run_to_end(), (6 * MINUTE, "timed_out/idle".into()));
}

#[test]
fn a_stop_records_what_was_open() {
    let mut sim = Sim::working("");
    sim.open("sleep", None).run_to_end();
    let stop = sim.record().at_stop.unwrap();
    assert_eq!(stop.open_calls[0].call.as_str(), "Bash: sleep");
    assert_eq!(stop.open_calls[0].seconds, 1800.0);
    assert_eq!(stop.last_progress.as_ref().unwrap().what, "the start of a tool call");
}

#[test]
fn sigkill_follows_the_grace_and_the_first_reason_stands() {
    let mut sim = Sim::working("limits = { total = '602s', wrap_up = 'off' }");
    sim.tree_obeys = false;
    sim.wait(10 * MINUTE + SECOND).say().input(Input::Abort(Ending::cancelled("by a test")));
    assert_eq!(sim.run_to_end(), (605 * SECOND, "timed_out/idle".into()));
    assert!(sim.warned("were killed"));
    assert!(sim.judgements().is_empty());
}

#[test]
fn a_second_signal_kills_at_once() {
    let mut sim = Sim::working("[report]");
    sim.tree_obeys = false;
    sim.input(Input::Abort(Ending::cancelled("by a test"))).wait(SECOND).input(Input::Hurry);
    assert_eq!(sim.run_to_end(), (SECOND, "cancelled".into()));
    assert!(sim.judgements().is_empty());
}

#[test]
fn spending_limits_stop_the_turn() {
    let usage = Usage { input_tokens: 60, cache_read_tokens: 1000, cost_usd: Some(0.6), ..Usage::default() };
    for (settings, outcome) in
        [("limits.cost_usd = 1.0", "over_budget/cost"), ("limits.tokens = 100", "over_budget/tokens")]
    {
        let mut sim = Sim::working(settings);
        assert!(sim.event(AgentEvent::Usage(usage)).ending().is_none());
        assert_eq!(sim.event(AgentEvent::Usage(usage)).run_to_end(), (Duration::ZERO, outcome.into()));
    }
    assert_eq!(
        Sim::working("limits.output = '1KiB'").input(Input::Wrote { bytes: 1025 }).outcome(),
        "over_budget/output"
    );
}

#[test]
fn only_identical_calls_with_identical_results_are_repeats() {
    for (outputs, outcome) in [(["x", "x", "x"], "over_budget/repeats"), (["x", "y", "x"], "succeeded")] {
        let mut sim = Sim::working("limits.repeats = 3");
        for (id, output) in ["1", "2", "3"].into_iter().zip(outputs) {
            sim.event(AgentEvent::ToolStarted(call(id, "make", None)))
                .event(AgentEvent::ToolEnded(result(id, output)));
        }
        assert_eq!(sim.end_turn().outcome(), outcome);
    }
}

#[test]
fn the_backstop_is_the_deadline_and_there_is_none_in_a_pause() {
    let mut sim = Sim::working("limits = { total = '20m', iteration = '5m', wait_for_quota = '3h' }");
    assert_eq!(sim.machine.poll_backstop(), Some(5 * MINUTE));
    sim.wait(MINUTE).run_out_of_quota(60 * MINUTE);
    assert_eq!(sim.machine.poll_backstop(), None);
    sim.wait(60 * MINUTE + SECOND);
    assert_eq!(sim.machine.poll_backstop(), Some(65 * MINUTE + SECOND));
}

#[test]
fn during_a_check_the_backstop_leaves_room_for_a_retry() {
    let mut sim = Sim::working("limits = { total = '20m', iteration = '5m' }\nvalidate.command = 'x'");
    sim.judge_answers = false;
    sim.end_turn();
    assert_eq!(sim.machine.poll_backstop(), Some(20 * MINUTE));
}
