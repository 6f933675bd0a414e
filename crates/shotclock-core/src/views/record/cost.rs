//! How much of a cost is known, for one run and for many. A cost that nobody has reported is never taken for zero.

use super::fields::Record;
use crate::outcome::Reason;
use crate::text::count;
use crate::usage::{Usage, describe_cost, dollars};

impl Record {
    /// Whether `usage.cost_usd` is all that the run has cost. A run whose agent never began has cost nothing.
    pub fn is_cost_known(&self) -> bool {
        match self.usage.cost_usd {
            Some(_) => !self.cost_is_partial,
            // A cap on cost is only for an agent whose cost is counted, so one with no tokens has had none.
            None => {
                self.iterations == 0 || (self.reason == Some(Reason::Cost) && self.usage == Usage::default())
            }
        }
    }

    /// `$0.25`, `≥$0.25` if that is only a part, or a dash.
    pub fn describe_cost(&self) -> String {
        match self.usage.cost_usd {
            Some(cost) => describe_cost(cost, self.cost_is_partial),
            None => "-".into(),
        }
    }
}

/// The cost of several runs.
#[derive(Clone, Copy, Debug, Default)]
pub struct CostSum {
    /// Every cost that was reported, also for a part of a run.
    reported: Usage,
    /// The sum over the runs that have reported all of theirs.
    whole: Usage,
    whole_runs: u32,
    unknown_runs: usize,
}

impl CostSum {
    pub fn of<'a>(records: impl IntoIterator<Item = &'a Record>) -> Self {
        let mut sum = Self::default();
        for record in records {
            sum.reported = sum.reported.plus(record.usage);
            if !record.is_cost_known() {
                sum.unknown_runs += 1;
            } else if record.usage.cost_usd.is_some() {
                sum.whole = sum.whole.plus(record.usage);
                sum.whole_runs += 1;
            }
        }
        sum
    }

    /// `None` unless the cost of every run is known.
    pub fn total(&self) -> Option<f64> {
        self.known().filter(|_| self.unknown_runs == 0)
    }

    /// The least that the runs have cost.
    pub fn known(&self) -> Option<f64> {
        self.reported.cost_usd
    }

    /// Over the runs that have reported all of their cost.
    pub fn mean(&self) -> Option<f64> {
        self.whole.cost_usd.map(|cost| cost / f64::from(self.whole_runs))
    }

    /// How many runs have a cost that is unknown, wholly or in part.
    pub fn unknown_runs(&self) -> usize {
        self.unknown_runs
    }

    /// `$3.00 in all`, or `at least $3.00 (unknown for 2 runs)`. `None` if no cost is known.
    pub fn describe(&self) -> Option<String> {
        let known = dollars(self.known()?);
        Some(match self.unknown_runs {
            0 => format!("{known} in all"),
            runs => format!("at least {known} (unknown for {})", count(runs, "run")),
        })
    }
}

/// Finds the tokens in a journal that no cost covers. An agent reports a cost some time after its tokens.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct UnpricedTokens {
    turn_has_cost: bool,
    /// Tokens have come since the last cost, and theirs may still follow.
    are_pending: bool,
    are_found: bool,
}

impl UnpricedTokens {
    pub fn on_usage(&mut self, usage: &Usage) {
        if usage.cost_usd.is_some() {
            self.turn_has_cost = true;
            self.are_pending = false;
        } else if *usage != Usage::default() {
            self.are_pending = true;
        }
    }

    /// A turn that ends in good order has reported all of its cost or none, whichever came first of cost and tokens.
    pub fn on_turn_end(&mut self) {
        if self.turn_has_cost {
            self.are_pending = false;
        }
        self.on_agent_gone();
    }

    pub fn on_agent_gone(&mut self) {
        *self = Self { are_found: self.are_found || self.are_pending, ..Self::default() };
    }

    pub fn are_found(&self) -> bool {
        self.are_found
    }
}
