//! The server's copy of a run that is going on elsewhere.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use shotclock_core::journal::{Entry, Event};
use shotclock_core::outcome::{Ending, Reason};
use shotclock_core::time::as_journaled;
use shotclock_core::views::record::{Record, State};
use shotclock_core::views::timeline::Timeline;
use shotclock_store::History;
use shotclock_store::RemoteRun;
use shotclock_store::{Replica, RunFolder, Tip, remove_tree};

use crate::problem::{Problem, Result};

/// Longer than the server holds a poll.
const OUT_OF_TOUCH: Duration = Duration::from_secs(30);

fn cancelled() -> Ending {
    Ending::cancelled("by `shotclock cancel`")
}

pub(crate) struct Copy {
    folder: RunFolder,
    replica: Replica,
    history: History,
    pub tether: RemoteRun,
    /// How long the run has said that it can last.
    longest: Option<Duration>,
    heard: Instant,
}

impl Copy {
    /// `None` while something else holds the journal.
    pub(super) fn open(folder: &RunFolder) -> Result<Option<Self>> {
        let tether = RemoteRun::read(folder)?
            .ok_or_else(|| Problem::not_found(format!("run {} is not linked", folder.id)))?;
        let mut history = History::new(folder);
        let replica = Replica::open(folder, |entry| history.apply(entry))?;
        Ok(replica.map(|replica| Self {
            folder: folder.clone(),
            replica,
            history,
            tether,
            longest: None,
            heard: Instant::now(),
        }))
    }

    pub fn record(&self) -> &Record {
        self.history.fold.so_far()
    }

    pub(super) fn record_now(&mut self) -> Record {
        self.history.fold.set_chain_head(self.replica.tip().head.to_string());
        self.history.fold.record(self.now())
    }

    pub(super) fn timeline(&self) -> Timeline {
        self.history.charting.timeline()
    }

    pub fn awaits_its_pod(&self) -> bool {
        self.record().state == State::Queued && self.tether.is_ours && self.folder.is_leased()
    }

    pub fn is_live(&self) -> bool {
        self.record().has_a_runner() || self.awaits_its_pod()
    }

    pub fn save_tether(&self) -> Result<()> {
        Ok(self.tether.save(&self.folder)?)
    }

    pub(super) fn renew_lease(&mut self) {
        self.heard = Instant::now();
        self.longest
            .filter(|_| self.record().has_a_runner())
            .into_iter()
            .for_each(|longest| _ = self.folder.lease_for(longest));
    }

    pub fn receive(&mut self, lines: &[u8], longest: Duration) -> Result<Tip> {
        // A pod has the run only until it comes to rest. Any other machine may take it up again.
        if self.tether.is_ours && !self.is_live() {
            return Ok(self.replica.tip());
        }
        // First, or a crash could leave a live run that reads as lost.
        if !self.awaits_its_pod() {
            self.folder.lease_for(longest)?;
        }
        self.longest = Some(longest);
        for entry in self.replica.append(lines)? {
            self.take_in(&entry);
        }
        self.heard = Instant::now();
        if self.tether.is_ours && self.record().state == State::Parked {
            if self.tether.cancels > 0 {
                self.write_ending(cancelled())?;
            } else if !self.folder.private.saved_session().exists() {
                let message = "the run parked, but its pod could not hand over its session and workspace; they may be too large";
                self.write_ending(Ending::runner_error(Reason::Storage, message))?;
            }
        }
        Ok(self.replica.tip())
    }

    fn take_in(&mut self, entry: &Entry) {
        self.history.apply(entry);
        match &entry.event {
            // It is out of date from here on.
            Event::RunDequeued { .. } => _ = remove_tree(&self.folder.private.saved_session()),
            Event::Files { under: Some(under), files } => {
                let replaced = self
                    .folder
                    .files()
                    .filter(|(name, _)| name.starts_with(&format!("{under}/")) && !files.contains_key(name));
                replaced.for_each(|(name, _)| _ = remove_tree(&self.folder.dir.join(name)));
            }
            _ => {}
        }
    }

    /// It is stored, so it reaches a run whose link is down when that comes back. A second one gives up on that.
    pub(super) fn cancel(&mut self) -> Result<Record> {
        if !self.is_live() {
            return Err(Problem::conflict("the run has come to rest"));
        }
        if self.awaits_its_pod() {
            self.write_ending(cancelled())?;
        } else if self.tether.cancels > 0 && self.heard.elapsed() > OUT_OF_TOUCH {
            self.write_ending(Ending::cancelled("while its link was down, so it may still be running"))?;
        } else {
            self.tether.cancels += 1;
            self.save_tether()?;
        }
        Ok(self.record_now())
    }

    /// Ends a run whose pod will not.
    pub fn end(&mut self, ending: Ending) -> Result<()> {
        if self.is_live() { self.write_ending(ending) } else { Ok(()) }
    }

    fn write_ending(&mut self, ending: Ending) -> Result<()> {
        let entry = self.replica.note(self.now(), Event::RunEnded(ending))?;
        self.history.apply(&entry);
        self.tether = RemoteRun { is_ours: self.tether.is_ours, ..RemoteRun::default() };
        self.save_tether()
    }

    /// The run's own clock may be ahead of ours.
    fn now(&self) -> Timestamp {
        as_journaled(Timestamp::now()).max(self.history.fold.last_time())
    }

    pub(super) fn lay_to_rest(mut self) -> Result<()> {
        if std::mem::take(&mut self.tether.cancels) > 0 {
            self.save_tether()?;
        }
        self.folder.end_lease();
        Ok(self.folder.write_result(&self.history.rest(&self.folder, self.replica.tip()))?)
    }
}
