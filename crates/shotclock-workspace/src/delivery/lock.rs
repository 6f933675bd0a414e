//! Waiting for the folder's lock.

use std::path::Path;
use std::time::{Duration, Instant};

use shotclock_store::Home;

use super::error::{DeliveryError, Result};
use crate::folder_lock::FolderLock;
use crate::repository::Repository;

/// Another run holds the lock while it makes its first copy of a large workspace.
const MAX_WAIT: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_millis(5);

pub(super) fn lock_folder(root: &Path, repository: Option<&Repository>, home: &Home) -> Result<FolderLock> {
    let until = Instant::now() + MAX_WAIT;
    loop {
        if let Some(lock) = FolderLock::try_take(root, repository, home)? {
            return Ok(lock);
        }
        if Instant::now() >= until {
            return Err(DeliveryError::Busy { lock: root.into() });
        }
        std::thread::sleep(RETRY);
    }
}
