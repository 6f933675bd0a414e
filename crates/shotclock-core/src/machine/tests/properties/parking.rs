//! Parking and resuming changes nothing: a run that parks at each request goes as one that waits with its agent up.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::config;
use crate::machine::tests::*;

const SETTINGS: &str = "
    approvals.default = 'ask'
    validate = { command = 'x', max_iterations = 4, min_remaining = '1m' }
    steer.max = 2

    [limits]
    total = '20m'
    iteration = '8m'
    wrap_up = '2m'
    idle = '3m'
    recoveries = 1
    wait_for_quota = '50m'
    cost_usd = 2.0";

/// How long a person takes to decide.
const DECISION_TIME: Duration = HOUR;

/// Something that a well-behaved agent or a person does.
#[derive(Clone, Debug)]
enum Move {
    Work(Duration),
    Spend,
    Hang,
    RunOutOfQuota,
    Steer(&'static str),
    EndTurn(Verdict),
    /// With `defers`, the agent puts its call aside when it is asked to.
    Ask {
        decision: Decision,
        defers: bool,
    },
}

/// What people and the agent can tell of a run. Only `resume` and `steer` messages may differ after a park.
#[derive(Debug, PartialEq)]
struct Story {
    ending: Option<Ending>,
    iterations: u32,
    usage: Usage,
    denials: u32,
    spent: Duration,
    paused: Duration,
    accepted_messages: usize,
    /// They quote the feedback, the attempt's number and the time left.
    messages: Vec<Event>,
}

fn moves() -> impl Strategy<Value = Vec<Move>> {
    let decision = select(vec![Decision::Allow, Decision::Deny { reason: None }]);
    let one = prop_oneof![
        5 => select(vec![1, 45, 170]).prop_map(|seconds| Move::Work(seconds * SECOND)),
        5 => (decision, any::<bool>()).prop_map(|(decision, defers)| Move::Ask { decision, defers }),
        3 => Just(Move::EndTurn(failed(Check::Command))),
        1 => Just(Move::EndTurn(Verdict::Passed(None))),
        2 => Just(Move::Spend),
        2 => select(vec![Move::Hang, Move::RunOutOfQuota]),
        2 => select(vec!["one", "two", "three"]).prop_map(Move::Steer),
    ];
    vec(one, 0..30)
}

fn play(park_after: &str, moves: &[Move]) -> Story {
    let mut sim = Sim::working(&format!("approvals.park_after = '{park_after}'\n{SETTINGS}"));
    for (index, next) in moves.iter().enumerate() {
        if sim.ending().is_some() {
            break;
        }
        make_move(&mut sim, &index.to_string(), next);
        sim.say();
    }
    sim.run_to_end();
    story_of(&sim)
}

fn make_move(sim: &mut Sim, id: &str, next: &Move) {
    match next {
        Move::Work(duration) => _ = sim.wait(*duration),
        Move::Spend => _ = sim.event(AgentEvent::Usage(Usage { cost_usd: Some(0.6), ..Usage::default() })),
        Move::Hang => _ = sim.wait(3 * MINUTE).end_turn(),
        Move::RunOutOfQuota => _ = sim.run_out_of_quota(30 * MINUTE).wait(30 * MINUTE + SECOND),
        Move::Steer(key) => _ = sim.steer(key),
        Move::EndTurn(verdict) => {
            sim.verdicts.push_back(verdict.clone());
            sim.end_turn();
        }
        Move::Ask { decision, defers } => {
            let decided_at = sim.now + DECISION_TIME;
            sim.open(id, None).ask(id, "deploy").wait(10 * MINUTE);
            if *defers && sim.replies().last() == Some(&(id, &Reply::Defer)) {
                sim.end_turn();
            }
            sim.wait(decided_at - sim.now);
            if sim.has_parked() {
                sim.now = decided_at;
                sim.decide_at_rest(decision.clone());
                sim.resume()
                    .event(AgentEvent::Session { id: "s1".into(), model: None })
                    .open(id, None)
                    .ask(id, "deploy");
            } else {
                sim.decide("", decision.clone()).unwrap();
            }
            sim.close(id);
        }
    }
}

fn story_of(sim: &Sim) -> Story {
    let record = sim.record();
    let is_compared = |event: &&Event| match event {
        Event::MessageSent { purpose, .. } => !matches!(purpose, Purpose::Resume | Purpose::Steer),
        _ => false,
    };
    Story {
        ending: sim.ending().cloned(),
        iterations: record.iterations,
        usage: record.usage,
        denials: record.denials,
        spent: record.spent(),
        paused: record.paused(),
        accepted_messages: sim
            .journal
            .iter()
            .filter(|event| matches!(event, Event::MessageAccepted { .. }))
            .count(),
        messages: sim.journal.iter().filter(is_compared).cloned().collect(),
    }
}

proptest! {
    #![proptest_config(config(300))]

    #[test]
    fn parking_and_resuming_changes_nothing(moves in moves()) {
        assert_eq!(play("10m", &moves), play("off", &moves));
    }
}
