//! Why a batch cannot be accepted or found.

use shotclock_core::batch::MAX_RUNS;
use shotclock_core::job::JobError;
use shotclock_core::usage::dollars;

/// The messages name no flag or route. Each interface adds its own remedy.
#[derive(Debug, thiserror::Error)]
pub enum BatchError {
    #[error(transparent)]
    Job(#[from] JobError),
    #[error(transparent)]
    Store(#[from] shotclock_store::Error),
    #[error("there is no batch named {0}")]
    NoSuchBatch(String),
    #[error("batch {0} is still running")]
    StillRunning(String),
    #[error("a batch has from 1 to {MAX_RUNS} runs")]
    Size,
    #[error("a batch runs from 1 to 1000 runs at once")]
    Jobs,
    #[error("a budget is a number of dollars above zero")]
    Budget,
    #[error("batch {batch} has had a budget of {}; give it that again, or another", dollars(*budget))]
    BudgetDropped { batch: String, budget: f64 },
    #[error(
        "items that have passed in batch {batch} are gone ({runs}) and others are new, as when a row is edited, which \
         would run it twice; put those rows back, take them out before you add others, or give the batch another name"
    )]
    RowsEdited { batch: String, runs: String },
}

pub(super) type Result<T> = std::result::Result<T, BatchError>;
