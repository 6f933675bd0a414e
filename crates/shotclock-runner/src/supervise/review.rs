//! What the supervisor hands to whoever runs a review.

use std::pin::Pin;

use shotclock_core::journal::Event;
use shotclock_core::machine::{ReviewBudget, Verdict};
use tokio::sync::mpsc;
use tokio::time::Instant;

use crate::judge::Judge;

/// A review that the machine has asked for, of the change that has just passed the other checks.
pub(crate) struct ReviewRequest<'a> {
    pub judge: Judge<'a>,
    pub budget: ReviewBudget,
    pub deadline: Instant,
    /// What the person who resumed the run has told the author.
    pub message: Option<String>,
    /// Takes events for the journal of the author's run. They go through its machine, which keeps the caps.
    pub events: mpsc::UnboundedSender<Event>,
}

/// Runs a review. A reviewer has a supervisor of its own, so the future is boxed.
pub(crate) type Reviewer = for<'a> fn(ReviewRequest<'a>) -> Pin<Box<dyn Future<Output = Verdict> + 'a>>;
