//! The one way in which a live run writes its journal and its log.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use shotclock_core::job::Job;
use shotclock_core::journal::{Entry, Event};
use shotclock_core::ledger::{Ledger, Session};
use shotclock_core::outcome::{Ending, Reason};
use shotclock_core::time::as_journaled;
use shotclock_core::views::record::Record;
use shotclock_core::views::timeline::Timeline;
use shotclock_store::audit::{self, Finding};
use shotclock_store::redact::{self, Redactor};
use shotclock_store::{At, Claim, Journal, RunFolder};

use crate::process::Stream;
use crate::run::as_toml;
use shotclock_store::History;

/// How long text waits for more to merge with.
const MERGE_WINDOW: Duration = Duration::from_millis(40);
/// Text as long as this is written at once, so that the pieces of a huge line are never held together.
const LONG_TEXT_BYTES: usize = 128 << 10;
/// A longer journal is read again at the end only if the file system shows that something else wrote to it.
const ALWAYS_AUDITED_BYTES: u64 = 16 << 20;

/// Sees entries once they are in the journal, and the record so far. It must not block.
pub type Observer = Box<dyn FnMut(&[Entry], &Record)>;

pub(crate) struct Scribe {
    journal: Journal,
    history: History,
    observer: Observer,
    folder: RunFolder,
    /// `None` once it is finished.
    log: Option<BufWriter<File>>,
    log_bytes: u64,
    /// Whether a flood may be read before [`Self::bytes`] has counted what came earlier.
    pub may_lag: bool,
    redactor: Arc<Redactor>,
    /// One for each of the agent's streams, since a secret on one may be interrupted by the other.
    log_streams: [redact::Stream; 2],
    /// The journal's times follow the monotonic clock from here, so that they agree with the limits.
    origin: (Timestamp, Instant),
    now: Timestamp,
    fault: Option<Ending>,
}

pub(crate) fn storage_fault(error: &shotclock_store::Error) -> Ending {
    Ending::runner_error(Reason::Storage, error.to_string())
}

impl Scribe {
    /// Makes a run's folder, whose journal begins with `events`.
    pub fn create(
        claim: Claim,
        job: &Job,
        redactor: &Arc<Redactor>,
        events: Vec<Event>,
    ) -> shotclock_store::Result<Self> {
        let folder = claim.folder.clone();
        let (mut history, now) = (History::new(&folder), as_journaled(Timestamp::now()));
        let journal = claim.create(&as_toml(job, &[], &folder)?, redactor, |journal| {
            events.into_iter().for_each(|event| journal.push(now, event));
            journal.flush(&mut |entries| entries.iter().for_each(|entry| history.apply(entry)))
        })?;
        Self::new(journal, history, folder, redactor.clone())
    }

    fn new(
        journal: Journal,
        history: History,
        folder: RunFolder,
        redactor: Arc<Redactor>,
    ) -> shotclock_store::Result<Self> {
        let log = BufWriter::new(
            File::options()
                .append(true)
                .create(true)
                .open(folder.agent_log())
                .at("create", &folder.agent_log())?,
        );
        let (now, observer) = (Timestamp::now(), Box::new(|_: &[Entry], _: &Record| {}));
        Ok(Self {
            journal,
            history,
            observer,
            folder,
            log: Some(log),
            log_bytes: 0,
            may_lag: false,
            redactor,
            log_streams: Default::default(),
            origin: (now, Instant::now()),
            now,
            fault: None,
        })
    }

    /// Takes the place of the runner of a run that has none. `None` if it has.
    pub fn take_over(folder: &RunFolder, redactor: Arc<Redactor>) -> shotclock_store::Result<Option<Self>> {
        let mut history = History::new(folder);
        let journal = Journal::take_over(folder, redactor.clone(), |entry| history.apply(entry))?;
        journal.map(|journal| Self::new(journal, history, folder.clone(), redactor)).transpose()
    }

    pub fn sessions(&mut self) -> Vec<Session> {
        self.write(true);
        self.history.ledger.sessions.clone()
    }

    pub fn past(&self) -> &Ledger {
        &self.history.ledger
    }

    /// Puts any decision on the disk. Returns whether it is safe to act on.
    pub fn commit(&mut self) -> bool {
        if self.journal.needs_sync() {
            self.write(true);
        }
        self.fault.is_none()
    }

    pub fn begin(&mut self, observer: Observer) {
        self.journal.reserve_space();
        self.observer = observer;
    }

    pub fn redact_with(&mut self, redactor: Arc<Redactor>) {
        if !Arc::ptr_eq(&self.redactor, &redactor) {
            self.journal.redact_with(redactor.clone());
            self.redactor = redactor;
        }
    }

    /// Reads the clock for the events that follow.
    pub fn tick(&mut self) -> Timestamp {
        self.now = as_journaled(self.origin.0 + self.origin.1.elapsed());
        self.now
    }

    pub fn push(&mut self, event: Event) {
        let is_long = matches!(&event, Event::Text { text, .. } if text.len() >= LONG_TEXT_BYTES);
        self.journal.push(self.now, event);
        if is_long {
            self.write(false);
        }
    }

    /// Records one event on its own.
    pub fn note(&mut self, event: Event) {
        self.tick();
        self.push(event);
        self.write(true);
    }

    /// Adds to `agent.log`: the agent's stderr, and lines that are no part of its protocol.
    pub fn log(&mut self, stream: Stream, bytes: &[u8]) {
        self.log_bytes += bytes.len() as u64;
        let redacted = self.log_streams[stream as usize].push(&self.redactor, bytes);
        let written = self
            .log
            .iter_mut()
            .try_for_each(|log| log.write_all(&redacted))
            .at("write", &self.folder.agent_log());
        self.check(written);
    }

    /// Writes what was held back as the possible start of a secret.
    pub fn finish_log(&mut self) {
        let rest = self.log_streams.each_mut().map(|stream| stream.finish(&self.redactor, &[])).concat();
        let Some(mut log) = self.log.take() else { return };
        let written = log.write_all(&rest).and_then(|()| log.flush());
        // What a full disk has refused must not land later, after the file has been hashed.
        drop(log.into_parts());
        self.check(written.at("write", &self.folder.agent_log()));
    }

    /// Writes what is due. Returns how long it is until text that was kept back is due too.
    pub fn flush(&mut self) -> Option<Duration> {
        if let Some(log) = self.log.as_mut().filter(|log| !log.buffer().is_empty()) {
            let flushed = log.flush().at("write", &self.folder.agent_log());
            self.check(flushed);
        }
        let waited = self.write(false)?.duration_until(self.tick()).unsigned_abs();
        let left = MERGE_WINDOW.checked_sub(waited).filter(|left| !left.is_zero());
        if left.is_none() {
            self.write(true);
        }
        left
    }

    fn write(&mut self, everything: bool) -> Option<Timestamp> {
        let mut show = |entries: &[Entry]| {
            entries.iter().for_each(|entry| self.history.apply(entry));
            (self.observer)(entries, self.history.fold.so_far());
        };
        let held = if everything {
            self.journal.flush(&mut show).map(|()| None)
        } else {
            self.journal.flush_finished(self.may_lag, &mut show)
        };
        let synced = self.journal.sync();
        self.check(synced);
        self.check(held).flatten()
    }

    /// Keeps the first failure to write, which ends the run.
    pub fn check<T>(&mut self, result: shotclock_store::Result<T>) -> Option<T> {
        result.inspect_err(|error| _ = self.fault.get_or_insert_with(|| storage_fault(error))).ok()
    }

    pub fn fault(&self) -> Option<&Ending> {
        self.fault.as_ref()
    }

    /// What counts against `limits.output`.
    pub fn bytes(&self) -> u64 {
        self.journal.tip().bytes + self.log_bytes
    }

    pub fn so_far(&self) -> &Record {
        self.history.fold.so_far()
    }

    /// Whether the journal, and the files that it vouches for, are as they were written.
    pub fn audit(&mut self) -> Result<(), Finding> {
        self.write(true);
        let tip = self.journal.tip();
        if (tip.bytes <= ALWAYS_AUDITED_BYTES || !self.journal.seems_untouched())
            && audit::follow_chain(&self.folder, |_| {})? != tip
        {
            return Err("events.jsonl does not end with the last line that was written".into());
        }
        self.history.manifest.check(&self.folder)
    }

    pub fn record(&mut self) -> Record {
        let now = self.tick();
        self.history.fold.set_chain_head(self.journal.tip().head.to_string());
        self.history.fold.record(now)
    }

    /// As a replay of the journal gives it.
    pub fn record_at_rest(&mut self) -> Record {
        self.history.rest(&self.folder, self.journal.tip())
    }

    pub fn timeline(&self) -> Timeline {
        self.history.charting.timeline()
    }

    /// The `seq` of the last entry that has been written.
    pub fn seq(&self) -> u64 {
        self.journal.tip().lines
    }

    /// The record as it will be if the run ends so.
    pub fn preview(&mut self, ending: &Ending) -> Record {
        let mut fold = self.history.fold.clone();
        fold.apply(&Entry { seq: 0, time: self.tick(), event: Event::RunEnded(ending.clone()) });
        fold.record(self.now)
    }

    /// `last` ends the run or parks it.
    pub fn close(&mut self, last: Event) -> Record {
        self.journal.release_space();
        self.push(self.history.manifest.complete(&self.folder));
        self.note(last);
        self.record_at_rest()
    }
}
