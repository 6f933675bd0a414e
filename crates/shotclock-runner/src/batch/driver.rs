//! The loop that starts a batch's runs, and watches them come to rest.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use shotclock_client::control;
use shotclock_core::batch::{Membership, Phase, Progress, RunKey, RunLine};
use shotclock_core::usage::Usage;
use shotclock_core::views::record::Record;
use shotclock_store::{
    At, BatchFolder, BatchLock, BatchSite, Home, json_file, write_atomically, write_durably,
};

use super::entry::{self, Entry};
use super::error::{BatchError, Result};
use super::history::{History, Note};
use super::launch::{self, Exited, Order};
use super::round::Round;
use crate::offline::queue::SentFile;
use crate::offline::{self, announce};

/// How soon the end of a run is seen that is no child of this process.
const POLL_INTERVAL: Duration = Duration::from_millis(25);
/// How often each live run is asked for its record, and the progress is written.
const REFRESH_INTERVAL: Duration = Duration::from_millis(250);

/// The one process that starts a batch's runs.
pub struct Driver {
    _lock: BatchLock,
    home: Home,
    batch: BatchFolder,
    round: Round,
    /// The `shotclock` binary. The kernel adds " (deleted)" to its path once it is replaced.
    program: PathBuf,
    shared_files: Vec<SentFile>,
    /// The runs whose runners are children of this process.
    children: BTreeSet<RunKey>,
    /// A second cancel would skip a run's grace.
    cancelled: BTreeSet<RunKey>,
}

impl Driver {
    pub(super) fn new(home: Home, batch: BatchFolder, lock: BatchLock) -> Result<Self> {
        let history = History::read(&home, &batch)?;
        for key in &history.unkept {
            history.notes[key].keep(&batch)?;
        }
        let costs = history.notes.values().filter_map(|note| Some((note.key, note.usage.cost_usd?)));
        batch.raise_costs(costs.collect())?;
        let mut round = Round::load(&batch, &history)?;
        round.seen.state = Phase::Running;
        let driver = Self {
            _lock: lock,
            program: std::env::current_exe().at("find", Path::new("the shotclock binary"))?,
            shared_files: json_file::read(&round.folder.shared_files())?.unwrap_or_default(),
            children: BTreeSet::new(),
            cancelled: BTreeSet::new(),
            home,
            batch,
            round,
        };
        driver.publish()?;
        Ok(driver)
    }

    /// Goes on with a round whose driver has died. `None` if it has one.
    pub fn take_over(home: &Home, batch: &BatchFolder) -> Result<Option<Self>> {
        lock(batch)?.map(|lock| Self::new(home.clone(), batch.clone(), lock)).transpose()
    }

    pub fn batch(&self) -> &BatchFolder {
        &self.batch
    }

    pub fn progress(&self) -> Result<Progress> {
        Ok(self.round.progress(self.batch.balance()?))
    }

    /// Returns once no run is live and none will start. `observer` is given the progress a few times a second.
    pub fn run(mut self, observer: &mut dyn FnMut(&Progress)) -> Result<Progress> {
        let (exits, exited) = mpsc::channel();
        let mut next_refresh = Instant::now() + REFRESH_INTERVAL;
        loop {
            self.look_for_endings()?;
            self.pass_on_cancel()?;
            self.start_runs(&exits)?;
            if self.round.machine.is_over() && self.children.is_empty() {
                break;
            }
            if Instant::now() >= next_refresh {
                self.refresh()?;
                self.close_if_spent()?;
                observer(&self.publish()?);
                next_refresh = Instant::now() + REFRESH_INTERVAL;
            }
            if let Ok(exit) = exited.recv_timeout(POLL_INTERVAL) {
                self.on_exit(exit)?;
            }
        }
        self.round.seen.live.clear();
        self.round.seen.state = Phase::Ended;
        self.publish()
    }

    fn start_runs(&mut self, exits: &Sender<Exited>) -> Result<()> {
        while let Some(key) = self.round.machine.next(Timestamp::now()) {
            if !self.close_if_spent()? && !self.has_been_resumed(RunKey { run: key.run - 1, ..key })? {
                self.start(key, exits)?;
            }
        }
        Ok(())
    }

    /// Returns whether the budget is spent.
    fn close_if_spent(&mut self) -> Result<bool> {
        let is_spent = self.round.settings.budget_usd.is_some() && self.batch.balance()?.is_spent();
        if is_spent {
            self.round.seen.is_stopped_by_budget = true;
            self.round.machine.close();
        }
        Ok(is_spent)
    }

    /// Whether a person has taken up an item's last run, which had failed.
    fn has_been_resumed(&mut self, key: RunKey) -> Result<bool> {
        let Some(record) = self.record_of(key) else { return Ok(false) };
        let note = Note::of(key, &record);
        let is_resumed = note.has_passed() || !note.has_ended();
        if is_resumed {
            self.observe(key, &record)?;
        }
        Ok(is_resumed)
    }

    fn start(&mut self, key: RunKey, exits: &Sender<Exited>) -> Result<()> {
        let offset = self.round.offset_of(key.item);
        let Entry { item, draft, files, .. } = entry::read_at(&self.round.folder, offset)?;
        let has_budget = self.round.settings.budget_usd.is_some();
        let order =
            Order { membership: Membership { batch: self.batch.id.clone(), key, item, has_budget }, draft };
        self.round.machine.observe(key, None);

        let site = self.round.settings.site;
        if site == BatchSite::Here {
            launch::in_a_child(&self.program, &self.home, &order, exits.clone())
                .at("start", &self.program)?;
            self.children.insert(key);
            return Ok(());
        }
        let files = entry::with_shared(&files, &self.shared_files);
        match launch::in_the_queue(&self.home, order, files, site == BatchSite::Pods) {
            Ok(()) => self.round.observe(&Note { key, rest: None, usage: Usage::default() }),
            Err(error) => self.give_up_on(key, &error.to_string()),
        }
        Ok(())
    }

    fn on_exit(&mut self, Exited { key, stderr }: Exited) -> Result<()> {
        self.children.remove(&key);
        // A child of a driver that was killed may have made this run first.
        match self.record_of(key) {
            Some(record) => self.observe(key, &record)?,
            None => self.give_up_on(key, stderr.trim().trim_start_matches("error: ")),
        }
        Ok(())
    }

    fn give_up_on(&mut self, key: RunKey, why: &str) {
        self.round.machine.give_up_on(key);
        self.round.seen.add_fault(format!("{} was not started: {why}", key.id_in(&self.batch.id)));
    }

    /// Asks nothing of a runner, so it is cheap enough to do often.
    fn look_for_endings(&mut self) -> Result<()> {
        let others: Vec<_> = self.round.machine.live().filter(|key| !self.children.contains(key)).collect();
        for key in others {
            let stored = self.home.get(&key.id_in(&self.batch.id)).and_then(|folder| folder.read_result());
            if let Some(record) = stored {
                self.observe(key, &record)?;
            }
        }
        Ok(())
    }

    /// Brings the live runs' lines up to date. It also finds a runner that has died, and a parked run that has woken.
    fn refresh(&mut self) -> Result<()> {
        let watched: Vec<_> = self.round.machine.live().chain(self.round.machine.parked()).collect();
        let mut lines = Vec::new();
        for key in watched {
            let is_a_child = self.children.contains(&key);
            let Some(record) = self.record_of(key) else {
                if !is_a_child {
                    self.round.machine.give_up_on(key);
                    self.round
                        .seen
                        .add_fault(format!("{} was removed, or is damaged", key.id_in(&self.batch.id)));
                }
                continue;
            };
            // A child keeps its place until its `on_end` hook is over.
            let is_at_rest = Note::of(key, &record).rest.is_some();
            if !is_at_rest || is_a_child {
                lines.push(RunLine::of(&record, Timestamp::now()));
            }
            if !is_at_rest || !is_a_child {
                self.observe(key, &record)?;
            }
        }
        self.round.seen.live = lines;
        Ok(())
    }

    fn observe(&mut self, key: RunKey, record: &Record) -> Result<()> {
        let note = Note::of(key, record);
        let was_live = self.round.machine.live().any(|live| live == key);
        self.round.observe(&note);
        if note.has_ended() || (note.rest.is_some() && was_live) {
            self.round.seen.add_rested(RunLine::of(record, Timestamp::now()));
            if let Some(cost) = note.usage.cost_usd.filter(|cost| *cost > 0.0) {
                self.batch.raise_costs([(key, cost)].into())?;
            }
        }
        if note.has_ended() {
            note.keep(&self.batch)?;
            // This may be the first process to find that a runner has died.
            if let Some(folder) = self.home.get(&record.run) {
                _ = announce::start(&self.home, &folder);
            }
        }
        Ok(())
    }

    fn pass_on_cancel(&mut self) -> Result<()> {
        if !self.round.folder.cancel().exists() {
            return Ok(());
        }
        self.round.machine.close();
        let machine = &self.round.machine;
        let untold: Vec<_> =
            machine.live().chain(machine.parked()).filter(|key| !self.cancelled.contains(key)).collect();
        for key in untold {
            // A child that has yet to make its run is told in a later turn of the loop.
            let Some(folder) = self.home.get(&key.id_in(&self.batch.id)) else { continue };
            _ = offline::cancel(&folder);
            self.cancelled.insert(key);
            if let Some(record) = folder.read_result().filter(|_| !self.children.contains(&key)) {
                self.observe(key, &record)?;
            }
        }
        Ok(())
    }

    fn record_of(&self, key: RunKey) -> Option<Record> {
        let folder = self.home.get(&key.id_in(&self.batch.id))?;
        control::reconciled_record(&folder)
            .ok()
            .filter(|record| record.batch.as_ref() == Some(&self.batch.id))
    }

    fn publish(&self) -> Result<Progress> {
        let progress = self.progress()?;
        let path = self.round.folder.progress();
        write_atomically(&path, &serde_json::to_vec(&progress).at("write", &path)?)?;
        Ok(progress)
    }
}

/// `None` if the batch has a driver. It tries for a moment, since other commands hold the lock briefly to look.
pub(super) fn lock(batch: &BatchFolder) -> Result<Option<BatchLock>> {
    for _ in 0..20 {
        if let Some(lock) = batch.try_lock()? {
            return Ok(Some(lock));
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    Ok(None)
}

/// Has the batch's driver cancel its runs, and start no more.
pub fn ask_to_cancel(batch: &BatchFolder) -> Result<()> {
    let settings = batch.settings()?.ok_or_else(|| BatchError::NoSuchBatch(batch.id.clone()))?;
    Ok(write_durably(&batch.round(settings.round).cancel(), b"")?)
}

/// [`ask_to_cancel`], for a batch that may have no driver. It returns the one that the caller is then to run.
pub fn cancel(home: &Home, batch: &BatchFolder) -> Result<Option<Driver>> {
    ask_to_cancel(batch)?;
    Driver::take_over(home, batch)
}

/// Whether a server was running the batch when it stopped.
pub fn interrupted_on_server(batch: &BatchFolder) -> Result<bool> {
    let Some(settings) = batch.settings()? else { return Ok(false) };
    let progress: Option<Progress> = json_file::read(&batch.round(settings.round).progress()).ok().flatten();
    Ok(settings.site != BatchSite::Here && progress.is_none_or(|progress| progress.state != Phase::Ended))
}
