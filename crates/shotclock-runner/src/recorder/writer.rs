//! The one way in which a runner writes its journal.

use std::cell::{Ref, RefCell};
use std::fs;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use shotclock_client::control::Answer;
use shotclock_core::command::{Command, CommandError};
use shotclock_core::job::Job;
use shotclock_core::journal::{Entry, Event, Refusal};
use shotclock_core::ledger::Ledger;
use shotclock_core::outcome::{Ending, Reason};
use shotclock_core::time::as_journaled;
use shotclock_core::views::record::Record;
use shotclock_core::views::timeline::Timeline;
use shotclock_store::audit::is_late_warning;
use shotclock_store::redact::Redactor;
use shotclock_store::{At, AuditError, Claim, Error, History, Journal, Result, RunFolder};

use super::agent_log::AgentLog;
use super::runner_log::RunnerLog;
use crate::process::Stream;

/// How long text waits for more to merge with.
const MERGE_WINDOW: Duration = Duration::from_millis(40);
/// Text as long as this is written at once, so that the pieces of a huge line are never held together.
const LONG_TEXT_BYTES: usize = 128 << 10;
const MAX_REFUSALS: usize = 20;

/// Sees entries once they are in the journal, and the record so far. It must not block.
pub type Observer = Box<dyn FnMut(&[Entry], &Record)>;

/// The ending of a run whose files cannot be written.
pub(crate) fn storage_fault(error: &Error) -> Ending {
    Ending::runner_error(Reason::Storage, error.to_string())
}

/// The id of the request that `event` decides.
pub(crate) fn decided_request(event: &Event) -> Option<String> {
    match event {
        Event::ApprovalResolved { id, .. } => Some(id.clone()),
        _ => None,
    }
}

/// Holds a run's journal, and with it the lock that makes this process the run's runner.
///
/// The tasks of one thread share it. Writing never fails at the call: the first failure is kept as the
/// [fault](Self::fault), which ends the run.
pub(crate) struct Recorder {
    folder: RunFolder,
    state: RefCell<State>,
}

struct State {
    journal: Journal,
    history: History,
    observer: Option<Observer>,
    agent_log: AgentLog,
    runner_log: Option<RunnerLog>,
    redactor: Arc<Redactor>,
    clock: Clock,
    /// Whether a flood may be read before [`Recorder::bytes`] has counted what came earlier.
    may_lag: bool,
    fault: Option<Error>,
    /// While it is set, events go here and not to the journal.
    diversion: Option<fn(&Event)>,
}

/// The journal's times follow the monotonic clock, so that they agree with the limits.
struct Clock {
    origin: Timestamp,
    origin_instant: Instant,
    /// The last reading, which a burst of events shares.
    now: Timestamp,
}

impl Clock {
    fn start() -> Self {
        let origin = Timestamp::now();
        Self { origin, origin_instant: Instant::now(), now: as_journaled(origin) }
    }

    fn tick(&mut self) -> Timestamp {
        self.now = as_journaled(self.origin + self.origin_instant.elapsed());
        self.now
    }
}

impl Recorder {
    /// Makes a run's folder, with `job` as its `job.toml` and a journal that begins with `events`.
    pub fn create(claim: Claim, job: &str, redactor: Arc<Redactor>, events: Vec<Event>) -> Result<Self> {
        let folder = claim.folder.clone();
        let mut history = History::new(&folder);
        let now = as_journaled(Timestamp::now());
        let journal = claim.create(job, &redactor, |journal| {
            for event in events {
                journal.push(now, event);
            }
            journal.flush(&mut |entries| apply(&mut history, entries))
        })?;
        Self::new(folder, journal, history, redactor)
    }

    /// Takes the place of the runner of a run that has none. `None` if it has one.
    pub fn take_over(folder: &RunFolder, redactor: Arc<Redactor>) -> Result<Option<Self>> {
        let mut history = History::new(folder);
        let Some(journal) = Journal::take_over(folder, redactor.clone(), |entry| history.apply(entry))?
        else {
            return Ok(None);
        };
        Self::new(folder.clone(), journal, history, redactor).map(Some)
    }

    fn new(folder: RunFolder, journal: Journal, history: History, redactor: Arc<Redactor>) -> Result<Self> {
        let state = State {
            journal,
            history,
            observer: None,
            agent_log: AgentLog::open(folder.agent_log())?,
            runner_log: None,
            redactor,
            clock: Clock::start(),
            may_lag: false,
            fault: None,
            diversion: None,
        };
        Ok(Self { folder, state: RefCell::new(state) })
    }

    /// Gets ready for a live run: sets disk space aside for its end, and starts `runner.log`.
    pub fn go_live(&self, observer: Observer) {
        let warning = {
            let mut state = self.state.borrow_mut();
            state.journal.reserve_space();
            state.observer = Some(observer);
            match RunnerLog::open(&self.folder.private.runner_log(), state.redactor.clone()) {
                Ok(log) => state.runner_log.insert(log).install(),
                Err(error) => Some(format!("the runner keeps no log: {error}")),
            }
        };
        self.warn_of(warning);
    }

    /// Shows `observer` each entry from here on. It is for a run inside another, which has the runner's log.
    pub fn observe(&self, observer: Observer) {
        self.state.borrow_mut().observer = Some(observer);
    }

    pub fn redact_with(&self, redactor: Arc<Redactor>) {
        let mut state = self.state.borrow_mut();
        if Arc::ptr_eq(&state.redactor, &redactor) {
            return;
        }
        state.journal.redact_with(redactor.clone());
        if let Some(log) = &state.runner_log {
            log.redact_with(redactor.clone());
        }
        state.redactor = redactor;
    }

    /// Reads the clock for the events that are pushed next.
    pub fn tick(&self) {
        self.state.borrow_mut().clock.tick();
    }

    /// Queues one event of many. [`Self::flush`] writes them.
    pub fn push(&self, event: Event) {
        let mut state = self.state.borrow_mut();
        if let Some(diversion) = state.diversion {
            diversion(&event);
            return;
        }
        let mut is_long = false;
        match &event {
            Event::Text { text, .. } | Event::Reasoning { text, .. } => {
                is_long = text.len() >= LONG_TEXT_BYTES
            }
            Event::Warning { message } => tracing::warn!("{message}"),
            Event::Validation(validation) => {
                if let Some(message) = &validation.message {
                    let path = self.folder.feedback(validation.iteration);
                    state.keep_fault(fs::write(&path, format!("{message}\n")).at("write", &path));
                }
            }
            _ => {}
        }
        let now = state.clock.now;
        state.journal.push(now, event);
        if is_long {
            state.write_finished();
        }
    }

    /// Writes one event on its own.
    pub fn note(&self, event: Event) {
        self.tick();
        self.push(event);
        self.write_all();
    }

    pub fn warn(&self, message: impl Into<String>) {
        self.note(Event::warning(message));
    }

    pub fn warn_of(&self, warnings: impl IntoIterator<Item = String>) {
        for warning in warnings {
            self.warn(warning);
        }
    }

    /// Notes what the sandbox has refused, unless the record has it already or has enough.
    pub fn note_refusals(&self, refusals: impl IntoIterator<Item = Refusal>) {
        for refusal in refusals {
            let is_news = {
                let known = &self.so_far().refused;
                known.len() < MAX_REFUSALS && !known.contains(&refusal)
            };
            if is_news {
                self.note(Event::Refused(refusal));
            }
        }
    }

    /// Adds to `agent.log`.
    pub fn log(&self, stream: Stream, bytes: &[u8]) {
        let state = &mut *self.state.borrow_mut();
        let written = state.agent_log.write(stream, bytes, &state.redactor);
        state.keep_fault(written);
    }

    /// Closes `agent.log`, so that it can be hashed.
    pub fn finish_log(&self) {
        let state = &mut *self.state.borrow_mut();
        let finished = state.agent_log.finish(&state.redactor);
        state.keep_fault(finished);
    }

    /// Takes back [`Self::finish_log`], for another agent.
    pub fn reopen_log(&self) {
        let state = &mut *self.state.borrow_mut();
        let reopened = state.agent_log.reopen();
        state.keep_fault(reopened);
    }

    /// Writes what is due. Returns how long it is until text that was kept back is due too.
    pub fn flush(&self) -> Option<Duration> {
        let mut state = self.state.borrow_mut();
        let flushed = state.agent_log.flush();
        state.keep_fault(flushed);

        let held_since = state.write_finished()?;
        let waited = held_since.duration_until(state.clock.tick()).unsigned_abs();
        if waited >= MERGE_WINDOW {
            state.write_all();
            return None;
        }
        Some(MERGE_WINDOW - waited)
    }

    /// Writes every event that has been pushed, so that the record and the ledger have them.
    pub fn write_all(&self) {
        self.state.borrow_mut().write_all();
    }

    /// Puts any decision on the disk. Returns whether it is safe to act on.
    pub fn commit(&self) -> bool {
        let mut state = self.state.borrow_mut();
        if state.journal.needs_sync() {
            state.write_all();
        }
        state.fault.is_none()
    }

    /// For a run that is not live, where a failure to write is the caller's error and not an ending.
    pub fn try_commit(&self) -> Result<()> {
        let mut state = self.state.borrow_mut();
        state.write_all();
        state.fault.take().map_or(Ok(()), Err)
    }

    /// Adds an event to the journal of a run that was at rest, whose `result.json` is then out of date.
    pub fn reopen_with(&self, event: Event) -> Result<()> {
        self.folder.forget_result()?;
        self.note(event);
        self.try_commit()
    }

    /// Adds `events` to the journal of a run that stays at rest, and brings `result.json` up to date.
    pub fn note_at_rest(&self, events: impl IntoIterator<Item = Event>) -> Result<()> {
        let last_warning = self.folder.read_result().and_then(|mut stored| stored.warnings.pop());
        for event in events {
            self.reopen_with(event)?;
        }
        let mut record = self.record_at_rest();
        // What `on_end` has added is in `result.json` alone.
        let late =
            last_warning.filter(|warning| is_late_warning(warning) && !record.warnings.contains(warning));
        record.warnings.extend(late);
        self.folder.write_result(&record)
    }

    /// Gives the events of `work` to `diversion`, for work on a resting run that is no part of its history.
    pub async fn diverted<T>(&self, diversion: fn(&Event), work: impl Future<Output = T>) -> T {
        self.state.borrow_mut().diversion = Some(diversion);
        let result = work.await;
        self.state.borrow_mut().diversion = None;
        result
    }

    /// Stores a command for a run that has no agent now. The agent hears of it when it starts.
    pub fn accept(&self, job: &Job, command: Command) -> Answer {
        let decided = self.ledger().decide(job, Timestamp::now(), command)?;
        let Some(event) = decided else { return Ok(None) };
        let approval = decided_request(&event);
        self.note(event);
        if self.commit() { Ok(approval) } else { Err(CommandError::NotStored) }
    }

    /// The ending that the first failure to write calls for.
    pub fn fault(&self) -> Option<Ending> {
        self.state.borrow().fault.as_ref().map(storage_fault)
    }

    /// Whether every event that the record shows is written and synced.
    pub fn is_stored(&self) -> bool {
        self.state.borrow().journal.is_stored()
    }

    /// Says whether a flood may be read before what came earlier has been written and counted.
    pub fn allow_lag(&self, may_lag: bool) {
        self.state.borrow_mut().may_lag = may_lag;
    }

    /// What counts against `limits.output`.
    pub fn bytes(&self) -> u64 {
        let state = self.state.borrow();
        state.journal.tip().bytes + state.agent_log.bytes()
    }

    /// The `seq` of the last entry that has been written.
    pub fn seq(&self) -> u64 {
        self.state.borrow().journal.tip().lines
    }

    /// The fields of the record that take no work to read. Not to be held across a write.
    pub fn so_far(&self) -> Ref<'_, Record> {
        Ref::map(self.state.borrow(), |state| state.history.fold.so_far())
    }

    /// Not to be held across a write.
    pub fn ledger(&self) -> Ref<'_, Ledger> {
        Ref::map(self.state.borrow(), |state| &state.history.ledger)
    }

    pub fn timeline(&self) -> Timeline {
        self.state.borrow().history.timeline.timeline()
    }

    /// The whole record, as of now.
    pub fn record(&self) -> Record {
        let state = &mut *self.state.borrow_mut();
        state.history.fold.set_chain_head(state.journal.tip().head.to_string());
        state.history.fold.record(state.clock.tick())
    }

    pub fn redactor(&self) -> Arc<Redactor> {
        self.state.borrow().redactor.clone()
    }

    /// The record as it will be if the run ends so.
    pub fn preview(&self, ending: &Ending) -> Record {
        let mut state = self.state.borrow_mut();
        let time = state.clock.tick();
        let mut fold = state.history.fold.clone();
        fold.apply(&Entry { seq: 0, time, event: Event::RunEnded(ending.clone()) });
        fold.record(time)
    }

    /// The record of a journal that gets no more for now, as a replay gives it.
    pub fn record_at_rest(&self) -> Record {
        let state = &mut *self.state.borrow_mut();
        state.history.rest(&self.folder, state.journal.tip())
    }

    /// Whether the journal, and the files that it vouches for, are as they were written.
    pub fn audit(&self) -> std::result::Result<(), AuditError> {
        let mut state = self.state.borrow_mut();
        state.write_all();
        state.history.audit(&self.folder, &state.journal)
    }

    /// Lists the run's remaining files with their hashes, ahead of the event that brings it to rest.
    pub fn seal(&self) {
        let files = {
            let state = self.state.borrow();
            state.journal.release_space();
            state.history.manifest.complete(&self.folder)
        };
        self.push(files);
    }
}

impl State {
    fn write_all(&mut self) {
        let Self { journal, history, observer, .. } = self;
        let written = journal.flush(&mut |entries| show(history, observer, entries));
        self.sync_after(written);
    }

    /// Leaves out text that more may join. Returns since when anything has waited.
    fn write_finished(&mut self) -> Option<Timestamp> {
        let Self { journal, history, observer, may_lag, .. } = self;
        let written = journal.flush_finished(*may_lag, &mut |entries| show(history, observer, entries));
        self.sync_after(written).flatten()
    }

    fn sync_after<T>(&mut self, written: Result<T>) -> Option<T> {
        let value = self.keep_fault(written);
        let synced = self.journal.sync();
        self.keep_fault(synced);
        value
    }

    fn keep_fault<T>(&mut self, result: Result<T>) -> Option<T> {
        match result {
            Ok(value) => Some(value),
            Err(error) => {
                if self.fault.is_none() {
                    tracing::error!("{error}");
                    self.fault = Some(error);
                }
                None
            }
        }
    }
}

fn apply(history: &mut History, entries: &[Entry]) {
    for entry in entries {
        history.apply(entry);
    }
}

fn show(history: &mut History, observer: &mut Option<Observer>, entries: &[Entry]) {
    apply(history, entries);
    if let Some(observer) = observer {
        observer(entries, history.fold.so_far());
    }
}
