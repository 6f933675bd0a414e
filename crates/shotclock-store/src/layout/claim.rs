//! Making a run's folders.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;

use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;

use super::folder::RunFolder;
use crate::error::{At, Error, Result};
use crate::files::{create_private_dir, sync_dir, sync_name};
use crate::tree_removal::remove_tree;

/// An id that nobody else can take, and a private folder to fill. Dropping it undoes both.
#[derive(Debug)]
pub struct Claim {
    pub folder: RunFolder,
    _lock: File,
}

impl Claim {
    pub(crate) fn new(folder: RunFolder) -> Result<Self> {
        let private = folder.private.path();
        loop {
            if folder.dir.exists() || private.is_symlink() {
                return Err(Error::IdInUse(folder.id));
            }
            create_private_dir(private)?;
            let lock = File::open(private).at("lock", private)?;
            lock.lock().at("lock", private)?;
            // Whoever held the lock has either made the run or removed the private folder.
            if folder.dir.exists() || lock.metadata().at("read", private)?.nlink() == 0 {
                continue;
            }
            if folder.foreign_folder().is_some() {
                return Err(Error::NotARun(private.into()));
            }
            for leftover in private.read_dir().at("list", private)?.flatten() {
                remove_tree(&leftover.path())?;
            }
            let claim = Self { folder, _lock: lock };
            let marker = claim.folder.private.marker();
            File::create(&marker).at("write", &marker)?;
            return Ok(claim);
        }
    }

    /// Makes the run's folder under another name, and renames it, so that it appears whole and outlasts a
    /// power cut. `write_journal` is given that draft, and syncs what it writes.
    pub(crate) fn publish<T>(
        self,
        job: &str,
        write_journal: impl FnOnce(&RunFolder) -> Result<T>,
    ) -> Result<T> {
        let dir = self.folder.dir.with_file_name(format!(".{}", uuid::Uuid::new_v4()));
        let draft = RunFolder { dir, ..self.folder.clone() };
        let published = self.publish_draft(&draft, job, write_journal);
        if published.is_err() {
            _ = remove_tree(&draft.dir);
        }
        published
    }

    fn publish_draft<T>(
        &self,
        draft: &RunFolder,
        job: &str,
        write_journal: impl FnOnce(&RunFolder) -> Result<T>,
    ) -> Result<T> {
        // All is written before the first sync, so that a journaling file system commits it at once.
        create_private_dir(&draft.dir)?;
        fs::write(draft.job(), job).at("write", &draft.job())?;
        let journal = write_journal(draft)?;
        File::open(draft.job()).and_then(|job| job.sync_data()).at("sync", &draft.job())?;
        sync_dir(&draft.dir)?;
        sync_name(self.folder.private.path())?;

        self.rename_into_place(draft)?;
        if let Err(error) = sync_name(&self.folder.dir) {
            // The caller hears that there is no run, so no server may find one.
            _ = fs::rename(&self.folder.dir, &draft.dir);
            return Err(error);
        }
        Ok(journal)
    }

    fn rename_into_place(&self, draft: &RunFolder) -> Result<()> {
        let dir = &self.folder.dir;
        let renamed = match renameat_with(CWD, &draft.dir, CWD, dir, RenameFlags::NOREPLACE) {
            // Some network file systems lack the flag. A plain rename replaces no folder that holds a run either.
            Err(Errno::INVAL) => rustix::fs::rename(&draft.dir, dir),
            renamed => renamed,
        };
        match renamed {
            Err(Errno::EXIST | Errno::NOTEMPTY) => Err(Error::IdInUse(self.folder.id.clone())),
            renamed => renamed.at("create", dir),
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if !self.folder.dir.exists() {
            _ = remove_tree(self.folder.private.path());
        }
    }
}
