//! The running trees that count toward a run's limits.

use shotclock_sandbox::procs::Pid;
use tokio::sync::watch;

/// Clones share one list.
#[derive(Clone, Debug, Default)]
pub(crate) struct Trees(watch::Sender<TreeList>);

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
    pub(super) fn add(self, reaper: Pid) -> ListedTree {
        self.0.send_modify(|list| {
            list.reapers.push(reaper);
            list.has_had_one = true;
        });
        ListedTree { trees: self, reaper }
    }

    /// What each tree descends from.
    pub fn reapers(&self) -> Vec<Pid> {
        self.0.borrow().reapers.clone()
    }

    pub fn has_had_one(&self) -> bool {
        self.0.borrow().has_had_one
    }

    /// Changes whenever a tree starts.
    pub fn starts(&self) -> watch::Receiver<TreeList> {
        self.0.subscribe()
    }
}

impl Drop for ListedTree {
    fn drop(&mut self) {
        self.trees.0.send_if_modified(|list| {
            list.reapers.retain(|reaper| *reaper != self.reaper);
            false
        });
    }
}
