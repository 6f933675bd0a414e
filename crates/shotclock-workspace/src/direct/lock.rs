//! One direct run at a time in a workspace, and in a repository with all its work trees.
//!
//! The locks are on the folders themselves, so they hold across homes and leave no file behind.

use std::fs::{File, TryLockError};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};

use shotclock_store::{At, Result};

use crate::repository::Repository;

/// The lock lasts until this is dropped and every copy of its descriptor is closed.
#[derive(Debug)]
pub struct WorkspaceLock {
    workspace: File,
    git_folder: Option<File>,
}

impl WorkspaceLock {
    /// `None` if another run holds the lock. A file system that cannot lock is an error.
    pub fn try_take(workspace: &Path) -> Result<Option<Self>> {
        let mut git_folder = None;
        if let Some(path) = git_folder_of(workspace) {
            let Some(locked) = try_lock(&path)? else { return Ok(None) };
            git_folder = Some(locked);
        }
        Ok(try_lock(workspace)?.map(|workspace| Self { workspace, git_folder }))
    }

    /// Whether direct runs in these two workspaces exclude each other.
    pub fn is_shared(one: &Path, other: &Path) -> bool {
        one == other || git_folder_of(one).is_some_and(|folder| git_folder_of(other) == Some(folder))
    }
}

/// The descriptor that keeps out the most runs.
impl AsFd for WorkspaceLock {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.git_folder.as_ref().unwrap_or(&self.workspace).as_fd()
    }
}

/// Whether a direct run could not start in `workspace` now, because another is working.
pub fn is_locked(workspace: &Path) -> bool {
    is_held(workspace) || git_folder_of(workspace).is_some_and(|folder| is_held(&folder))
}

fn try_lock(path: &Path) -> Result<Option<File>> {
    let folder = File::open(path).at("open", path)?;
    match folder.try_lock() {
        Ok(()) => Ok(Some(folder)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error).at("lock", path),
    }
}

fn is_held(path: &Path) -> bool {
    let Ok(folder) = File::open(path) else { return false };
    matches!(folder.try_lock_shared(), Err(TryLockError::WouldBlock))
}

/// The git folder that a run in `workspace` shares with others, unless it is the workspace itself.
fn git_folder_of(workspace: &Path) -> Option<PathBuf> {
    let Repository { top, common, .. } = Repository::discover(workspace)?;
    // A repository of dotfiles is around every folder in the home, and belongs to none of them.
    let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
    let is_for_dotfiles = top != workspace && home.is_some_and(|home| home.starts_with(&top));
    (!is_for_dotfiles && common != workspace).then_some(common)
}
