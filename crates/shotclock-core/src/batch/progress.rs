//! How a batch stands, in a size that does not grow with its runs.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::outcome::{Outcome, Reason};
use crate::usage::{Usage, dollars};
use crate::views::record::Record;

/// How many endings and faults a progress keeps.
const MAX_LISTED: usize = 100;

/// Where a batch is in its life.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    #[default]
    Running,
    Ended,
    /// The process that started its runs has died.
    Interrupted,
}

/// How a batch stands.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Progress {
    pub batch: String,
    pub state: Phase,
    /// How many times the batch has been started or carried on.
    pub round: u32,
    /// Rows times variations times repeats.
    pub items: usize,
    /// How many items stand at each outcome, or are `parked`.
    pub outcomes: BTreeMap<String, usize>,
    /// How many items have no run yet.
    pub not_started: usize,
    /// How many items are still owed a run in this round, whether or not one has failed before.
    pub waiting: usize,
    /// Of every run, in every round.
    pub usage: Usage,
    pub budget_usd: Option<f64>,
    /// The budget has stopped a run, or kept one from starting.
    pub is_stopped_by_budget: bool,
    pub is_cancelled: bool,
    pub holds: Vec<Hold>,
    pub live: Vec<RunLine>,
    /// The last 100 runs to have come to rest, the latest last.
    pub recent: Vec<RunLine>,
    /// How many runs have passed through `recent`.
    pub rested: usize,
    /// The first 100 faults that kept a run from being made.
    pub faults: Vec<String>,
}

/// A provider for which no runs start.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Hold {
    pub provider: String,
    pub reason: Reason,
    /// When one run is to try it again, if ever.
    #[schemars(with = "Option<String>")]
    pub until: Option<Timestamp>,
}

/// One run, as a table shows it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunLine {
    pub run: String,
    /// The varied keys' values, the repeat and the row's values.
    pub label: String,
    pub outcome: Option<Outcome>,
    /// Such as `invalid/attempts`, `queued` or `validation`.
    pub status: String,
    pub seconds: f64,
    pub cost_usd: Option<f64>,
}

impl Hold {
    pub fn describe(&self) -> String {
        let what = if self.reason == Reason::Auth { "refuses the sign-in" } else { "is out of quota" };
        let then = match self.until {
            Some(time) => format!("one run tries it at {} UTC", time.strftime("%H:%M")),
            None => "no more runs start for it".into(),
        };
        format!("{} {what}; {then}", self.provider)
    }
}

impl RunLine {
    pub fn of(record: &Record, now: Timestamp) -> Self {
        let activity = record.activity.filter(|_| record.has_a_runner());
        Self {
            run: record.run.clone(),
            label: record.item.as_ref().map(|item| item.label()).unwrap_or_default(),
            outcome: record.outcome,
            status: activity.map_or_else(|| record.status(), |activity| activity.to_string()),
            seconds: record.duration(now).as_secs_f64(),
            cost_usd: record.usage.cost_usd,
        }
    }
}

impl Progress {
    pub fn add_rested(&mut self, line: RunLine) {
        self.rested += 1;
        self.recent.push(line);
        self.recent.drain(..self.recent.len().saturating_sub(MAX_LISTED));
    }

    pub fn add_fault(&mut self, fault: String) {
        if self.faults.len() < MAX_LISTED {
            self.faults.push(fault);
        }
    }

    pub fn count(&self, outcome: Outcome) -> usize {
        self.outcomes.get(outcome.as_str()).copied().unwrap_or(0)
    }

    /// How many items have succeeded or were skipped.
    pub fn fine(&self) -> usize {
        self.count(Outcome::Succeeded) + self.count(Outcome::Skipped)
    }

    /// Such as `$3.10 of $50.00`.
    pub fn describe_cost(&self) -> Option<String> {
        let Some(budget) = self.budget_usd else { return self.usage.cost_usd.map(dollars) };
        Some(format!("{} of {}", dollars(self.usage.cost_usd.unwrap_or_default()), dollars(budget)))
    }

    /// Each outcome or `parked`, with how many items stand at it.
    pub fn standings(&self) -> impl Iterator<Item = (&str, Option<Outcome>, usize)> {
        let outcome_of = |status: &str| Outcome::ALL.into_iter().find(|outcome| outcome.as_str() == status);
        self.outcomes.iter().map(move |(status, items)| (status.as_str(), outcome_of(status), *items))
    }

    pub fn exit_code(&self) -> u8 {
        if self.fine() == self.items {
            0
        } else if self.is_stopped_by_budget {
            Outcome::OverBudget.exit_code()
        } else {
            Outcome::Invalid.exit_code()
        }
    }
}
