//! What can go wrong with the runner's own work on a workspace, and the clock that it is on.

use std::time::Duration;

use shotclock_core::change::GlobError;
use shotclock_core::outcome::{Ending, Reason};
use shotclock_core::time::exact;
use shotclock_workspace::PatchError;
use shotclock_workspace::copy::CopyError;
use shotclock_workspace::history::HistoryError;

use crate::cancel::Cancels;
use crate::environment::Environment;

pub(super) type Result<T> = std::result::Result<T, WorkError>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum WorkError {
    #[error("it did not finish within {} (hooks.timeout)", exact(*.0))]
    TimedOut(Duration),
    #[error("it was cancelled")]
    Cancelled,
    #[error("a {0} is under way in it")]
    UnderWay(&'static str),
    #[error(transparent)]
    Copy(#[from] CopyError),
    #[error(transparent)]
    History(#[from] HistoryError),
    #[error(transparent)]
    Patch(#[from] PatchError),
    #[error(transparent)]
    Glob(#[from] GlobError),
    #[error(transparent)]
    Store(#[from] shotclock_store::Error),
}

impl WorkError {
    /// The ending of a run for which the runner could not do `what`.
    pub fn ending(&self, what: &str) -> Ending {
        let reason = if self.is_of_storage() { Reason::Storage } else { Reason::Spawn };
        Ending::runner_error(reason, format!("could not {what}: {self}"))
    }

    /// Whether files could not be read or written, as opposed to a fault of the job or the repository.
    pub(super) fn is_of_storage(&self) -> bool {
        match self {
            Self::History(HistoryError::Git(git)) | Self::Patch(PatchError::Git(git)) => git.is_disk_full(),
            Self::Copy(_) | Self::History(_) | Self::Patch(_) | Self::Store(_) => true,
            Self::TimedOut(_) | Self::Cancelled | Self::UnderWay(_) | Self::Glob(_) => false,
        }
    }
}

/// Gives `work` one `hooks.timeout`, and ends it at any cancel beyond the first `cancels_seen`.
pub(crate) async fn on_the_clock<T>(
    environment: &Environment,
    cancels: &Cancels,
    cancels_seen: usize,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let timeout = environment.plan.job.hooks.timeout.0;
    tokio::select! {
        biased;
        () = cancels.beyond(cancels_seen) => Err(WorkError::Cancelled),
        result = work => result,
        () = tokio::time::sleep(timeout) => Err(WorkError::TimedOut(timeout)),
    }
}
