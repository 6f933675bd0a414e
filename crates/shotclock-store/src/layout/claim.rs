//! Making a run's folders.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;

use crate::redact::Redactor;
use crate::{At, Error, Journal, Result, RunFolder, create_private_dir, remove_tree};

/// An id that nobody else can take, and an empty private folder to furnish. Dropping it undoes both.
#[derive(Debug)]
pub struct Claim {
    pub folder: RunFolder,
    _lock: File,
}

impl Claim {
    pub(crate) fn new(folder: RunFolder) -> Result<Self> {
        let private = folder.private.path();
        loop {
            if folder.dir.exists() {
                return Err(Error::IdInUse(folder.id));
            }
            create_private_dir(private)?;
            let lock = File::open(private).and_then(|lock| lock.lock().map(|()| lock)).at("lock", private)?;
            // Whoever held it has either made the run or removed the folder.
            if folder.dir.exists() || lock.metadata().at("read", private)?.nlink() == 0 {
                continue;
            }
            private
                .read_dir()
                .at("list", private)?
                .flatten()
                .try_for_each(|left| remove_tree(&left.path()))?;
            return Ok(Self { folder, _lock: lock });
        }
    }

    /// Makes the run's folder. It appears whole: with its job, and with a locked journal that holds
    /// what `begin` wrote.
    pub fn create(
        self,
        job: &str,
        redactor: &Arc<Redactor>,
        begin: impl FnOnce(&mut Journal) -> Result<()>,
    ) -> Result<Journal> {
        self.create_with(&redactor.text(job), |staged, folder| {
            let mut journal = Journal::create(&staged.journal(), folder, redactor.clone())?;
            begin(&mut journal).map(|()| journal)
        })
    }

    /// The same for the copy of a run that is going on elsewhere.
    pub fn create_copy(self, job: &str, first_line: &str) -> Result<()> {
        self.create_with(job, |staged, _| crate::write_durably(&staged.journal(), first_line.as_bytes()))
    }

    fn create_with<T>(self, job: &str, fill: impl FnOnce(&RunFolder, &RunFolder) -> Result<T>) -> Result<T> {
        let folder = &self.folder;
        let staged = RunFolder {
            dir: folder.dir.with_file_name(format!(".{}", uuid::Uuid::new_v4())),
            ..folder.clone()
        };
        let stage = || {
            create_private_dir(&staged.dir)?;
            fs::write(staged.job(), job).at("write", &staged.job())?;
            let filled = fill(&staged, folder)?;
            // Some network file systems lack the flag. A folder that holds a run is not replaced without it either.
            let renamed = match renameat_with(CWD, &staged.dir, CWD, &folder.dir, RenameFlags::NOREPLACE) {
                Err(Errno::INVAL) => rustix::fs::rename(&staged.dir, &folder.dir),
                renamed => renamed,
            };
            match renamed {
                Err(Errno::EXIST | Errno::NOTEMPTY) => Err(Error::IdInUse(folder.id.clone())),
                other => other.at("create", &folder.dir).map(|()| filled),
            }
        };
        stage().inspect_err(|_| _ = remove_tree(&staged.dir))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if !self.folder.dir.exists() {
            _ = remove_tree(self.folder.private.path());
        }
    }
}
