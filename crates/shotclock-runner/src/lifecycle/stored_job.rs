//! The private copy of a run's job, from which a later runner takes the run up.

use std::io::{self, Write};

use shotclock_core::job::{Draft, Job, JobError};
use shotclock_store::{At, Result, RunFolder, sync_tree, text_file};
use tempfile::NamedTempFile;

/// The job as a file, without the keys that are `left_out`.
pub(crate) fn to_toml(job: &Job, left_out: &[&str], folder: &RunFolder) -> Result<String> {
    job.to_toml(left_out).map_err(io::Error::other).at("write", &folder.job())
}

/// The outer error is about the file, and the inner about what it holds.
pub(crate) fn read(folder: &RunFolder) -> Result<std::result::Result<Draft, JobError>> {
    let path = folder.private.job();
    // Escaping can make a stored job larger than the limit on one that a user writes.
    let text = text_file::read(&path, usize::MAX >> 1).at("read", &path)?;
    // Its relative paths start among the files that came with it.
    Ok(Draft::from_file(&path, text).map(|draft| draft.based_in(folder.private.sent())))
}

/// A changed job that is on the disk, and not yet in force. Dropping it leaves the old one.
///
/// A change must never hold without the event that lists it. So the job is staged, the event is written,
/// and only then is the job put in place.
pub(crate) struct StagedJob<'a> {
    file: NamedTempFile,
    folder: &'a RunFolder,
}

impl<'a> StagedJob<'a> {
    pub fn write(job: &Job, left_out: &[&str], folder: &'a RunFolder) -> Result<Self> {
        let text = to_toml(job, left_out, folder)?;
        let stage = || {
            let mut file = NamedTempFile::new_in(folder.private.path())?;
            file.write_all(text.as_bytes())?;
            file.as_file().sync_all()?;
            io::Result::Ok(file)
        };
        Ok(Self { file: stage().at("write", &folder.private.job())?, folder })
    }

    pub fn commit(self) -> Result<()> {
        let path = self.folder.private.job();
        self.file.persist(&path).at("write", &path)?;
        sync_tree(&path)
    }
}
