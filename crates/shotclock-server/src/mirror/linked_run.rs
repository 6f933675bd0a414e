//! The server's copy of a run that is going on elsewhere. It carries out the rules in
//! [`shotclock_core::remote`].

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use shotclock_core::journal::{Entry, Event};
use shotclock_core::outcome::Ending;
use shotclock_core::remote::{CancelAction, Host, RemoteStatus, SavedSession};
use shotclock_core::time::as_journaled;
use shotclock_core::views::record::Record;
use shotclock_core::views::timeline::Timeline;
use shotclock_store::{At, History, PodLaunch, RemoteRun, Replica, RunFolder, Tip, remove_tree};

use super::error::{MirrorError, Result};

/// A remote run whose journal the server holds.
pub(crate) struct LinkedRun {
    folder: RunFolder,
    replica: Replica,
    history: History,
    remote: RemoteRun,
    /// How long the run has said that it can last, and so how long it may stay silent.
    lease: Option<Duration>,
    last_heard: Instant,
}

impl LinkedRun {
    /// `None` while something else holds the journal.
    pub(super) fn open(folder: &RunFolder) -> Result<Option<Self>> {
        let Some(remote) = RemoteRun::read(folder)? else {
            return Err(MirrorError::NotLinked { run: folder.id.clone() });
        };
        let mut history = History::new(folder);
        let Some(replica) = Replica::open(folder, |entry| history.apply(entry))? else {
            return Ok(None);
        };
        Ok(Some(Self {
            folder: folder.clone(),
            replica,
            history,
            remote,
            lease: None,
            last_heard: Instant::now(),
        }))
    }

    pub fn status(&self) -> RemoteStatus {
        RemoteStatus {
            host: if self.remote.is_ours { Host::Pod } else { Host::Reporter },
            state: self.record().state,
            is_leased: self.folder.is_leased(),
            cancels: self.remote.cancels,
        }
    }

    /// The record as of the last entry.
    pub fn record(&self) -> &Record {
        self.history.fold.so_far()
    }

    /// The record with its clocks brought up to now.
    pub(super) fn current_record(&mut self) -> Record {
        self.history.fold.set_chain_head(self.replica.tip().head.to_string());
        self.history.fold.record(self.now())
    }

    pub(super) fn timeline(&self) -> Timeline {
        self.history.timeline.timeline()
    }

    /// Whether `launch` is the run's latest pod.
    pub fn has_launch(&self, launch: &PodLaunch) -> bool {
        self.remote.launch.as_ref().is_some_and(|current| current.name == launch.name)
    }

    /// Takes the run from the queue for a pod, whose token has `fingerprint` and which may last for `lease`.
    pub fn begin_launch(&mut self, launch: PodLaunch, fingerprint: String, lease: Duration) -> Result<()> {
        self.remote.fingerprint = Some(fingerprint);
        self.remote.launch = Some(launch);
        self.save_remote()?;
        self.folder.forget_result()?;
        Ok(self.folder.lease_for(lease)?)
    }

    /// Notes that the cluster has accepted the Job of the latest launch.
    pub fn confirm_launch(&mut self) -> Result<()> {
        if let Some(launch) = &mut self.remote.launch {
            launch.is_made = true;
        }
        self.save_remote()
    }

    /// Gives a run whose lease has run out `grace` more to get in touch.
    pub(super) fn extend_expired_lease(&mut self, grace: Duration) -> Result<()> {
        if self.remote.fingerprint.is_some() && !self.folder.is_leased() {
            self.folder.lease_for(grace)?;
        }
        Ok(())
    }

    pub(super) fn renew_lease(&mut self) {
        self.last_heard = Instant::now();
        if let Some(lease) = self.lease
            && self.record().has_a_runner()
        {
            _ = self.folder.lease_for(lease);
        }
    }

    /// Stores the lines that are new, and returns how far the copy now goes.
    pub fn receive(&mut self, lines: &[u8], lease: Duration) -> Result<Tip> {
        let status = self.status();
        if !status.accepts_events() {
            return Ok(self.replica.tip());
        }
        // The lease comes before the lines, or a crash could leave a live run that reads as lost.
        if !status.is_awaiting_pod() {
            self.folder.lease_for(lease)?;
        }
        self.lease = Some(lease);
        for entry in self.replica.append(lines)? {
            self.apply(&entry);
        }
        self.last_heard = Instant::now();

        let status = self.status();
        if status.is_parked_by_pod()
            && let Some(ending) = status.ending_after_park(self.saved_session()?)
        {
            self.write_ending(ending)?;
        }
        Ok(self.replica.tip())
    }

    fn saved_session(&self) -> Result<SavedSession> {
        let path = self.folder.private.saved_session();
        let exists = path.try_exists().at("read", &path)?;
        Ok(if exists { SavedSession::Present } else { SavedSession::Missing })
    }

    fn apply(&mut self, entry: &Entry) {
        self.history.apply(entry);
        match &entry.event {
            // A pod has taken the saved session up, so it is out of date from here on.
            Event::RunDequeued { .. } => _ = remove_tree(&self.folder.private.saved_session()),
            Event::Files { under: Some(under), files } => self.remove_unlisted_files(under, files),
            _ => {}
        }
    }

    /// Removes the files in the folder `under` that the run no longer has.
    fn remove_unlisted_files<T>(&self, under: &str, listed: &BTreeMap<String, T>) {
        let prefix = format!("{under}/");
        for (name, _) in self.folder.files() {
            if name.starts_with(&prefix) && !listed.contains_key(&name) {
                _ = remove_tree(&self.folder.dir.join(name));
            }
        }
    }

    pub(super) fn cancel(&mut self) -> Result<Record> {
        match self.status().on_cancel(self.last_heard.elapsed()) {
            CancelAction::Refuse => return Err(MirrorError::AtRest),
            CancelAction::End(ending) => self.write_ending(ending)?,
            CancelAction::Forward => {
                self.remote.cancels += 1;
                self.save_remote()?;
            }
        }
        Ok(self.current_record())
    }

    /// Ends a run whose pod will not, unless it has come to rest meanwhile.
    pub fn end(&mut self, ending: Ending) -> Result<()> {
        if self.status().is_live() {
            self.write_ending(ending)?;
        }
        Ok(())
    }

    fn write_ending(&mut self, ending: Ending) -> Result<()> {
        let entry = self.replica.note(self.now(), Event::RunEnded(ending))?;
        self.history.apply(&entry);
        // The run's own journal no longer follows from this copy, so its token is revoked.
        self.remote = RemoteRun { is_ours: self.remote.is_ours, ..RemoteRun::default() };
        self.save_remote()
    }

    /// Writes the result of a run that has parked or ended, and lets go of its journal.
    pub(super) fn close(mut self) -> Result<()> {
        if self.remote.cancels > 0 {
            self.remote.cancels = 0;
            self.save_remote()?;
        }
        self.folder.end_lease();
        let record = self.history.rest(&self.folder, self.replica.tip());
        Ok(self.folder.write_result(&record)?)
    }

    fn save_remote(&self) -> Result<()> {
        Ok(self.remote.save(&self.folder)?)
    }

    /// Never earlier than the last entry, since the run's own clock may be ahead of the server's.
    fn now(&self) -> Timestamp {
        as_journaled(Timestamp::now()).max(self.history.fold.last_time())
    }
}
