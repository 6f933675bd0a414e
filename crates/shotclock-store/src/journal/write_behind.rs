//! Keeps the disk close behind a flood, so that the sync after a decision has little to wait for.

use std::fs::File;
use std::io;
use std::num::NonZeroU64;
use std::path::Path;
use std::thread::{self, JoinHandle};

use rustix::fs::{Advice, fadvise};

const STEP_BYTES: u64 = 4 << 20;

/// Syncs a growing file on another thread.
#[derive(Debug)]
pub(super) struct WriteBehind {
    reached: u64,
    syncing: Option<JoinHandle<io::Result<()>>>,
}

impl WriteBehind {
    pub fn after(reached: u64) -> Self {
        Self { reached, syncing: None }
    }

    /// Starts a sync if the file has grown by a step, and never waits for one.
    pub fn keep_up(&mut self, path: &Path, length: u64) {
        let is_busy = self.syncing.as_ref().is_some_and(|last| !last.is_finished());
        if length - self.reached < STEP_BYTES || is_busy {
            return;
        }
        let path = path.to_owned();
        let synced_before = std::mem::replace(&mut self.reached, length);
        let sync = move || {
            // Linux reports a failure once to each open file. This opens its own, so the journal's sync hears too.
            let file = File::open(path)?;
            // Only starting the write-back would leave the bytes in the cache of a virtual machine's host.
            file.sync_data()?;
            // A flood then reuses the same memory, instead of pushing other files out of the cache.
            Ok(fadvise(file, 0, NonZeroU64::new(synced_before), Advice::DontNeed)?)
        };
        self.syncing = thread::Builder::new().name("write-behind".into()).spawn(sync).ok();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sync_starts_with_each_step_that_the_file_grows() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut behind = WriteBehind::after(100);
        let mut syncs_at = |length| {
            behind.keep_up(file.path(), length);
            behind.syncing.take().map(|sync| sync.join().unwrap().unwrap()).is_some()
        };
        let steps = [STEP_BYTES + 99, STEP_BYTES + 100, 2 * STEP_BYTES + 99, 3 * STEP_BYTES];
        assert_eq!(steps.map(&mut syncs_at), [false, true, false, true]);
    }
}
