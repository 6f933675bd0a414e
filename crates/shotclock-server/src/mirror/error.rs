//! What can go wrong with the server's copy of a run.

pub(crate) type Result<T> = std::result::Result<T, MirrorError>;

/// Why the copy of a remote run cannot be worked on.
#[derive(Debug, thiserror::Error)]
pub(crate) enum MirrorError {
    #[error("run {run} is not linked")]
    NotLinked { run: String },
    #[error("something else holds the journal of {run}")]
    JournalLocked { run: String },
    #[error("the run has come to rest")]
    AtRest,
    #[error("another pod has taken this run")]
    TakenByAnotherPod,
    #[error(transparent)]
    Store(#[from] shotclock_store::Error),
}
