//! Waiting for the folder's lock.

use std::path::Path;
use std::time::{Duration, Instant};

use shotclock_store::Home;

use super::error::{DeliveryError, Result};
use crate::folder_lock::FolderLock;
use crate::repository::Repository;

/// Another run holds the lock while it makes its first copy of a large workspace.
const MAX_WAIT: Duration = Duration::from_secs(60);

pub(super) fn lock_folder(root: &Path, repository: Option<&Repository>, home: &Home) -> Result<FolderLock> {
    let until = Instant::now() + MAX_WAIT;
    let lock = FolderLock::take(root, repository, home, || Instant::now() >= until)?;
    lock.ok_or_else(|| DeliveryError::Busy { lock: root.into() })
}
