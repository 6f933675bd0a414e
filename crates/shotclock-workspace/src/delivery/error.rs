//! Why a change was not applied, or not taken back.

use std::path::{Path, PathBuf};

use shotclock_core::text::{list_some, path_on_one_line};

use crate::git::GitFailure;
use crate::history::HistoryError;

pub(super) type Result<T> = std::result::Result<T, DeliveryError>;

/// After any of these but [`Self::Unfinished`], the folder is as it was.
#[derive(Debug, thiserror::Error)]
pub enum DeliveryError {
    #[error("{conflict}; nothing in {} was changed", root.display())]
    Conflict { root: PathBuf, conflict: Conflict },
    #[error("another process holds {}; try again when it is done", lock.display())]
    Busy { lock: PathBuf },
    #[error("the change is not applied, so there is nothing to take back")]
    NotApplied,
    #[error("the change is applied in {}; take it back there first", root.display())]
    AppliedElsewhere { root: PathBuf },
    #[error("`git {subcommand}` {failure}")]
    Git { subcommand: String, failure: GitFailure },
    #[error(transparent)]
    History(#[from] HistoryError),
    #[error(transparent)]
    Store(#[from] shotclock_store::Error),
    #[error("{} is changed in part, and could not be put back yet: {cause}; the next command tries again", root.display())]
    Unfinished { root: PathBuf, cause: Box<Self> },
}

/// What the user has to settle first.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Conflict {
    #[error("what is there now does not merge with the change in {}; take back or move aside what differs there, and try again", list(.0))]
    Files(Vec<PathBuf>),
    #[error("the change would write to {}, outside the work tree or inside a git folder", list(.0))]
    Forbidden(Vec<PathBuf>),
    #[error("the run began on {expected}, but {found} is checked out; switch back, and try again")]
    OtherBranch { expected: String, found: String },
    #[error("a {0} is under way; finish or abort it, and try again")]
    UnderWay(&'static str),
    #[error(
        "{0} has moved since the agent's commits landed on it; use `git revert`, or move it back and try again"
    )]
    BranchMoved(String),
    #[error("the folder no longer exists")]
    NoFolder,
    #[error("the folder is no longer the top of a git repository")]
    NoRepository,
}

impl Conflict {
    pub(super) fn at(self, root: &Path) -> DeliveryError {
        DeliveryError::Conflict { root: root.into(), conflict: self }
    }
}

/// The first few of `paths`, safe to print.
pub(super) fn list(paths: &[PathBuf]) -> String {
    list_some(paths.iter().map(|path| shown(path)))
}

pub(super) fn shown(path: &Path) -> String {
    path_on_one_line(&path.to_string_lossy())
}
