//! Learning from inotify which runs have changed.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use shotclock_store::RunFolder;
use tokio::sync::watch;

/// Which changes a reader of the index has to see.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Freshness {
    /// Runs that have appeared, gone, come to rest or left it.
    Lifecycles,
    /// Those, and the runs whose journals have grown.
    Journals,
}

/// One watch covers the folder of all runs. A journal has its own only while someone subscribes to it.
pub(super) struct Watcher {
    pub inotify: Arc<OwnedFd>,
    /// Events were missed, so any run may have changed.
    pub needs_rescan: bool,
    runs_dir: PathBuf,
    /// `None` while there is no such folder.
    runs_watch: Option<DirWatch>,
    subscriptions: HashMap<String, Subscription>,
    run_by_descriptor: HashMap<i32, String>,
    changed_lifecycles: HashSet<String>,
    changed_journals: HashSet<String>,
}

/// The interest in one run's journal.
struct Subscription {
    /// `None` if the kernel had no watch to spare.
    descriptor: Option<i32>,
    sender: watch::Sender<()>,
}

/// A watch on a folder. It follows the inode, so it is useless once the path leads to another.
struct DirWatch {
    descriptor: i32,
    /// Held open, so that a new folder cannot be given the same inode number.
    dir: File,
}

impl DirWatch {
    fn new(inotify: &OwnedFd, path: &Path) -> io::Result<Self> {
        let dir = File::open(path.join("."))?;
        let flags = WatchFlags::CREATE
            | WatchFlags::DELETE
            | WatchFlags::MOVE
            | WatchFlags::ATTRIB
            | WatchFlags::MODIFY;
        Ok(Self { descriptor: inotify::add_watch(inotify, path, flags)?, dir })
    }

    fn is_at(&self, path: &Path) -> bool {
        let (Ok(watched), Ok(named)) = (self.dir.metadata(), path.metadata()) else {
            return false;
        };
        watched.dev() == named.dev() && watched.ino() == named.ino()
    }
}

impl Watcher {
    pub fn new(runs_dir: PathBuf) -> io::Result<Self> {
        let mut watcher = Self {
            inotify: Arc::new(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?),
            needs_rescan: true,
            runs_dir,
            runs_watch: None,
            subscriptions: HashMap::new(),
            run_by_descriptor: HashMap::new(),
            changed_lifecycles: HashSet::new(),
            changed_journals: HashSet::new(),
        };
        watcher.watch_runs_dir()?;
        Ok(watcher)
    }

    /// Makes sure that the watch is on the folder that the path leads to now, which may have been removed,
    /// moved or replaced.
    pub fn watch_runs_dir(&mut self) -> io::Result<()> {
        if let Some(outdated) = self.runs_watch.take_if(|watch| !watch.is_at(&self.runs_dir)) {
            _ = inotify::remove_watch(&self.inotify, outdated.descriptor);
            // The journals that were subscribed to went with the folder.
            self.unsubscribe_where(|_, _| true);
            self.needs_rescan = true;
        }
        if self.runs_watch.is_none() {
            self.runs_watch = Some(DirWatch::new(&self.inotify, &self.runs_dir)?);
            self.needs_rescan = true;
        }
        Ok(())
    }

    /// Takes in every event so far. Returns whether the lifecycle of any run has changed.
    pub fn read_events(&mut self) -> bool {
        let mut buffer = [MaybeUninit::uninit(); 8 << 10];
        let mut events = inotify::Reader::new(&self.inotify, &mut buffer);
        let mut has_lifecycle_changed = false;
        while let Ok(event) = events.next() {
            if event.events().contains(ReadFlags::QUEUE_OVERFLOW) {
                self.needs_rescan = true;
                has_lifecycle_changed = true;
                for subscription in self.subscriptions.values() {
                    subscription.sender.send_replace(());
                }
                continue;
            }
            // Only the events of the folder of all runs have a name.
            let id = if let Some(name) = event.file_name().and_then(|name| name.to_str().ok()) {
                has_lifecycle_changed = true;
                insert_if_new(&mut self.changed_lifecycles, name);
                name
            } else if let Some(id) = self.run_by_descriptor.get(&event.wd()) {
                insert_if_new(&mut self.changed_journals, id);
                id
            } else {
                continue;
            };
            if let Some(subscription) = self.subscriptions.get(id) {
                subscription.sender.send_replace(());
            }
        }
        has_lifecycle_changed
    }

    pub fn mark_changed(&mut self, id: &str) {
        insert_if_new(&mut self.changed_lifecycles, id);
    }

    /// The ids of the runs that have changed since they were last taken.
    pub fn take_changed(&mut self, freshness: Freshness) -> HashSet<String> {
        let mut changed = std::mem::take(&mut self.changed_lifecycles);
        if freshness == Freshness::Journals {
            changed.extend(self.changed_journals.drain());
        }
        changed
    }

    pub fn subscribe(&mut self, folder: &RunFolder) -> watch::Receiver<()> {
        if let Some(subscription) = self.subscriptions.get(&folder.id) {
            return subscription.sender.subscribe();
        }
        // The journal may have grown before its watch was there.
        self.changed_journals.insert(folder.id.clone());
        let descriptor = inotify::add_watch(&self.inotify, folder.journal(), WatchFlags::MODIFY).ok();
        if let Some(descriptor) = descriptor {
            self.run_by_descriptor.insert(descriptor, folder.id.clone());
        }
        let (sender, receiver) = watch::channel(());
        self.subscriptions.insert(folder.id.clone(), Subscription { descriptor, sender });
        receiver
    }

    /// Closes the run's receivers.
    pub fn unsubscribe(&mut self, id: &str) {
        if let Some(Subscription { descriptor: Some(descriptor), .. }) = self.subscriptions.remove(id) {
            self.run_by_descriptor.remove(&descriptor);
            _ = inotify::remove_watch(&self.inotify, descriptor);
        }
    }

    /// Drops the subscriptions that nobody needs, and wakes those whose journals could not be watched.
    pub fn maintain_subscriptions(&mut self, is_live: impl Fn(&str) -> bool) {
        self.unsubscribe_where(|id, subscription| subscription.sender.receiver_count() == 0 && !is_live(id));
        for (id, subscription) in &self.subscriptions {
            if subscription.descriptor.is_none() {
                insert_if_new(&mut self.changed_journals, id);
                subscription.sender.send_replace(());
            }
        }
    }

    fn unsubscribe_where(&mut self, matches: impl Fn(&str, &Subscription) -> bool) {
        let matching = self.subscriptions.iter().filter(|(id, subscription)| matches(id, subscription));
        let ids: Vec<_> = matching.map(|(id, _)| id.clone()).collect();
        for id in ids {
            self.unsubscribe(&id);
        }
    }
}

/// Allocates only for a new id, since a busy journal has an event for every write.
fn insert_if_new(ids: &mut HashSet<String>, id: &str) {
    if !ids.contains(id) {
        ids.insert(id.into());
    }
}
