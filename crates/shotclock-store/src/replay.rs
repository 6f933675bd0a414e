//! A run's record from its journal, and what is done to a run that has no runner.
//!
//! [`RunFolder::read`] changes nothing. [`RunFolder::reconcile`] gives the same record, and stores it.

use std::fs::File;
use std::io;

use jiff::Timestamp;
use shotclock_core::journal::{Entry, Event};
use shotclock_core::outcome::{Ending, Reason};
use shotclock_core::time::as_journaled;
use shotclock_core::views::record::{Fold, Record, State};

use crate::error::{At, Result};
use crate::history::History;
use crate::journal::{Journal, Reader, WriteAccess};
use crate::layout::RunFolder;
use crate::redact::Redactor;

/// A journal that has been read to its end.
pub(crate) struct Replay {
    fold: Fold,
    reader: Reader,
}

impl Replay {
    pub fn of(folder: &RunFolder) -> Result<Self> {
        let mut fold = Fold::new(folder.dir.clone());
        let mut reader = Reader::open(folder)?;
        while let Some(entry) = reader.next_entry()? {
            if entry.seq == 1 && matches!(entry.event, Event::Unknown) {
                fold.start_from_unknown(reader.last_line(), entry.time);
            }
            fold.apply(&entry);
        }
        if fold.so_far().format == 0 {
            return Err(io::Error::other("it does not begin with a run's start"))
                .at("read", &folder.journal());
        }
        folder.reopen_if_superseded(&reader, &mut fold);
        if let Some(sign) = reader.later_release() {
            fold.warn(&format!(
                "this run {sign}, so it is shown only as far as this shotclock understands it"
            ));
        }
        fold.set_chain_head(reader.tip().head.to_string());
        Ok(Self { fold, reader })
    }

    pub fn state(&self) -> State {
        self.fold.so_far().state
    }

    /// The ending of a run that has no runner, if its journal says that it has one.
    fn lost_ending(&self, folder: &RunFolder) -> Option<Event> {
        if !self.fold.so_far().has_a_runner() {
            return None;
        }
        let message = if self.reader.later_release().is_some() {
            "the run has no runner, and no ending that this shotclock understands"
        } else if folder.private.lease().exists() {
            "nothing was heard from the run for longer than it can last: its machine or its link went down"
        } else {
            "the runner died without recording an ending: it was killed, or the machine went down"
        };
        Some(Event::RunEnded(Ending::runner_error(Reason::Lost, message)))
    }

    /// The record of a run that has no runner.
    fn into_final_record(mut self, folder: &RunFolder) -> Record {
        let time = self.fold.last_time();
        if let Some(event) = self.lost_ending(folder) {
            self.fold.apply(&Entry { seq: 0, time, event });
        }
        self.fold.record(time)
    }

    /// Stores the ending of a lost run, and the record.
    fn store(&mut self, folder: &RunFolder) -> Result<()> {
        let access = WriteAccess::after(folder, &self.reader)?;
        let time = self.fold.last_time();
        if let Some(event) = self.lost_ending(folder) {
            let mut journal = Journal::without_secrets(access, folder);
            self.fold.apply(&journal.append_durably(time, event)?);
            self.fold.set_chain_head(journal.tip().head.to_string());
        }
        folder.end_lease();
        folder.write_result(&self.fold.record(time))
    }
}

impl RunFolder {
    /// The record, from the journal. A run whose runner has died reads as lost. Nothing is written.
    pub fn read(&self) -> Result<Record> {
        let at_rest = self.hold_at_rest()?;
        let replay = Replay::of(self)?;
        Ok(match at_rest {
            Some(_) => replay.into_final_record(self),
            None => replay.fold.record(Timestamp::now()),
        })
    }

    /// [`Self::read`], which also ends a run whose runner has died, and writes a `result.json` that is missing.
    pub fn reconcile(&self) -> Result<Record> {
        // Of several commands that find the same lost run, one ends it.
        let turn = File::open(&self.dir).at("open", &self.dir)?;
        _ = turn.lock();
        let at_rest = self.hold_at_rest()?;
        let mut replay = Replay::of(self)?;
        if at_rest.is_none() {
            return Ok(replay.fold.record(Timestamp::now()));
        }
        // A read-only copy, a run on a full disk and a run of a later release can still be read.
        _ = replay.store(self);
        Ok(replay.into_final_record(self))
    }

    /// Takes back an ending or a park that a later release has gone on from, to a state that is unknown here.
    pub(crate) fn reopen_if_superseded(&self, reader: &Reader, fold: &mut Fold) {
        if reader.has_unknown_since_rest() && self.has_unknown_state() {
            let event = Event::RunResumed { changes: Vec::new(), has_message: false, is_fresh: false };
            fold.apply(&Entry { seq: 0, time: fold.last_time(), event });
        }
    }

    /// Keeps the run from getting a runner while the file is open. `None` if it has one.
    fn hold_at_rest(&self) -> Result<Option<File>> {
        let journal = File::open(self.journal()).at("open", &self.journal())?;
        let is_at_rest = journal.try_lock_shared().is_ok() && !self.is_leased();
        Ok(is_at_rest.then_some(journal))
    }

    /// Ends a parked or queued run. `None` if it is no longer one.
    pub fn end_pending(&self, ending: Ending) -> Result<Option<Record>> {
        let mut history = History::new(self);
        let redactor = Redactor::new(&[]).into();
        let Some(mut journal) = Journal::take_over(self, redactor, |entry| history.apply(entry))? else {
            return Ok(None);
        };
        if !history.fold.so_far().state.is_pending() {
            return Ok(None);
        }
        self.forget_result()?;
        history.apply(&journal.append_durably(as_journaled(Timestamp::now()), Event::RunEnded(ending))?);
        let record = history.rest(self, journal.tip());
        self.write_result(&record)?;
        Ok(Some(record))
    }
}
