//! Every run, in memory. The index is built from the folders at the start, and reads again only what changes.

mod row;
mod rows;
mod totals;
mod watcher;

use std::collections::HashSet;
use std::io;
use std::sync::{Mutex, MutexGuard};

use jiff::Timestamp;
use rustix::event::{PollFd, PollFlags, poll};
use shotclock_client::control;
use shotclock_core::views::record::{Record, State};
use shotclock_runner::offline::announce::{self, Started};
use shotclock_store::{At, Home, RunFolder};
use tokio::sync::{Notify, watch};

pub(crate) use self::row::{Location, Place, Row};
pub(crate) use self::rows::{PageError, Rows};
pub(crate) use self::totals::{Labelled, Totals};
use self::watcher::{Freshness, Watcher};
use crate::blocking::lock;

/// The rows of all runs, and what keeps them current.
pub(crate) struct Index {
    home: Home,
    /// Locked after `rows`, where both are held.
    watcher: Mutex<Watcher>,
    rows: Mutex<Rows>,
    /// Ended runs that are not announced yet, and were held by another process. Nothing reports when that lets go.
    unannounced: Mutex<HashSet<String>>,
    /// Notified when some run has appeared, gone, come to rest or left it.
    pub lifecycle_changed: Notify,
    pub totals: Totals,
}

impl Index {
    pub fn new(home: Home) -> io::Result<Self> {
        Ok(Self {
            watcher: Mutex::new(Watcher::new(home.runs_dir())?),
            home,
            rows: Mutex::default(),
            unannounced: Mutex::default(),
            lifecycle_changed: Notify::new(),
            totals: Totals::since(Timestamp::now()),
        })
    }

    /// Passes the kernel's events on as they come. It never returns.
    pub fn watch(&self) {
        let inotify = lock(&self.watcher).inotify.clone();
        loop {
            _ = poll(&mut [PollFd::new(&inotify, PollFlags::IN)], None);
            self.read_events(&mut lock(&self.watcher));
        }
    }

    /// A receiver that changes whenever the run's journal or its state does.
    pub fn subscribe(&self, folder: &RunFolder) -> watch::Receiver<()> {
        lock(&self.watcher).subscribe(folder)
    }

    /// Every row as it is now. It blocks.
    pub fn current(&self) -> MutexGuard<'_, Rows> {
        self.refresh(Freshness::Journals)
    }

    /// The same, but current only in which runs exist and are live. It asks nothing of a busy runner.
    pub fn approximate(&self) -> MutexGuard<'_, Rows> {
        self.refresh(Freshness::Lifecycles)
    }

    /// Checks that a new run can be stored and will be noticed. A missing folder of runs is made again.
    pub fn check_health(&self) -> shotclock_store::Result<()> {
        self.home.check_writable()?;
        lock(&self.watcher).watch_runs_dir().at("watch", &self.home.runs_dir())
    }

    /// Looks for the changes that inotify does not report.
    pub fn poll_unreported(&self) {
        // The folder is not made again here, since whoever removed it may be about to put another in its place.
        if let Err(error) = lock(&self.watcher).watch_runs_dir() {
            tracing::debug!("cannot watch {}: {error}", self.home.runs_dir().display());
        }
        let unannounced = std::mem::take(&mut *lock(&self.unannounced));
        for folder in unannounced.iter().filter_map(|id| self.home.get(id)) {
            self.announce(&folder);
        }
        let rows = self.approximate();
        let now = Timestamp::now();
        let outdated: Vec<_> = rows.unended().filter(|row| self.is_outdated(row, now)).collect();
        let mut watcher = lock(&self.watcher);
        for row in outdated {
            watcher.mark_changed(&row.record.run);
        }
        watcher.maintain_subscriptions(|id| rows.get(id).is_some_and(|row| row.is_live));
    }

    /// Whether a runner has died, a parked run's time is up, or an unreadable file is worth another try.
    fn is_outdated(&self, row: &Row, now: Timestamp) -> bool {
        if row.location == Location::Unknown {
            return true;
        }
        if row.is_live {
            return self.home.get(&row.record.run).is_none_or(|folder| !folder.is_live());
        }
        row.record.expires.is_some_and(|expires| expires <= now)
    }

    fn read_events(&self, watcher: &mut Watcher) {
        if watcher.read_events() {
            self.lifecycle_changed.notify_one();
        }
    }

    fn refresh(&self, freshness: Freshness) -> MutexGuard<'_, Rows> {
        let mut rows = lock(&self.rows);
        for id in self.take_changed(&rows, freshness) {
            self.reload(&mut rows, &id);
        }
        rows
    }

    /// The ids of the runs whose rows have to be read again.
    fn take_changed(&self, rows: &Rows, freshness: Freshness) -> HashSet<String> {
        let mut watcher = lock(&self.watcher);
        self.read_events(&mut watcher);
        let mut changed = watcher.take_changed(freshness);
        let needs_rescan = std::mem::take(&mut watcher.needs_rescan);
        drop(watcher);

        if needs_rescan {
            changed.extend(rows.ids().map(String::from));
            match self.home.runs() {
                Ok(folders) => changed.extend(folders.into_iter().map(|folder| folder.id)),
                Err(error) => {
                    tracing::debug!("{error}");
                    lock(&self.watcher).needs_rescan = true;
                }
            }
        }
        changed
    }

    fn reload(&self, rows: &mut Rows, id: &str) {
        let previous = rows.remove(id);
        let Some(folder) = self.home.get(id) else {
            lock(&self.watcher).unsubscribe(id);
            self.totals.forget(id);
            return;
        };
        let record = match control::reconciled_record(&folder) {
            Ok(record) => record,
            Err(error) => {
                // A run with no journal is in the middle of being pruned.
                if folder.journal().exists() {
                    tracing::warn!("run {id} is left out: {error}");
                }
                return;
            }
        };
        if record.state == State::Ended {
            self.announce(&folder);
        }
        let location = locate(&folder, &record, previous.as_deref());
        let row = Row::new(&folder, record, location);
        if previous.is_none_or(|previous| previous.record.ended != row.record.ended) {
            self.totals.count(&row.record);
        }
        if row.is_live {
            self.subscribe(&folder);
        }
        rows.insert(row);
    }

    fn announce(&self, folder: &RunFolder) {
        match announce::start(&self.home, folder) {
            Ok(Started::AsNeeded) => {}
            Ok(Started::NotWhileHeld) => _ = lock(&self.unannounced).insert(folder.id.clone()),
            Err(error) => tracing::warn!("run {}: {error}", folder.id),
        }
    }
}

/// Logs a location that cannot be read, but only when the `previous` row did not have that fault already.
fn locate(folder: &RunFolder, record: &Record, previous: Option<&Row>) -> Location {
    let error = match Location::read(folder) {
        Ok(location) => return location,
        Err(error) => error,
    };
    if previous.is_none_or(|previous| previous.location != Location::Unknown) {
        let effect = if record.state == State::Queued { " stays in the queue" } else { "" };
        tracing::error!("run {}{effect}: {error}", folder.id);
    }
    Location::Unknown
}
