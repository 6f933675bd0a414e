//! Why a branch was not made, or not pushed.

use std::path::PathBuf;

use crate::delivery::error::{list, shown};
use crate::git::GitError;

pub(super) type Result<T> = std::result::Result<T, BranchError>;

/// No message holds the login in a remote's URL.
#[derive(Debug, thiserror::Error)]
pub enum BranchError {
    #[error("{0}")]
    BadName(String),
    #[error("{} is not a git repository, so it can have no branch", .0.display())]
    NoRepository(PathBuf),
    #[error("{} lacks the starting commit {commit:.12}", root.display())]
    NoStart { root: PathBuf, commit: String },
    #[error("{place} has a branch {name} already, which this run did not make; choose another name")]
    Taken { place: String, name: String },
    #[error("the branch {0} is checked out; switch to another, and try again")]
    CheckedOut(String),
    #[error("the branch {0} has moved since the run made it; delete it yourself if you do not need it")]
    Moved(String),
    #[error(
        "the new part of the change does not merge with what others have added to {name}, in {}",
        list(paths)
    )]
    Diverged { name: String, paths: Vec<PathBuf> },
    #[error("{} is in a submodule or another repository, which a branch of this one cannot hold; apply the change instead", shown(.0))]
    InSubmodule(PathBuf),
    #[error("git takes no file called {}; apply the change instead", list(.0))]
    BadPaths(Vec<PathBuf>),
    #[error("{} belongs in Git LFS, which is not set up here; run `git lfs install`", shown(.0))]
    NoLfs(PathBuf),
    #[error("the repository has no remote {0:?}; add it with `git remote add`, or set deliver.push to a URL")]
    NoRemote(String),
    #[error(
        "the repository has no commit yet, and a push never publishes your own work; commit and push first"
    )]
    NoCommit,
    #[error(
        "{url} lacks the starting commit {commit:.12}, and a push never publishes your own work; push that first"
    )]
    Unpublished { url: String, commit: String },
    #[error("a push never publishes your own work, and some is uncommitted: {}; commit and push it, or stash it", list(.0))]
    Uncommitted(Vec<PathBuf>),
    #[error("the change holds a secret, in {}", shown(.0))]
    HoldsSecret(PathBuf),
    #[error(
        "{url} has no branch {base} to propose the change to; set deliver.pull_request.base to one that it has"
    )]
    NoBase { url: String, base: String },
    #[error("with {url}, {cause}")]
    Remote { url: String, cause: GitError },
    #[error(transparent)]
    Git(#[from] GitError),
    #[error(transparent)]
    Store(#[from] shotclock_store::Error),
}

impl BranchError {
    /// Whether a remote has said no, or could not be reached, so that another try may end otherwise.
    pub fn may_pass(&self) -> bool {
        matches!(self, Self::Remote { cause, .. } if cause.is_refusal())
    }
}
