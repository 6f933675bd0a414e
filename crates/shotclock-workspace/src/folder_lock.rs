//! One start, apply or undo at a time in a repository, so that none sees another half done.

use std::fs::{File, TryLockError};
use std::path::Path;

use shotclock_store::{At, Home, Result, create_private_dir};

use crate::paths::key_of;
use crate::repository::Repository;

/// The lock lasts until this is dropped, or its process dies.
#[derive(Debug)]
pub struct FolderLock {
    _file: File,
}

impl FolderLock {
    /// `None` while another holds the lock on `root`.
    ///
    /// In a repository it is on the folder of objects, which all work trees share, so it holds across homes
    /// and leaves no file behind. The git folder and `root` themselves carry the long lock of a `direct` run.
    pub fn try_take(root: &Path, repository: Option<&Repository>, home: &Home) -> Result<Option<Self>> {
        let path = match repository {
            Some(repository) => repository.common.join("objects"),
            None => {
                let folder = home.workspaces().join(key_of(root));
                create_private_dir(&folder)?;
                folder
            }
        };
        let file = File::open(&path).at("open", &path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self { _file: file })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).at("lock", &path),
        }
    }
}
