//! The running trees that count toward a run's limits.

use std::sync::{Arc, Weak};

use shotclock_sandbox::cgroup::Leaf;
use shotclock_sandbox::procs::Pid;
use tokio::sync::watch;

/// Clones share one list.
#[derive(Clone, Debug)]
pub(crate) struct Trees {
    list: watch::Sender<TreeList>,
    /// Weak, since a reading that is left behind must not put off the cgroup's removal.
    cgroup: Weak<Leaf>,
}

#[derive(Debug, Default)]
pub(crate) struct TreeList {
    reapers: Vec<Pid>,
    pub has_had_one: bool,
}

/// Takes its tree off the list when it is dropped.
#[derive(Debug)]
pub(super) struct ListedTree {
    trees: Trees,
    reaper: Pid,
}

impl Trees {
    pub fn new(cgroup: Option<&Arc<Leaf>>) -> Self {
        Self { list: watch::Sender::default(), cgroup: cgroup.map(Arc::downgrade).unwrap_or_default() }
    }

    /// The cgroup that they are started in.
    pub fn cgroup(&self) -> Option<Arc<Leaf>> {
        self.cgroup.upgrade()
    }

    pub(super) fn add(self, reaper: Pid) -> ListedTree {
        self.list.send_modify(|list| {
            list.reapers.push(reaper);
            list.has_had_one = true;
        });
        ListedTree { trees: self, reaper }
    }

    /// What each tree descends from.
    pub fn reapers(&self) -> Vec<Pid> {
        self.list.borrow().reapers.clone()
    }

    pub fn has_had_one(&self) -> bool {
        self.list.borrow().has_had_one
    }

    /// Changes whenever a tree starts.
    pub fn starts(&self) -> watch::Receiver<TreeList> {
        self.list.subscribe()
    }
}

impl Drop for ListedTree {
    fn drop(&mut self) {
        self.trees.list.send_if_modified(|list| {
            list.reapers.retain(|reaper| *reaper != self.reaper);
            false
        });
    }
}
