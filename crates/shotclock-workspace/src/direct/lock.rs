//! One run at a time in a workspace.
//!
//! The lock is on the folder itself, so it holds across homes and leaves no file behind.

use std::fs::{File, TryLockError};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;

use shotclock_store::{At, Result};

/// The lock lasts until every copy of its descriptor is closed.
#[derive(Debug)]
pub struct WorkspaceLock(File);

impl WorkspaceLock {
    /// `None` if another run holds the lock. A file system that cannot lock is an error.
    pub fn try_take(workspace: &Path) -> Result<Option<Self>> {
        let folder = File::open(workspace).at("open", workspace)?;
        match folder.try_lock() {
            Ok(()) => Ok(Some(Self(folder))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).at("lock the workspace", workspace),
        }
    }
}

impl AsFd for WorkspaceLock {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Whether a run is working in `workspace` now.
pub fn is_locked(workspace: &Path) -> bool {
    let Ok(folder) = File::open(workspace) else { return false };
    matches!(folder.try_lock_shared(), Err(TryLockError::WouldBlock))
}
