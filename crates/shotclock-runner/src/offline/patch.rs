//! A run's change as a patch, for the person who owns the run.

use std::io::{self, Write};
use std::time::Duration;

use shotclock_core::change::needs_a_look;
use shotclock_store::RunFolder;
use shotclock_store::redact::Redactor;
use shotclock_workspace::change::{Change, Diff, DiffError};

use super::git::{CommandGit, block_on};
use super::takeover::{stored_job, take_over};
use crate::work::salvage;

/// Git waits for whoever reads the patch, who may be a person with a pager.
const GIT: CommandGit = CommandGit { timeout: Duration::from_hours(24) };

/// Writes the run's change without redaction if that is here, and otherwise its `changes.patch`, if it has one.
pub fn write_patch(folder: &RunFolder, out: &mut dyn Write) -> io::Result<()> {
    if !folder.private.change().exists() && folder.private.copy().exists() && !folder.is_live() {
        salvage_change(folder)?;
    }
    if let Some(change) = Change::load(&folder.private.change()).map_err(io::Error::other)? {
        return block_on(write_change(&change, out)).map_err(io::Error::other)?;
    }
    match folder.open_file(RunFolder::PATCH) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        patch => io::copy(&mut patch?, out).map(drop),
    }
}

/// Writes the change of one part of the run, without redaction. The first is 1. Returns whether it is here.
pub fn write_patch_of_part(folder: &RunFolder, part: usize, out: &mut dyn Write) -> io::Result<bool> {
    let change = Change::of_part(&folder.private, part.saturating_sub(1)).map_err(io::Error::other)?;
    let Some(change) = change else { return Ok(false) };
    block_on(write_change(&change, out)).map_err(io::Error::other)?.map(|()| true)
}

fn salvage_change(folder: &RunFolder) -> io::Result<()> {
    let job = stored_job(folder).map_err(io::Error::other)?.resolve().map_err(io::Error::other)?.job;
    let held = take_over(folder, &Redactor::new(&[]).into()).map_err(io::Error::other)?;
    if held.is_some() {
        salvage(&job, &folder.private).map_err(io::Error::other)?;
    }
    Ok(())
}

/// The files that need a look come first.
async fn write_change(change: &Change, out: &mut dyn Write) -> io::Result<()> {
    let (first, rest): (Vec<_>, Vec<_>) = change.files.iter().partition(|file| needs_a_look(&file.path));
    for files in [first, rest] {
        if files.is_empty() {
            continue;
        }
        let diff = Diff::new(&GIT, change, &files).await.map_err(io::Error::other::<DiffError>)?;
        let mut written = Ok(());
        let sink = |bytes: &[u8]| {
            if written.is_ok() {
                written = out.write_all(bytes);
            }
        };
        diff.patch(sink).await.map_err(io::Error::other)?;
        written?;
    }
    Ok(())
}
