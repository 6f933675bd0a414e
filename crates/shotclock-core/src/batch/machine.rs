//! The state machine that says which of a batch's items start, and when.
//!
//! It keeps nothing that the batch's runs do not show. After a restart, a new machine observes those runs in the order
//! of their endings, and stands where the old one stood.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::item::RunKey;
use super::progress::Hold;
use crate::outcome::{Outcome, Reason};
use crate::views::record::{Record, State};

/// How often a provider is tried that has named no time.
const PROBE_INTERVAL: Duration = Duration::from_mins(5);
/// A day of tries. A key that is wrong stays wrong.
const MAX_PROBES: u32 = 288;

/// What a batch does when a provider refuses a run for its quota or its sign-in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnRefusal {
    /// Start no more runs for that provider.
    Stop,
    /// Hold them, and try one now and then.
    Wait,
}

/// What an item shares with others.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Lane {
    pub provider: String,
    /// The folder that its agent works in directly, and so needs to itself.
    pub folder: Option<String>,
}

/// How a run has come to rest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rest {
    /// `None` for a run that is parked.
    pub outcome: Option<Outcome>,
    pub reason: Option<Reason>,
    /// Its work has passed, so that another run would do it twice.
    pub has_passed: bool,
    pub started: Timestamp,
    pub ended: Option<Timestamp>,
    pub resets: Option<Timestamp>,
}

impl Rest {
    /// `None` for a run that is live or in a queue.
    pub fn of(record: &Record) -> Option<Self> {
        if !matches!(record.state, State::Parked | State::Ended) {
            return None;
        }
        let has_passed = record.outcome.is_some_and(|outcome| outcome.is_fine())
            || record.outcome == Some(Outcome::Undelivered)
            || record.delivery.as_ref().is_some_and(|delivery| delivery.pushed)
            // Only a hook or a fault comes between an apply and its success.
            || (record.outcome == Some(Outcome::RunnerError) && record.is_applied() == Some(true))
            || !record.earlier.is_empty();
        let Record { outcome, reason, started, ended, resets, .. } = *record;
        Some(Self { outcome, reason, has_passed, started, ended, resets })
    }

    fn refusal(&self) -> Option<Reason> {
        self.reason.filter(|reason| matches!(reason, Reason::Quota | Reason::Auth))
    }
}

#[derive(Debug)]
struct Entry {
    lane: usize,
    /// The number of its last run before this round, or 0.
    earlier_runs: u32,
    latest_run: u32,
    has_passed: bool,
    /// It has had its chance in this round.
    is_tried: bool,
}

/// A provider that has refused a run.
#[derive(Debug)]
struct Refusal {
    reason: Reason,
    since: Timestamp,
    /// `None` if it is not to be tried again.
    next_probe: Option<Timestamp>,
    probes: u32,
}

#[derive(Debug)]
pub struct Machine {
    jobs: usize,
    on_refusal: OnRefusal,
    lanes: Vec<Lane>,
    items: BTreeMap<u32, Entry>,
    /// The items that may start, once there is room.
    waiting: BTreeSet<u32>,
    live: BTreeSet<RunKey>,
    parked: BTreeSet<RunKey>,
    refusals: BTreeMap<String, Refusal>,
    is_closed: bool,
}

impl Machine {
    /// A machine for one round, which is one time that the batch is started or carried on. An item gets one run in it.
    pub fn new(jobs: usize, on_refusal: OnRefusal) -> Self {
        Self {
            jobs,
            on_refusal,
            lanes: Vec::new(),
            items: BTreeMap::new(),
            waiting: BTreeSet::new(),
            live: BTreeSet::new(),
            parked: BTreeSet::new(),
            refusals: BTreeMap::new(),
            is_closed: false,
        }
    }

    /// Adds an item whose runs before this round go up to the number `earlier_runs`.
    pub fn add(&mut self, item: u32, lane: Lane, earlier_runs: u32) {
        // Neighbours mostly share a lane, or take turns in a few.
        let mut recent = self.lanes.iter().enumerate().rev().take(16);
        let lane = recent.find(|(_, known)| **known == lane).map(|(index, _)| index).unwrap_or_else(|| {
            self.lanes.push(lane);
            self.lanes.len() - 1
        });
        let entry =
            Entry { lane, earlier_runs, latest_run: earlier_runs, has_passed: false, is_tried: false };
        self.items.insert(item, entry);
        self.waiting.insert(item);
    }

    /// Takes in how a run stands: at `rest`, or with none, live.
    pub fn observe(&mut self, key: RunKey, rest: Option<&Rest>) {
        self.live.remove(&key);
        self.parked.remove(&key);
        match rest {
            None => _ = self.live.insert(key),
            Some(Rest { outcome: None, .. }) => _ = self.parked.insert(key),
            Some(_) => {}
        }
        let Some(entry) = self.items.get_mut(&key.item) else { return };
        let is_the_latest = key.run >= entry.latest_run;
        entry.latest_run = entry.latest_run.max(key.run);
        entry.has_passed |= rest.is_some_and(|rest| rest.has_passed);
        if key.run > entry.earlier_runs {
            let provider = self.lanes[entry.lane].provider.clone();
            let keeps_its_turn = rest.is_some_and(|rest| self.note_answer(provider, rest));
            if is_the_latest && let Some(entry) = self.items.get_mut(&key.item) {
                entry.is_tried = !keeps_its_turn;
            }
        }
        self.place(key.item);
    }

    /// The run that [`Self::next`] asked for could not be made, and its item waits for another round.
    pub fn give_up_on(&mut self, key: RunKey) {
        self.live.remove(&key);
        if let Some(entry) = self.items.get_mut(&key.item) {
            entry.is_tried = true;
        }
        self.place(key.item);
    }

    /// Starts no more runs, as when the budget is spent or the batch is cancelled.
    pub fn close(&mut self) {
        self.is_closed = true;
    }

    /// The run to start now. The caller then observes it as live.
    pub fn next(&self, now: Timestamp) -> Option<RunKey> {
        if self.is_closed || self.live.len() >= self.jobs {
            return None;
        }
        let item = *self.waiting.iter().find(|item| self.is_open(self.lane_of(**item), now))?;
        Some(RunKey { item, run: self.items[&item].latest_run + 1 })
    }

    /// Whether nothing is live, and nothing will start.
    pub fn is_over(&self) -> bool {
        let may_yet_start = |item: &u32| {
            let refusal = self.lane_of(*item).and_then(|lane| self.refusals.get(&lane.provider));
            refusal.is_none_or(|refusal| refusal.next_probe.is_some())
        };
        self.live.is_empty() && (self.is_closed || !self.waiting.iter().any(may_yet_start))
    }

    pub fn live(&self) -> impl Iterator<Item = RunKey> {
        self.live.iter().copied()
    }

    pub fn parked(&self) -> impl Iterator<Item = RunKey> {
        self.parked.iter().copied()
    }

    /// How many items are still owed their run of this round.
    pub fn waiting(&self) -> usize {
        self.waiting.len()
    }

    pub fn holds(&self) -> Vec<Hold> {
        let hold = |(provider, refusal): (&String, &Refusal)| Hold {
            provider: provider.clone(),
            reason: refusal.reason,
            until: refusal.next_probe,
        };
        self.refusals.iter().map(hold).collect()
    }

    fn lane_of(&self, item: u32) -> Option<&Lane> {
        Some(&self.lanes[self.items.get(&item)?.lane])
    }

    fn is_open(&self, lane: Option<&Lane>, now: Timestamp) -> bool {
        let Some(lane) = lane else { return false };
        let mut in_use = self.live.iter().filter_map(|key| self.lane_of(key.item));
        match self.refusals.get(&lane.provider) {
            Some(refusal) if refusal.next_probe.is_none_or(|time| now < time) => false,
            // One run finds out for all.
            Some(_) => !in_use.any(|other| other.provider == lane.provider || other.shares_folder(lane)),
            None => !in_use.any(|other| other.shares_folder(lane)),
        }
    }

    /// Notes what a run's rest shows of its provider. Returns whether the run only found that still refusing.
    fn note_answer(&mut self, provider: String, rest: &Rest) -> bool {
        let Some(ended) = rest.ended else { return false };
        let is_a_probe = self.refusals.get(&provider).is_some_and(|refusal| rest.started >= refusal.since);
        let Some(reason) = rest.refusal() else {
            if is_a_probe && self.on_refusal == OnRefusal::Wait {
                self.refusals.remove(&provider);
            }
            return false;
        };
        let first = Refusal { reason, since: ended, next_probe: None, probes: 0 };
        let refusal = self.refusals.entry(provider).or_insert(first);
        refusal.reason = reason;
        refusal.probes += u32::from(is_a_probe);
        let tries_again = self.on_refusal == OnRefusal::Wait && refusal.probes < MAX_PROBES;
        let resets = rest.resets.filter(|resets| *resets > ended);
        refusal.next_probe = tries_again.then(|| resets.unwrap_or(ended + PROBE_INTERVAL));
        is_a_probe && tries_again
    }

    /// Puts `item` among those that wait, or takes it out.
    fn place(&mut self, item: u32) {
        let runs = RunKey { item, run: 0 }..=RunKey { item, run: u32::MAX };
        let is_under_way = self.live.range(runs.clone()).chain(self.parked.range(runs)).next().is_some();
        let is_owed = self.items.get(&item).is_some_and(|entry| !entry.has_passed && !entry.is_tried);
        if is_owed && !is_under_way {
            self.waiting.insert(item);
        } else {
            self.waiting.remove(&item);
        }
    }
}

impl Lane {
    fn shares_folder(&self, other: &Self) -> bool {
        self.folder.is_some() && self.folder == other.folder
    }
}
