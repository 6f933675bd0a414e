//! Deleting a run that nothing more will happen to.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use shotclock_core::journal::FORMAT;
use shotclock_core::views::record::{Record, State};

use crate::dependents::Dependents;
use crate::error::{At, Error, LaterRelease, Result};
use crate::journal::Reader;
use crate::layout::{Home, RunFolder};
use crate::replay::Replay;
use crate::tree_removal::remove_tree;

/// Readers hold a journal's lock for a moment, so one who needs it alone tries several times.
const LOCK_ATTEMPTS: u32 = 100;
const LOCK_RETRY: Duration = Duration::from_millis(5);

/// A run that may be deleted. This holds its lock, so a `resume` comes wholly before or after.
#[derive(Debug)]
pub struct Removable<'a> {
    run: &'a RunFolder,
    _lock: Option<File>,
}

impl Removable<'_> {
    pub fn remove(self) -> Result<()> {
        self.run.remove()
    }

    /// Deletes the private folder, but for the few bytes that `verify` and a server go by.
    pub fn remove_private(self) -> Result<()> {
        let private = &self.run.private;
        if !self.run.dir.exists() || private.path().is_symlink() {
            return remove_tree(private.path());
        }
        // Nothing takes up a run without its job, so none is resumed or applied from what a failure leaves.
        remove_tree(&private.staged_job())?;
        remove_tree(&private.job())?;
        for path in private.removable_entries() {
            remove_tree(&path)?;
        }
        Ok(())
    }

    /// Deletes the clone of a `[checkout]` run, and keeps its change.
    pub fn remove_clone(self) -> Result<()> {
        self.run.own_clone().map_or(Ok(()), |clone| remove_tree(&clone))
    }
}

impl Home {
    /// Deletes `run` if [`RunFolder::lock_for_removal`] allows it. Returns whether it did.
    pub fn remove_if_ended(&self, run: &RunFolder) -> Result<bool> {
        let Some(removable) = run.lock_for_removal(&mut Dependents::of(self))? else { return Ok(false) };
        removable.remove()?;
        Ok(true)
    }
}

impl RunFolder {
    /// `None` unless the run has ended and has no runner. One whose journal is damaged or missing counts as ended,
    /// since nothing can take it up. It is an error if the run is a later release's, has a half-done apply, or
    /// holds something that one of `dependents` uses, and if its folders may be no run's at all.
    pub fn lock_for_removal(&self, dependents: &mut Dependents<'_>) -> Result<Option<Removable<'_>>> {
        if let Some(folder) = self.foreign_folder() {
            return Err(Error::NotARun(folder.into()));
        }
        let is_orphan = !self.dir.exists();
        let lock = if is_orphan {
            // Whoever is making a run holds this lock until the run has its folder.
            File::open(self.private.path()).ok()
        } else if self.has_journal()? {
            Some(File::options().write(true).open(self.journal()).at("open", &self.journal())?)
        } else {
            None
        };
        if let Some(lock) = &lock
            && !self.lock_alone(lock)
        {
            return Ok(None);
        }
        // The run may have been made, or removed by another command, before the lock was had.
        let is_as_found = if is_orphan { lock.is_some() && !self.dir.exists() } else { self.dir.exists() };
        if !is_as_found || self.is_leased() || !self.has_ended()? {
            return Ok(None);
        }
        if self.private.delivery_intent().exists() {
            return Err(Error::HalfApplied(self.id.clone()));
        }
        dependents.check_unused(&self.id)?;
        Ok(Some(Removable { run: self, _lock: lock }))
    }

    /// The workspace that is in the private folder, unless a link leads there.
    pub fn own_clone(&self) -> Option<PathBuf> {
        let clone = self.private.workspace();
        (clone.exists() && !self.private.path().is_symlink()).then_some(clone)
    }

    /// The record of a run that has no runner, from its journal if `result.json` is missing. Nothing is written.
    pub fn record_at_rest(&self) -> Option<Record> {
        self.read_result().or_else(|| self.read().ok())
    }

    /// Stands in for the end of a run that has no record.
    pub fn last_written(&self) -> Option<SystemTime> {
        let paths = [self.journal(), self.dir.clone(), self.private.path().into()];
        paths.iter().find_map(|path| path.symlink_metadata().ok()?.modified().ok())
    }

    fn has_journal(&self) -> Result<bool> {
        match fs::metadata(self.journal()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            found => Ok(found.at("read", &self.journal())?.is_file()),
        }
    }

    fn lock_alone(&self, file: &File) -> bool {
        for _ in 0..LOCK_ATTEMPTS {
            if file.try_lock().is_ok() {
                return true;
            }
            if self.is_live() {
                break;
            }
            std::thread::sleep(LOCK_RETRY);
        }
        false
    }

    /// For one who holds the journal's lock.
    fn has_ended(&self) -> Result<bool> {
        let later_release = |sign| Error::LaterRelease { run: self.id.clone(), sign };
        let stored = self.read_result();
        if let Some(record) = &stored
            && record.format > FORMAT
        {
            return Err(later_release(LaterRelease::Format(record.format)));
        }
        if !self.has_journal()? {
            return Ok(true);
        }
        let mut reader = Reader::open(self)?;
        let is_damaged = reader.scan_for_damage()?;
        if let Some(sign) = reader.later_release() {
            return Err(later_release(sign.clone()));
        }
        if is_damaged {
            return Ok(true);
        }
        if let Some(record) = stored {
            return Ok(record.state == State::Ended);
        }
        let state = Replay::of(self)?.state();
        // The lock shows that a run which should have a runner has lost it.
        Ok(state == State::Ended || state.has_a_runner())
    }
}
