//! Batches whose runs spend, fail, park and die at random, under a driver that is killed and carried on.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

const MAX_REQUEST_CENTS: u32 = 30;

/// What happens next. An index picks one of the live runs.
#[derive(Clone, Copy, Debug)]
enum Step {
    Drive,
    Request(usize, u32),
    Answer(usize),
    End(usize, Outcome, Option<Reason>),
    Park(usize),
    /// The driver dies, and another takes the round over.
    Restart,
    /// The driver dies, and the same command begins another round.
    CarryOn,
}

fn any_step() -> impl Strategy<Value = Step> {
    let endings = vec![
        (Outcome::Succeeded, None),
        (Outcome::Succeeded, None),
        (Outcome::Invalid, Some(Reason::Attempts)),
        (Outcome::AgentError, Some(Reason::Quota)),
        (Outcome::RunnerError, Some(Reason::Lost)),
    ];
    prop_oneof![
        6 => Just(Step::Drive),
        6 => (0..8_usize, 1..=MAX_REQUEST_CENTS).prop_map(|(run, cents)| Step::Request(run, cents)),
        6 => (0..8_usize).prop_map(Step::Answer),
        4 => (0..8_usize, prop::sample::select(endings)).prop_map(|(run, (outcome, reason))| Step::End(run, outcome, reason)),
        1 => (0..8_usize).prop_map(Step::Park),
        1 => Just(Step::Restart),
        1 => Just(Step::CarryOn),
    ]
}

struct Run {
    started: Timestamp,
    cents: u32,
    /// The cost of the request that is under way.
    in_flight: u32,
    rest: Option<Rest>,
}

/// All that outlasts a driver.
struct World {
    items: u32,
    jobs: usize,
    on_refusal: OnRefusal,
    budget_cents: u32,
    now: Timestamp,
    runs: BTreeMap<RunKey, Run>,
    /// Each item's last run before this round.
    earlier: BTreeMap<u32, u32>,
}

impl World {
    fn new(items: u32, jobs: usize, on_refusal: OnRefusal, budget_cents: u32) -> Self {
        let (runs, earlier) = Default::default();
        Self { items, jobs, on_refusal, budget_cents, now: minute(0), runs, earlier }
    }

    fn new_machine(&self) -> Machine {
        let mut machine = Machine::new(self.jobs, self.on_refusal);
        for item in 1..=self.items {
            machine.add(item, lane(&(item % 2).to_string()), self.earlier.get(&item).copied().unwrap_or(0));
        }
        let mut runs = Vec::from_iter(&self.runs);
        runs.sort_by_key(|(_, run)| run.rest.as_ref().and_then(|rest| rest.ended).unwrap_or(Timestamp::MAX));
        runs.into_iter().for_each(|(key, run)| machine.observe(*key, run.rest.as_ref()));
        machine
    }

    fn is_spent(&self) -> bool {
        let dollars = |cents: u32| f64::from(cents) / 100.0;
        Balance::of(self.runs.values().map(|run| dollars(run.cents)), Some(dollars(self.budget_cents)))
            .is_spent()
    }

    fn live(&self) -> Vec<RunKey> {
        self.runs.iter().filter(|(_, run)| run.rest.is_none()).map(|(key, _)| *key).collect()
    }

    fn pick(&mut self, index: usize) -> Option<&mut Run> {
        let live = self.live();
        self.runs.get_mut(live.get(index % live.len().max(1))?)
    }

    /// The machine hears of an ending only here, so it is often behind.
    fn drive(&mut self, machine: &mut Machine) {
        for key in Vec::from_iter(machine.live()) {
            machine.observe(key, self.runs[&key].rest.as_ref());
        }
        if self.is_spent() {
            machine.close();
        }
        while let Some(key) = machine.next(self.now) {
            let run = Run { started: self.now, cents: 0, in_flight: 0, rest: None };
            assert!(self.runs.insert(key, run).is_none(), "{key:?} is made twice");
            machine.observe(key, None);
        }
    }

    fn take(&mut self, step: Step, machine: &mut Machine) {
        self.now += jiff::SignedDuration::from_mins(1);
        match step {
            Step::Drive => self.drive(machine),
            Step::Restart => *machine = self.new_machine(),
            Step::CarryOn => {
                self.earlier = self.runs.keys().map(|key| (key.item, key.run)).collect();
                *machine = self.new_machine();
            }
            Step::Answer(index) => _ = self.answer(index),
            Step::Request(index, cents) => {
                self.answer(index);
                if self.is_spent() {
                    self.end(index, Some(Outcome::OverBudget), Some(Reason::Cost));
                } else if let Some(run) = self.pick(index) {
                    run.in_flight = cents;
                }
            }
            Step::End(index, outcome, reason) => self.end(index, Some(outcome), reason),
            Step::Park(index) => self.end(index, None, None),
        }
    }

    fn answer(&mut self, index: usize) -> Option<&mut Run> {
        let run = self.pick(index)?;
        run.cents += std::mem::take(&mut run.in_flight);
        Some(run)
    }

    /// With no outcome, the run parks.
    fn end(&mut self, index: usize, outcome: Option<Outcome>, reason: Option<Reason>) {
        let ended = outcome.map(|_| self.now);
        let Some(run) = self.answer(index) else { return };
        let has_passed = outcome == Some(Outcome::Succeeded);
        run.rest = Some(Rest { outcome, reason, has_passed, started: run.started, ended, resets: None });
    }

    /// How many runs of `item` have passed, or may yet.
    fn hopes_of(&self, item: u32) -> usize {
        let runs = self.runs.iter().filter(|(key, _)| key.item == item);
        runs.filter(|(_, run)| run.rest.as_ref().is_none_or(|rest| rest.has_passed || rest.ended.is_none()))
            .count()
    }
}

proptest! {
    #![proptest_config(Config { cases: 500, rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_kill_passes_the_cap_or_the_places_or_runs_an_item_twice(
        items in 1..12_u32,
        jobs in 1..5_usize,
        on_refusal in prop::sample::select(&[OnRefusal::Stop, OnRefusal::Wait][..]),
        budget_cents in 1..400_u32,
        steps in prop::collection::vec(any_step(), 0..200),
    ) {
        let mut world = World::new(items, jobs, on_refusal, budget_cents);
        let mut machine = world.new_machine();
        // What was spent or under way at the moment when the cap was reached.
        let mut bound = None;
        for step in steps {
            world.take(step, &mut machine);
            prop_assert!(world.live().len() <= jobs);
            prop_assert!((1..=items).all(|item| world.hopes_of(item) <= 1));
            let committed: u32 = world.runs.values().map(|run| run.cents + run.in_flight).sum();
            prop_assert!(committed < budget_cents + jobs as u32 * MAX_REQUEST_CENTS);
            if world.is_spent() {
                prop_assert_eq!((committed, world.runs.len()), *bound.get_or_insert((committed, world.runs.len())));
            }
        }
    }

    #[test]
    fn a_batch_that_can_afford_its_runs_finishes_them_however_uneven_they_are(
        costs in prop::collection::vec(prop_oneof![1..3_u32, 100..900_u32], 1..20),
        jobs in 1..5_usize,
        restarts in prop::collection::vec(any::<bool>(), 20),
    ) {
        let mut world = World::new(costs.len() as u32, jobs, OnRefusal::Stop, costs.iter().sum::<u32>() + 1);
        let mut machine = world.new_machine();
        for (cents, restarts) in costs.iter().zip(restarts) {
            let steps = [Step::Drive, Step::Request(0, *cents), Step::End(0, Outcome::Succeeded, None)];
            for step in steps.into_iter().chain(restarts.then_some(Step::Restart)) {
                world.take(step, &mut machine);
            }
        }
        world.drive(&mut machine);
        prop_assert!(machine.is_over());
        prop_assert_eq!(world.runs.len(), costs.len());
        prop_assert!(world.runs.values().all(|run| run.rest.as_ref().is_some_and(|rest| rest.has_passed)));
    }
}
