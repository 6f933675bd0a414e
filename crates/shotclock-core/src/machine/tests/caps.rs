//! `limits.cost_usd`, `limits.tokens` and `limits.output`, wherever in a run they are reached.

use super::*;

const CAPS: &str = "limits = { cost_usd = 1.0, tokens = 100, output = '1KiB', recoveries = 1 }
    validate.command = 'x'
    approvals.default = 'ask'";

/// The input that reaches each cap, and the outcome that it must lead to.
fn caps() -> [(Input, &'static str); 3] {
    let cost = Usage { cost_usd: Some(1.0), ..Usage::default() };
    let tokens = Usage { input_tokens: 100, ..Usage::default() };
    [
        (Input::Wrote { bytes: 1025 }, "over_budget/output"),
        (Input::Agent(AgentEvent::Usage(cost)), "over_budget/cost"),
        (Input::Agent(AgentEvent::Usage(tokens)), "over_budget/tokens"),
    ]
}

/// Reaches each cap while the tree that `begin_teardown` ends is still there.
fn assert_no_launch_after(begin_teardown: impl Fn(&mut Sim)) {
    for (cap, outcome) in caps() {
        let mut sim = Sim::working(CAPS).finding([failed(Check::Command)]);
        sim.tree_obeys = false;
        begin_teardown(&mut sim);
        assert_eq!(sim.count(|action| *action == Action::Terminate), sim.launches().len());
        let launches = sim.launches().len();

        sim.input(cap).input(Input::TreeGone);
        assert_eq!(sim.launches().len(), launches, "{outcome}");
        assert_eq!(sim.outcome(), outcome);
    }
}

#[test]
fn a_cap_in_the_teardown_after_a_crash_starts_no_agent() {
    assert_no_launch_after(|sim| {
        sim.exit(1);
    });
}

#[test]
fn a_cap_in_the_teardown_before_a_retry_starts_no_agent() {
    assert_no_launch_after(|sim| {
        sim.judge_answers = false;
        sim.end_turn().exit(0).input(Input::Judged(failed(Check::Command)));
    });
}

#[test]
fn a_cap_in_the_teardown_of_a_recovery_starts_no_agent() {
    assert_no_launch_after(|sim| {
        sim.wait(10 * MINUTE + 10 * SECOND);
    });
}

#[test]
fn a_cap_in_the_teardown_of_a_lost_session_starts_no_agent() {
    assert_no_launch_after(|sim| {
        sim.exit(1).input(Input::TreeGone).event(AgentEvent::SessionMissing);
    });
}

#[test]
fn a_cap_in_the_teardown_of_a_park_starts_no_agent() {
    assert_no_launch_after(|sim| {
        sim.ask("x", "deploy").wait(10 * MINUTE).decide("a1", Decision::Allow).unwrap();
    });
}

#[test]
fn a_cap_after_a_pass_lets_it_stand_but_allows_no_retry() {
    for (cap, outcome) in caps() {
        for (recheck, outcome) in [(Verdict::Passed(None), "succeeded"), (failed(Check::Protect), outcome)] {
            let mut sim = Sim::working(CAPS).finding([Verdict::Passed(None), recheck]);
            sim.tree_obeys = false;
            sim.end_turn().input(cap.clone()).input(Input::TreeGone);
            assert_eq!(sim.launches(), [None]);
            assert_eq!(sim.outcome(), outcome);
        }
    }
}

#[test]
fn a_cap_that_was_reached_before_a_resume_starts_no_agent() {
    for (cap, outcome) in caps() {
        let mut sim = Sim::working(CAPS);
        sim.input(cap).run_to_end();
        sim.resume();
        assert_eq!(sim.launches(), []);
        assert_eq!(sim.outcome(), outcome);
    }
}

#[test]
fn usage_past_the_output_cap_is_priced_and_journaled_in_one_event() {
    let mut sim = Sim::working(
        "agent.kind = 'codex'\nagent.prices = { input = 2, output = 2 }\nlimits.output = '1KiB'",
    );
    sim.tree_obeys = false;
    sim.input(Input::Wrote { bytes: 1025 });
    for _ in 0..100 {
        sim.event(AgentEvent::Usage(Usage { input_tokens: 10_000, ..Usage::default() }));
    }
    assert_eq!(sim.outcome(), "over_budget/output");
    assert_eq!(sim.record().usage.cost_usd, Some(2.0));
    assert_eq!(sim.count(|action| matches!(action, Action::Record(Event::Usage(_)))), 1);
}

#[test]
fn an_answer_under_way_counts_toward_the_caps_until_it_states_its_usage() {
    for (limit, outcome) in [("tokens = 100", "over_budget/tokens"), ("cost_usd = 1", "over_budget/cost")] {
        let mut sim =
            Sim::working(&format!("limits.{limit}\nagent.prices = {{ input = 0, output = 10000 }}"));
        sim.event(AgentEvent::UnstatedUsage(Usage::of_output(90)));
        sim.event(AgentEvent::UnstatedUsage(Usage::default())).event(AgentEvent::Usage(Usage::of_output(60)));
        sim.event(AgentEvent::UnstatedUsage(Usage::of_output(39)));
        assert!(sim.ending().is_none());
        assert_eq!(sim.event(AgentEvent::UnstatedUsage(Usage::of_output(40))).outcome(), outcome);
    }
}
