//! The private copy of a run's job, from which a later runner takes the run up.
//!
//! A resume may change the job, and the change must hold exactly if the journal has the event that lists it.
//! So the new job is first staged, with the `seq` that this event is to have. Writing the event is what puts
//! it in force, and if the writer dies before it has moved the file into place, the next reader does that.

use std::{fs, io};

use shotclock_core::job::{Draft, Job, JobError};
use shotclock_core::journal::Event;
use shotclock_store::{At, Result, RunFolder, Tail, entries_of, sync_tree, text_file, write_durably};

use crate::recorder::Recorder;

/// Begins a staged job. The `seq` of its event follows.
const STAGED_FOR: &str = "# In force from event ";

/// The job as a file, without the keys that are `left_out`.
pub(crate) fn to_toml(job: &Job, left_out: &[&str], folder: &RunFolder) -> Result<String> {
    job.to_toml(left_out).map_err(io::Error::other).at("write", &folder.job())
}

/// The job that is in force. The outer error is about the file, and the inner about what it holds.
pub(crate) fn read(folder: &RunFolder) -> Result<std::result::Result<Draft, JobError>> {
    if staged_job_is_in_force(folder)? {
        put_in_place(folder)?;
    }
    let path = folder.private.job();
    // Escaping can make a stored job larger than the limit on one that a user writes.
    let text = text_file::read(&path, usize::MAX >> 1).at("read", &path)?;
    // Its relative paths start among the files that came with it.
    Ok(Draft::from_file(&path, text).map(|draft| draft.based_in(folder.private.sent())))
}

/// A changed job that is on the disk, and waits for its event.
pub(crate) struct StagedJob<'a>(&'a RunFolder);

impl<'a> StagedJob<'a> {
    /// Stages `job` for the next event that `recorder` writes.
    pub fn write(job: &Job, left_out: &[&str], folder: &'a RunFolder, recorder: &Recorder) -> Result<Self> {
        let text = format!("{STAGED_FOR}{}\n{}", recorder.seq() + 1, to_toml(job, left_out, folder)?);
        write_durably(&folder.private.staged_job(), text.as_bytes())?;
        Ok(Self(folder))
    }

    /// To be called once the event is written. A failure changes nothing, since [`read`] tries again.
    pub fn commit(self) {
        _ = put_in_place(self.0);
    }
}

fn staged_job_is_in_force(folder: &RunFolder) -> Result<bool> {
    let path = folder.private.staged_job();
    let text = match fs::read_to_string(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
        read => read.at("read", &path)?,
    };
    let first_line = text.lines().next().unwrap_or_default();
    let seq = first_line.strip_prefix(STAGED_FOR).and_then(|seq| seq.parse::<u64>().ok());
    let seq = seq.ok_or(io::ErrorKind::InvalidData).at("read", &path)?;

    let line = Tail::after(folder, seq.saturating_sub(1))?.read(0)?;
    let Some(entry) = entries_of(&line).next().transpose()? else { return Ok(false) };
    Ok(entry.event.takes_up() || matches!(entry.event, Event::RunQueued { .. }))
}

fn put_in_place(folder: &RunFolder) -> Result<()> {
    let job = folder.private.job();
    match fs::rename(folder.private.staged_job(), &job) {
        // Another process has done it.
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        renamed => renamed.at("write", &job).and_then(|()| sync_tree(&job)),
    }
}
