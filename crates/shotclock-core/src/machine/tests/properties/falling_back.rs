//! Runs with fallbacks, which share one deadline and one cap.

use proptest::prelude::*;
use serde_json::json;

use super::super::*;

const TOTAL: Duration = Duration::from_mins(30);
const CAP_CENTS: u32 = 100;
/// The idle limit is no round time, so that it never falls due at the moment of the wrap-up.
const SETTINGS: &str = "limits = { total = '30m', cost_usd = 1.0, idle = '9m1s' }\nvalidate = { command = 'true', max_iterations = 2 }";
const CAUSES: [&str; 5] = ["quota", "auth", "gave_up", "invalid", "idle"];

/// How an agent fares.
#[derive(Clone, Copy, Debug)]
struct Fate {
    minutes: u32,
    cents: u32,
    /// One of [`CAUSES`], or `None` for a pass.
    cause: Option<&'static str>,
}

fn any_fate() -> impl Strategy<Value = Fate> {
    let cause = prop::option::weighted(0.9, prop::sample::select(&CAUSES[..]));
    (0..9_u32, 0..45_u32, cause).prop_map(|(minutes, cents, cause)| Fate { minutes, cents, cause })
}

fn any_entry() -> impl Strategy<Value = (&'static str, Vec<&'static str>)> {
    (prop::sample::select(&["claude", "pi"][..]), prop::sample::subsequence(&CAUSES[..], 1..=5))
}

fn start(entries: &[(&str, Vec<&str>)]) -> Sim {
    let entries: Vec<_> =
        entries.iter().map(|(kind, on)| format!("{{ kind = '{kind}', on = {on:?} }}")).collect();
    let mut sim = Sim::new(&format!("fallback = [{}]\n{SETTINGS}", entries.join(", ")));
    let start = json!({ "type": "run_started", "format": 1, "version": "0", "run": "r", "agent": "claude", "sandbox": "full",
                        "workspace": "/w", "max_iterations": 2 });
    sim.append(&serde_json::from_value(start).unwrap());
    // A run's start clears the record, which counts no time until it hears of an activity.
    sim.append(&Event::Activity { activity: crate::journal::Activity::Working });
    sim
}

/// Returns the cents that the agent got to spend.
fn play(sim: &mut Sim, fate: Fate) -> u32 {
    sim.event(AgentEvent::Session { id: "s".into(), model: None }).say().wait(fate.minutes * MINUTE);
    if sim.is_at_rest() {
        return 0;
    }
    sim.event(AgentEvent::Usage(Usage { cost_usd: Some(f64::from(fate.cents) / 100.0), ..Usage::default() }));
    sim.verdicts = match fate.cause {
        Some("gave_up") => [Verdict::GaveUp("it is too hard".into())].into(),
        Some(_) => vec![failed(Check::Command); 3].into(),
        None => [].into(),
    };
    match fate.cause {
        Some("quota") => sim.fail_turn(Reason::Quota),
        Some("auth") => sim.fail_turn(Reason::Auth),
        Some("idle") => sim.say(),
        _ => sim.end_turn().say().end_turn(),
    };
    sim.wait(HOUR);
    fate.cents
}

fn in_cents(usage: Usage) -> u32 {
    (usage.cost_usd.unwrap_or_default() * 100.0).round() as u32
}

proptest! {
    #![proptest_config(super::config(500))]

    #[test]
    fn the_attempts_share_one_ending_one_deadline_and_one_cap(
        entries in prop::collection::vec(any_entry(), 0..5),
        fates in prop::collection::vec(any_fate(), 6),
    ) {
        let mut sim = start(&entries);
        let mut spent = Vec::new();
        let mut used = Vec::new();
        for fate in fates {
            spent.push(play(&mut sim, fate));
            let ending = sim.ending().unwrap().clone();
            let elapsed = sim.time_of_day().duration_since(jiff::Timestamp::UNIX_EPOCH).unsigned_abs();
            prop_assert!(elapsed <= TOTAL);
            // The wrap-up comes with a tenth of the time left.
            let has_budget = spent.iter().sum::<u32>() < CAP_CENTS && elapsed < TOTAL - TOTAL / 10;
            let is_listed = |index: &usize| fate.cause.is_some_and(|cause| entries[*index].1.contains(&cause));
            let expected = (0..entries.len()).find(|index| has_budget && is_listed(index) && !used.contains(index));
            let kind = sim.job.agent.kind;

            prop_assert_eq!(sim.fall_back(), expected.is_some(), "{:?}", ending);
            let Some(entry) = expected else { break };
            used.push(entry);
            prop_assert_eq!(sim.launches(), [(sim.job.agent.kind == kind).then_some("s")]);
        }

        prop_assert_eq!(sim.journal.iter().filter(|event| matches!(event, Event::RunEnded(_))).count(), 1);
        for event in &sim.journal {
            if let Event::Deadline { deadline, .. } = event {
                prop_assert_eq!(*deadline as u64, TOTAL.as_secs());
            }
        }
        let record = sim.record();
        prop_assert_eq!(Vec::from_iter(record.attempts.iter().filter_map(|attempt| attempt.entry)), used);
        prop_assert_eq!(Vec::from_iter(record.attempts.iter().map(|attempt| in_cents(attempt.usage))), spent.clone());
        prop_assert_eq!(in_cents(record.usage), spent.iter().sum::<u32>());
        prop_assert_eq!(record.attempts.last().unwrap().status(), Some(record.status()));
    }
}

#[test]
fn a_fallback_has_all_of_its_iterations_and_hears_what_the_check_said() {
    let mut sim = start(&[("claude", vec!["invalid"])]);
    let fate = Fate { minutes: 1, cents: 0, cause: Some("invalid") };
    play(&mut sim, fate);
    assert!(sim.fall_back());
    let Verdict::Failed { message, .. } = failed(Check::Command) else { unreachable!() };
    assert!(sim.sent(Purpose::Resume)[0].contains(&message));
    play(&mut sim, fate);
    assert_eq!((sim.outcome().as_str(), sim.record().iterations), ("invalid/attempts", 4));
}
