//! One start, apply or undo at a time in a repository, so that none sees another half done.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::Duration;

use shotclock_store::{At, Home, Result, create_private_dir};

use crate::paths::key_of;
use crate::repository::Repository;

const RETRY: Duration = Duration::from_millis(5);

/// The lock lasts until this is dropped, or its process dies.
#[derive(Debug)]
pub struct FolderLock {
    _file: File,
}

impl FolderLock {
    /// Waits while another holds the lock on `root`. `None` if `gives_up` has said so meanwhile.
    ///
    /// In a repository it is on the folder of objects, which all work trees share, so it holds across homes
    /// and leaves no file behind. The git folder and `root` themselves carry the long lock of a `direct` run.
    pub fn take(
        root: &Path,
        repository: Option<&Repository>,
        home: &Home,
        gives_up: impl Fn() -> bool,
    ) -> Result<Option<Self>> {
        let path = match repository {
            Some(repository) => repository.common.join("objects"),
            None => {
                let folder = home.workspaces().join(key_of(root));
                create_private_dir(&folder)?;
                folder
            }
        };
        let file = File::open(&path).at("open", &path)?;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Some(Self { _file: file })),
                Err(TryLockError::WouldBlock) if gives_up() => return Ok(None),
                Err(TryLockError::WouldBlock) => std::thread::sleep(RETRY),
                Err(TryLockError::Error(error)) => return Err(error).at("lock", &path),
            }
        }
    }
}
