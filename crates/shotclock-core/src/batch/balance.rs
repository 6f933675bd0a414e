//! What the runs of a batch have spent together.

use serde::{Deserialize, Serialize};

use crate::outcome::{Ending, Outcome, Reason};
use crate::usage::dollars;
use crate::views::record::Record;

const HAS_SPENT: &str = "its batch has spent";

/// A batch's spending against its cap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Balance {
    pub spent_usd: f64,
    pub budget_usd: Option<f64>,
}

impl Balance {
    pub fn of(costs: impl IntoIterator<Item = f64>, budget_usd: Option<f64>) -> Self {
        // Rounding makes ten runs at $0.10 reach a cap of $1.
        let sum = costs.into_iter().fold(0.0, |sum, cost| sum + cost);
        Self { spent_usd: (sum * 1e9).round() / 1e9, budget_usd }
    }

    /// Whether no run may start, and no request go to a model.
    pub fn is_spent(&self) -> bool {
        self.budget_usd.is_some_and(|budget| self.spent_usd >= budget)
    }

    /// Whether a batch's budget has ended the run, and not a cap of its own.
    pub fn has_stopped(record: &Record) -> bool {
        record.reason == Some(Reason::Cost)
            && record.message.as_ref().is_some_and(|it| it.contains(HAS_SPENT))
    }

    /// How a run ends that would otherwise go on.
    pub fn ending(&self) -> Option<Ending> {
        let budget = self.budget_usd.filter(|_| self.is_spent())?;
        let message = format!("{HAS_SPENT} {} of a budget of {}", dollars(self.spent_usd), dollars(budget));
        Some(Ending::at_limit(Outcome::OverBudget, Reason::Cost, message))
    }
}
