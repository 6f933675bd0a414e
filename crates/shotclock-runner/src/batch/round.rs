//! How the round of a batch that is in force stands: its machine, and the sums that its progress shows.

use std::collections::BTreeMap;

use shotclock_core::batch::{Balance, Machine, OnRefusal, Progress, RunKey};
use shotclock_core::outcome::{Outcome, Reason};
use shotclock_core::usage::Usage;
use shotclock_core::views::record::State;
use shotclock_store::{BatchFolder, BatchSettings, BatchSite, RoundFolder, json_file};

use super::entry::each_head;
use super::error::{BatchError, Result};
use super::history::{History, Note};

pub(super) struct Round {
    pub settings: BatchSettings,
    pub folder: RoundFolder,
    pub machine: Machine,
    /// It has what only a driver sees, and [`Self::progress`] adds the rest.
    pub seen: Progress,
    /// By their numbers.
    items: Vec<Slot>,
    usage: Usage,
    /// The part of `usage` from each run that may be observed again.
    open_usage: BTreeMap<RunKey, Usage>,
}

/// One item of the round.
struct Slot {
    number: u32,
    offset: u64,
    standing: Option<Standing>,
}

/// The run that stands for an item: the one that has passed, or else its latest.
#[derive(Clone, Copy)]
struct Standing {
    run: u32,
    has_passed: bool,
    status: Status,
}

#[derive(Clone, Copy, PartialEq)]
enum Status {
    Live,
    Parked,
    Ended { outcome: Outcome, is_for_cost: bool },
}

impl Round {
    pub fn load(batch: &BatchFolder, history: &History) -> Result<Self> {
        let settings = batch.settings()?.ok_or_else(|| BatchError::NoSuchBatch(batch.id.clone()))?;
        let folder = batch.round(settings.round);
        let on_refusal = if settings.site == BatchSite::Here { OnRefusal::Stop } else { OnRefusal::Wait };
        let mut machine = Machine::new(settings.jobs, on_refusal);
        let mut items = Vec::new();
        each_head(&folder, |head, offset| {
            items.push(Slot { number: head.number, offset, standing: None });
            machine.add(head.number, head.lane, head.earlier_runs);
        })?;
        items.sort_by_key(|slot| slot.number);

        // The file is not synced, and holds nothing that a batch cannot do without.
        let seen = json_file::read(&folder.progress()).ok().flatten().unwrap_or_default();
        let mut round = Self {
            settings,
            folder,
            machine,
            seen,
            items,
            usage: Usage::default(),
            open_usage: BTreeMap::new(),
        };
        round.seen.batch.clone_from(&batch.id);
        let mut notes: Vec<&Note> = history.notes.values().collect();
        notes.sort_by_key(|note| (!note.has_ended(), note.rest.as_ref().and_then(|rest| rest.ended)));
        notes.into_iter().for_each(|note| round.observe(note));
        Ok(round)
    }

    pub fn observe(&mut self, note: &Note) {
        self.machine.observe(note.key, note.rest.as_ref());
        let counted = self.open_usage.remove(&note.key).unwrap_or_default();
        self.usage = self.usage.plus(note.usage.since(counted));
        if !(note.has_ended() && note.has_passed()) && note.usage != Usage::default() {
            self.open_usage.insert(note.key, note.usage);
        }

        let status = match &note.rest {
            None => Status::Live,
            Some(rest) => rest.outcome.map_or(Status::Parked, |outcome| Status::Ended {
                outcome,
                is_for_cost: rest.reason == Some(Reason::Cost),
            }),
        };
        let new = Standing { run: note.key.run, has_passed: note.has_passed(), status };
        if let Some(slot) = self.slot_mut(note.key.item)
            && slot
                .standing
                .is_none_or(|old| old.run == new.run || (new.has_passed, new.run) > (old.has_passed, old.run))
        {
            slot.standing = Some(new);
        }
    }

    /// Where the item's job is in the round's file.
    pub fn offset_of(&mut self, item: u32) -> u64 {
        self.slot_mut(item).map_or(0, |slot| slot.offset)
    }

    /// The run that stands for each item that has one, in the order of the items.
    pub fn runs(&self) -> Vec<RunKey> {
        let mut slots: Vec<&Slot> = self.items.iter().collect();
        slots.sort_by_key(|slot| slot.offset);
        slots.iter().filter_map(|slot| Some(RunKey { item: slot.number, run: slot.standing?.run })).collect()
    }

    pub fn progress(&self, balance: Balance) -> Progress {
        let mut outcomes: BTreeMap<String, usize> = BTreeMap::new();
        let mut not_started = 0;
        let mut is_short_of_money = self.machine.waiting() > 0;
        for slot in &self.items {
            match slot.standing.map(|standing| standing.status) {
                None => not_started += 1,
                Some(Status::Live) => {}
                Some(Status::Parked) => *outcomes.entry(State::Parked.to_string()).or_default() += 1,
                Some(Status::Ended { outcome, is_for_cost }) => {
                    *outcomes.entry(outcome.to_string()).or_default() += 1;
                    is_short_of_money |= is_for_cost;
                }
            }
        }
        Progress {
            round: self.settings.round,
            items: self.items.len(),
            outcomes,
            not_started,
            waiting: self.machine.waiting(),
            usage: self.usage,
            budget_usd: self.settings.budget_usd,
            is_stopped_by_budget: is_short_of_money && (balance.is_spent() || self.seen.is_stopped_by_budget),
            is_cancelled: self.folder.cancel().exists(),
            holds: self.machine.holds(),
            ..self.seen.clone()
        }
    }

    fn slot_mut(&mut self, item: u32) -> Option<&mut Slot> {
        let index = self.items.binary_search_by_key(&item, |slot| slot.number).ok()?;
        self.items.get_mut(index)
    }
}
