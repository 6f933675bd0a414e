//! The one way to an existing journal for anything that is to write to it.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;

use shotclock_core::journal::Entry;

use super::head::Tip;
use super::reader::Reader;
use crate::error::{At, AuditError, Error, Result};
use crate::layout::RunFolder;

/// A journal that this release understands in full, open for writing, and ending in a whole line.
#[derive(Debug)]
pub(crate) struct WriteAccess {
    pub(super) file: File,
    pub(super) tip: Tip,
}

impl WriteAccess {
    /// Locks a journal, checks its chain, and shows each entry to `visit`. `None` if something else holds it.
    pub fn lock(folder: &RunFolder, mut visit: impl FnMut(&Entry)) -> Result<Option<Self>> {
        let path = folder.journal();
        let file = open(folder)?;
        if file.try_lock().is_err() {
            return Ok(None);
        }
        // Whoever held the lock may have removed the run.
        if file.metadata().at("read", &path)?.nlink() == 0 {
            return Err(Error::NoSuchRun(folder.id.clone()));
        }
        let mut reader = Reader::open(folder)?;
        loop {
            match reader.next_chained_entry() {
                Ok(Some(entry)) => visit(&entry),
                Ok(None) => break,
                Err(AuditError::Store(error)) => return Err(error),
                Err(broken) => return Err(io::Error::other(broken)).at("trust", &path),
            }
        }
        if !folder.may_end_in(reader.tip().head)? {
            return Err(io::Error::other("it has been cut short or added to")).at("trust", &path);
        }
        Self::grant(folder, file, &reader).map(Some)
    }

    /// For a caller that keeps all other writers out by itself, and whose `reader` has had every entry.
    pub fn after(folder: &RunFolder, reader: &Reader) -> Result<Self> {
        Self::grant(folder, open(folder)?, reader)
    }

    fn grant(folder: &RunFolder, file: File, reader: &Reader) -> Result<Self> {
        if let Some(sign) = reader.later_release() {
            return Err(Error::LaterRelease { run: folder.id.clone(), sign: sign.clone() });
        }
        let path = folder.journal();
        let tip = reader.tip();
        // A crash may have left a torn line.
        if file.metadata().at("read", &path)?.len() != tip.bytes {
            file.set_len(tip.bytes).at("write", &path)?;
        }
        Ok(Self { file, tip })
    }
}

fn open(folder: &RunFolder) -> Result<File> {
    File::options().write(true).open(folder.journal()).at("open", &folder.journal())
}
