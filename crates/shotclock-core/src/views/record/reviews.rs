//! The reviews in a record.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::cost::UnpricedTokens;
use super::fields::Record;
use crate::job::Kind;
use crate::journal::{Entry, Event};
use crate::outcome::word;
use crate::review::ReviewVerdict;
use crate::usage::{StoredUsage, Usage};

/// Who reviewed an iteration's change, what that took, and what came of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ReviewRecord {
    pub iteration: u32,
    #[serde(deserialize_with = "word::known")]
    pub agent: Option<Kind>,
    pub model: Option<String>,
    /// `None` while the reviewer works, and if it gave none.
    #[serde(deserialize_with = "word::known")]
    pub verdict: Option<ReviewVerdict>,
    pub seconds: f64,
    /// It is part of the run's usage too.
    #[serde(deserialize_with = "StoredUsage::deserialize")]
    pub usage: Usage,
}

/// Builds a record's `reviews`.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct ReviewFold {
    started: Timestamp,
    unpriced: UnpricedTokens,
    author_has_cost: bool,
}

impl ReviewFold {
    pub fn apply(&mut self, entry: &Entry, record: &mut Record) {
        match &entry.event {
            Event::Usage(usage) => self.author_has_cost |= usage.cost_usd.is_some(),
            Event::ReviewStarted { agent, model } => {
                self.started = entry.time;
                record.reviews.push(ReviewRecord {
                    iteration: record.iterations,
                    agent: Some(*agent),
                    model: model.clone(),
                    ..ReviewRecord::default()
                });
            }
            Event::ReviewUsage(usage) => {
                record.usage = record.usage.plus(*usage);
                self.unpriced.on_usage(usage);
                if let Some(review) = self.latest(entry, record) {
                    review.usage = review.usage.plus(*usage);
                }
            }
            Event::ReviewEnded { verdict } => {
                if verdict.is_some() {
                    self.unpriced.on_turn_end();
                }
                self.unpriced.on_agent_gone();
                if let Some(review) = self.latest(entry, record) {
                    review.verdict = *verdict;
                }
            }
            Event::RunEnded(_) => self.unpriced.on_agent_gone(),
            _ => {}
        }
    }

    /// The latest review, with its time counted up to `entry`.
    fn latest<'a>(&self, entry: &Entry, record: &'a mut Record) -> Option<&'a mut ReviewRecord> {
        let review = record.reviews.last_mut()?;
        review.seconds = entry.time.duration_since(self.started).as_millis().max(0) as f64 / 1000.0;
        Some(review)
    }

    /// Whether the run's cost lacks that of a reviewer, or has nothing but the reviewers'.
    pub fn leaves_cost_partial(&self) -> bool {
        self.unpriced.are_found() || !self.author_has_cost
    }
}
