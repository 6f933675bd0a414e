//! Hearing from the kernel which runs have changed.

use std::collections::{HashMap, HashSet};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use shotclock_store::RunFolder;
use tokio::sync::watch;

/// One watch covers the folder of all runs. A journal has its own only while it is of interest.
pub(super) struct Changes {
    pub inotify: Arc<OwnedFd>,
    journals: HashMap<i32, String>,
    bells: HashMap<String, Bell>,
    /// Runs that have appeared, gone, come to rest or left it.
    pub moved: HashSet<String>,
    /// Runs whose journals have grown.
    pub written: HashSet<String>,
    /// Any run may have changed.
    pub has_lost_track: bool,
}

struct Bell {
    /// `None` if the kernel had no watch to spare.
    watch: Option<i32>,
    ring: watch::Sender<()>,
}

impl Changes {
    pub fn new(runs: &Path) -> io::Result<Self> {
        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        let of_a_folder = WatchFlags::CREATE
            | WatchFlags::DELETE
            | WatchFlags::MOVE
            | WatchFlags::ATTRIB
            | WatchFlags::MODIFY;
        inotify::add_watch(&inotify, runs, of_a_folder)?;
        let (journals, bells, moved, written) = Default::default();
        Ok(Self { inotify: inotify.into(), journals, bells, moved, written, has_lost_track: true })
    }

    /// Takes in all that has happened up to now. Returns whether any run has moved.
    pub fn catch_up(&mut self) -> bool {
        let (mut buffer, mut has_moved) = ([MaybeUninit::uninit(); 8 << 10], false);
        let mut events = inotify::Reader::new(&self.inotify, &mut buffer);
        while let Ok(event) = events.next() {
            let (id, set) =
                match (event.file_name().and_then(|name| name.to_str().ok()), self.journals.get(&event.wd()))
                {
                    (Some(name), _) => (name, &mut self.moved),
                    (None, Some(id)) => (id.as_str(), &mut self.written),
                    (None, None) => {
                        if event.events().contains(ReadFlags::QUEUE_OVERFLOW) {
                            (self.has_lost_track, has_moved) = (true, true);
                            self.bells.values().for_each(|bell| bell.ring.send_replace(()));
                        }
                        continue;
                    }
                };
            has_moved |= event.file_name().is_some();
            if !set.contains(id) {
                set.insert(id.into());
            }
            self.bells.get(id).into_iter().for_each(|bell| bell.ring.send_replace(()));
        }
        has_moved
    }

    pub fn subscribe(&mut self, folder: &RunFolder) -> watch::Receiver<()> {
        let bell = self.bells.entry(folder.id.clone()).or_insert_with(|| {
            // It may have grown before the watch was there.
            self.written.insert(folder.id.clone());
            let watch = inotify::add_watch(&self.inotify, folder.journal(), WatchFlags::MODIFY).ok();
            self.journals.extend(watch.map(|watch| (watch, folder.id.clone())));
            Bell { watch, ring: watch::Sender::default() }
        });
        bell.ring.subscribe()
    }

    pub fn forget(&mut self, id: &str) {
        if let Some(watch) = self.bells.remove(id).and_then(|bell| bell.watch) {
            self.journals.remove(&watch);
            _ = inotify::remove_watch(&self.inotify, watch);
        }
    }

    /// Drops the watches that nobody needs, and rings for the journals that have none.
    pub fn tidy(&mut self, is_live: impl Fn(&str) -> bool) {
        let idle = self.bells.iter().filter(|(id, bell)| bell.ring.receiver_count() == 0 && !is_live(id));
        idle.map(|(id, _)| id.clone()).collect::<Vec<_>>().iter().for_each(|id| self.forget(id));
        for (id, bell) in self.bells.iter().filter(|(_, bell)| bell.watch.is_none()) {
            self.written.insert(id.clone());
            bell.ring.send_replace(());
        }
    }
}
