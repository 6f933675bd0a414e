//! Every run, in memory. It is built from the folders at the start, and reads again only what changes.

mod changes;
mod row;

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::ops::Bound;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;
use rustix::event::{PollFd, PollFlags, poll};
use shotclock_client::control;
use shotclock_core::views::record::State;
use shotclock_store::{Home, RunFolder};
use tokio::sync::{Notify, watch};

use self::changes::Changes;
pub(crate) use self::row::{Key, Place, Row, key_in};
use crate::metrics::Endings;

pub(crate) struct Index {
    home: Home,
    changes: Mutex<Changes>,
    rows: Mutex<Rows>,
    /// Some run has appeared, gone, come to rest or left it.
    pub moved: Notify,
    pub endings: Endings,
}

#[derive(Default)]
pub(crate) struct Rows {
    by_start: BTreeMap<Key, Arc<Row>>,
    /// Apart, so that the work of every second does not grow with the runs that have ended.
    unended: BTreeMap<Key, Arc<Row>>,
    starts: HashMap<String, Timestamp>,
}

impl Rows {
    /// The newest first.
    pub fn before(&self, cursor: Option<Key>) -> impl Iterator<Item = &Arc<Row>> {
        self.by_start
            .range((Bound::Unbounded, cursor.map_or(Bound::Unbounded, Bound::Excluded)))
            .rev()
            .map(|(_, row)| row)
    }

    /// The oldest first.
    pub fn unended(&self) -> impl Iterator<Item = &Arc<Row>> {
        self.unended.values()
    }

    pub fn pending(&self) -> usize {
        self.unended().map(|row| row.pending).sum()
    }

    fn get(&self, id: &str) -> Option<&Arc<Row>> {
        self.by_start.get(&(*self.starts.get(id)?, id.into()))
    }

    fn remove(&mut self, id: &str) -> Option<Arc<Row>> {
        let key = (self.starts.remove(id)?, id.into());
        self.unended.remove(&key);
        self.by_start.remove(&key)
    }

    fn insert(&mut self, row: Arc<Row>) {
        self.starts.insert(row.record.run.clone(), row.record.started);
        if row.record.state != State::Ended {
            self.unended.insert(row.key(), row.clone());
        }
        self.by_start.insert(row.key(), row);
    }
}

impl Index {
    pub fn new(home: Home) -> io::Result<Self> {
        let (changes, (rows, moved)) = (Changes::new(&home.runs_dir())?.into(), Default::default());
        Ok(Self { home, changes, rows, moved, endings: Endings::since(Timestamp::now()) })
    }

    fn changes(&self) -> MutexGuard<'_, Changes> {
        self.changes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn catch_up(&self) -> MutexGuard<'_, Changes> {
        let mut changes = self.changes();
        if changes.catch_up() {
            self.moved.notify_one();
        }
        changes
    }

    /// Passes the kernel's news on as it comes. It never returns.
    pub fn watch(&self) {
        let inotify = self.changes().inotify.clone();
        loop {
            _ = poll(&mut [PollFd::new(&inotify, PollFlags::IN)], None);
            drop(self.catch_up());
        }
    }

    /// Changes whenever the run's journal or its state does.
    pub fn subscribe(&self, folder: &RunFolder) -> watch::Receiver<()> {
        self.changes().subscribe(folder)
    }

    /// Every row as it is now. It blocks.
    pub fn current(&self) -> MutexGuard<'_, Rows> {
        self.refresh(true)
    }

    /// The same, but it is right only about which runs are live, and so troubles no busy runner.
    pub fn roughly(&self) -> MutexGuard<'_, Rows> {
        self.refresh(false)
    }

    fn refresh(&self, is_thorough: bool) -> MutexGuard<'_, Rows> {
        let mut rows = self.rows.lock().unwrap_or_else(PoisonError::into_inner);
        let mut changes = self.catch_up();
        let mut stale = std::mem::take(&mut changes.moved);
        stale.extend(is_thorough.then(|| std::mem::take(&mut changes.written)).into_iter().flatten());
        let has_lost_track = std::mem::take(&mut changes.has_lost_track);
        drop(changes);
        if has_lost_track {
            stale.extend(
                self.home.runs().into_iter().flatten().map(|run| run.id).chain(rows.starts.keys().cloned()),
            );
        }
        for id in stale {
            let before = rows.remove(&id);
            let Some(folder) = self.home.get(&id) else {
                self.changes().forget(&id);
                continue;
            };
            match control::reconciled_record(&folder).map(|record| Row::new(&folder, record)) {
                Ok(row) => {
                    if before.is_none_or(|before| before.record.ended != row.record.ended) {
                        self.endings.count(&row.record);
                    }
                    if row.is_live {
                        self.subscribe(&folder);
                    }
                    rows.insert(row.into());
                }
                // It may be in the middle of being pruned.
                Err(error) if folder.journal().exists() => {
                    crate::log(format!("run {id} is left out: {error}"))
                }
                Err(_) => {}
            }
        }
        rows
    }

    /// Looks for what no file tells of: a runner that has died, and a parked run whose time is up.
    pub fn patrol(&self) {
        let (rows, now) = (self.roughly(), Timestamp::now());
        let is_overdue = |row: &&Arc<Row>| match row.is_live {
            true => self.home.get(&row.record.run).is_none_or(|folder| !folder.is_live()),
            false => row.record.expires.is_some_and(|expires| expires <= now),
        };
        let overdue: Vec<_> = rows.unended().filter(is_overdue).map(|row| row.record.run.clone()).collect();
        let mut changes = self.changes();
        changes.moved.extend(overdue);
        changes.tidy(|id| rows.get(id).is_some_and(|row| row.is_live));
    }
}
