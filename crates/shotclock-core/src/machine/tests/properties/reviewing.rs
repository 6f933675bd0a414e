//! Runs with a reviewer, whose time and money are the run's.

use proptest::prelude::*;

use super::super::*;
use crate::job::Kind;
use crate::review::{ReviewVerdict, no_verdict};

const TOTAL: Duration = Duration::from_mins(30);
const REVIEW_TIMEOUT: Duration = Duration::from_mins(8);
const CAP_CENTS: u32 = 100;
const SETTINGS: &str = "limits = { total = '30m', cost_usd = 1.0, idle = 'off', wrap_up = 'off' }\n\
                        validate = { max_iterations = 5, min_remaining = 'off' }\nreview.timeout = '8m'";

/// What an agent or a reviewer takes.
#[derive(Clone, Copy, Debug)]
struct Spending {
    minutes: u32,
    cents: u32,
}

fn spending() -> impl Strategy<Value = Spending> {
    (0..10_u32, 0..35_u32).prop_map(|(minutes, cents)| Spending { minutes, cents })
}

fn any_verdict() -> impl Strategy<Value = Option<ReviewVerdict>> {
    prop_oneof![1 => Just(Some(ReviewVerdict::Pass)), 4 => Just(Some(ReviewVerdict::Revise)), 1 => Just(None)]
}

fn costing(cents: u32) -> Usage {
    Usage { cost_usd: Some(f64::from(cents) / 100.0), ..Usage::default() }
}

fn tell(sim: &mut Sim, event: Event) {
    sim.input(Input::Reviewer(event.into()));
}

proptest! {
    #![proptest_config(super::config(500))]

    #[test]
    fn the_cap_and_the_deadline_hold_across_the_author_and_its_reviewers(
        rounds in prop::collection::vec((spending(), spending(), any_verdict()), 5),
    ) {
        let mut sim = Sim::working(SETTINGS);
        let mut cents = 0;
        let mut reviewers_cents = 0;
        let mut expected = "invalid/attempts";
        for (number, (author, reviewer, verdict)) in rounds.into_iter().enumerate() {
            sim.say().wait(author.minutes * MINUTE);
            if sim.now >= TOTAL {
                expected = "timed_out/total";
                break;
            }
            cents += author.cents;
            sim.event(AgentEvent::Usage(costing(author.cents))).end_turn();
            let budgets: Vec<_> = sim.actions.iter().filter_map(|action| match action {
                Action::Review(budget) => Some(*budget),
                _ => None,
            }).collect();
            if cents >= CAP_CENTS {
                prop_assert_eq!(budgets.len(), number, "a review began with nothing to spend");
                expected = "over_budget/cost";
                break;
            }
            let budget = budgets[number];
            prop_assert_eq!(budget.deadline, TOTAL.min(sim.now + REVIEW_TIMEOUT));
            prop_assert_eq!((budget.cost_usd.unwrap() * 100.0).round() as u32, CAP_CENTS - cents);

            tell(&mut sim, Event::ReviewStarted { agent: Kind::Codex, model: None });
            sim.wait(reviewer.minutes * MINUTE);
            if sim.now >= budget.deadline {
                prop_assert_eq!(sim.now, budget.deadline);
                prop_assert!(sim.actions.contains(&Action::InterruptJudge));
                expected = if sim.now == TOTAL { "timed_out/total" } else { "runner_error/validator" };
                break;
            }
            cents += reviewer.cents;
            reviewers_cents += reviewer.cents;
            tell(&mut sim, Event::ReviewUsage(costing(reviewer.cents)));
            if cents >= CAP_CENTS {
                prop_assert!(sim.actions.contains(&Action::InterruptJudge));
                expected = "over_budget/cost";
                break;
            }
            tell(&mut sim, Event::ReviewEnded { verdict });
            let (answer, ending) = match verdict {
                Some(ReviewVerdict::Pass) => (Verdict::Passed(None), Some("succeeded")),
                Some(ReviewVerdict::Revise) => (failed(Check::Review), None),
                None => (Verdict::Broken(no_verdict("it crashed")), Some("runner_error/validator")),
            };
            sim.input(Input::Judged(answer));
            if let Some(ending) = ending {
                expected = ending;
                break;
            }
        }

        prop_assert_eq!(sim.count(|action| matches!(action, Action::Finish(_))), 1);
        prop_assert!(sim.now <= TOTAL);
        prop_assert_eq!(sim.launches().len(), 1);
        let record = sim.record();
        prop_assert_eq!(record.status(), expected);
        let in_cents = |usage: Usage| (usage.cost_usd.unwrap_or_default() * 100.0).round() as u32;
        prop_assert_eq!(in_cents(record.usage), cents);
        prop_assert_eq!(record.reviews.iter().map(|review| in_cents(review.usage)).sum::<u32>(), reviewers_cents);
        prop_assert_eq!((sim.replayed.session_cost() * 100.0).round() as u32, cents - reviewers_cents);
    }
}

#[test]
fn a_valid_report_does_not_win_when_no_time_is_left_for_its_review() {
    let mut sim = Sim::working(&format!("report = {{}}\n{SETTINGS}"));
    assert_eq!(sim.run_to_end(), (TOTAL, "timed_out/total".into()));
    assert_eq!(sim.judgements(), [JudgeScope::Everything]);
    assert_eq!(sim.count(|action| matches!(action, Action::Review(_))), 0);
}

#[test]
fn a_pass_that_a_message_has_overtaken_is_reviewed_again() {
    let mut sim = Sim::working(SETTINGS);
    sim.end_turn().steer("one more thing").unwrap();
    sim.input(Input::Judged(Verdict::Passed(None)));
    sim.say().end_turn();
    assert_eq!(sim.ending(), None);
    assert_eq!(sim.count(|action| matches!(action, Action::Review(_))), 2);
}

#[test]
fn a_request_of_the_authors_parks_the_run_in_mid_review_and_the_change_is_reviewed_afresh() {
    let mut sim =
        Sim::working(&format!("{SETTINGS}\napprovals = {{ ask = ['shell(deploy)'], park_after = '1m' }}"));
    sim.end_turn().ask("late", "deploy").input(Input::Notified).wait(HOUR);
    assert!(sim.has_parked() && sim.actions.contains(&Action::InterruptJudge));
    sim.decide_at_rest(Decision::Allow);
    sim.resume().event(AgentEvent::Session { id: "s1".into(), model: None }).say().end_turn();
    assert_eq!(sim.ending(), None);
    assert_eq!(sim.input(Input::Judged(Verdict::Passed(None))).outcome(), "succeeded");
}
