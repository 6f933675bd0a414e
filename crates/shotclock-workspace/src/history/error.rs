//! What can go wrong with the git folders of a copy.

use bytesize::ByteSize;

use crate::git::GitError;

pub(super) type Result<T> = std::result::Result<T, HistoryError>;

#[derive(Debug, thiserror::Error)]
pub enum HistoryError {
    #[error("the agent's commits are larger than {0}, so they cannot be kept")]
    TooLarge(ByteSize),
    #[error(transparent)]
    Git(#[from] GitError),
    #[error(transparent)]
    Store(#[from] shotclock_store::Error),
}
