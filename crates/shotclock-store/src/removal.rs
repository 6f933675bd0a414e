//! Deleting a run that nothing more will happen to.

use std::fs::File;
use std::io;
use std::time::Duration;

use shotclock_core::journal::FORMAT;
use shotclock_core::views::record::State;

use crate::error::{At, Error, LaterRelease, Result};
use crate::journal::Reader;
use crate::layout::RunFolder;
use crate::replay::Replay;

/// Readers hold a journal's lock for a moment, so one who needs it alone tries several times.
const LOCK_ATTEMPTS: u32 = 100;
const LOCK_RETRY: Duration = Duration::from_millis(5);

impl RunFolder {
    /// Deletes the run if it has ended and has no runner. Returns whether it did. A run with a damaged journal
    /// and no record counts as ended, and one of a later release or with a half-done apply is an error.
    ///
    /// It holds the journal's lock from the look to the removal, so a `resume` comes wholly before or after.
    pub fn remove_if_ended(&self) -> Result<bool> {
        let journal = match File::options().write(true).open(self.journal()) {
            // Nothing can resume a run without its journal.
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            opened => Some(opened.at("open", &self.journal())?),
        };
        if let Some(journal) = &journal
            && !self.lock_alone(journal)
        {
            return Ok(false);
        }
        if !self.dir.exists() || self.is_leased() || !self.has_ended()? {
            return Ok(false);
        }
        if self.private.delivery_intent().exists() {
            return Err(Error::HalfApplied(self.id.clone()));
        }
        self.remove()?;
        Ok(true)
    }

    /// Deletes the run if damage to its journal hides its record, and nothing has written to that for
    /// `min_age`. Returns whether it did.
    pub fn remove_if_damaged(&self, min_age: Duration) -> Result<bool> {
        let Ok(written) = self.journal().metadata().and_then(|journal| journal.modified()) else {
            return Ok(false);
        };
        let age = written.elapsed().unwrap_or_default();
        if age < min_age || self.is_live() || self.read_result().is_some() {
            return Ok(false);
        }
        // A journal that cannot be opened is not known to be damaged, and listing the run reports it.
        let is_damaged = Reader::open(self).and_then(|mut reader| reader.scan_for_damage()).unwrap_or(false);
        Ok(is_damaged && self.remove_if_ended()?)
    }

    fn lock_alone(&self, journal: &File) -> bool {
        for _ in 0..LOCK_ATTEMPTS {
            if journal.try_lock().is_ok() {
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
        if let Some(record) = &stored {
            if record.format > FORMAT {
                return Err(later_release(LaterRelease::Format(record.format)));
            }
            if !self.journal().exists() {
                return Ok(record.state == State::Ended);
            }
        }
        let mut reader = Reader::open(self)?;
        let is_damaged = reader.scan_for_damage()?;
        if let Some(sign) = reader.later_release() {
            return Err(later_release(sign.clone()));
        }
        if let Some(record) = stored {
            return Ok(record.state == State::Ended);
        }
        if is_damaged {
            return Ok(true);
        }
        let state = Replay::of(self)?.state();
        // The lock shows that a run which should have a runner has lost it.
        Ok(state == State::Ended || state.has_a_runner())
    }
}
