//! The copy that is kept for each workspace, so that its next run need only bring that up to date.
//!
//! A run takes the spare by renaming it, and puts it back once it has succeeded. A run that finds none shares the
//! start of the run that has it.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use shotclock_store::{Home, create_private_dir, remove_tree};

use crate::paths::key_of;

/// A smaller tree is copied in a few milliseconds, and is not worth the disk.
pub(super) const MIN_ENTRIES: u64 = 200;
/// Only this many workspaces, those that were used last, have a spare.
const MAX_SPARES: usize = 8;
const SPARE: &str = "spare";

/// The place of one workspace's spare. A spare only saves time, so nothing here can fail a run.
#[derive(Debug)]
pub(super) struct Shelf(PathBuf);

impl Shelf {
    /// `None` for a folder that belongs to one run, such as a checkout.
    pub fn of(root: &Path, home: &Home) -> Option<Self> {
        let is_a_runs_own = home.folders().iter().any(|runs| root.starts_with(runs));
        (!is_a_runs_own).then(|| Self(home.workspaces().join(key_of(root))))
    }

    /// Moves the spare to `copy`. Returns whether there was one.
    pub fn take(&self, copy: &Path) -> bool {
        fs::rename(self.0.join(SPARE), copy).is_ok()
    }

    /// A link to the copy that was made last, which a run may still have.
    pub fn latest(&self) -> PathBuf {
        self.0.join("latest")
    }

    pub fn set_latest(&self, copy: &Path) {
        _ = create_private_dir(&self.0);
        _ = fs::remove_file(self.latest());
        _ = symlink(copy, self.latest());
    }

    pub fn has_room(&self) -> bool {
        !self.0.join(SPARE).exists()
    }

    /// Moves `copy` here, unless another run has been quicker.
    pub fn put_back(&self, copy: &Path) {
        _ = create_private_dir(&self.0);
        if fs::rename(copy, self.0.join(SPARE)).is_ok() {
            self.remove_oldest();
        }
    }

    fn remove_oldest(&self) {
        let Some(Ok(shelves)) = self.0.parent().map(Path::read_dir) else { return };
        let mut spares: Vec<(SystemTime, PathBuf)> = Vec::new();
        for shelf in shelves.flatten() {
            let spare = shelf.path().join(SPARE);
            if spare.exists()
                && let Ok(used) = File::open(shelf.path()).and_then(|shelf| shelf.metadata()?.modified())
            {
                spares.push((used, spare));
            }
        }
        spares.sort();
        for (_, spare) in spares.iter().rev().skip(MAX_SPARES) {
            // No run may take a spare that is half removed.
            let leaving = spare.with_extension("old");
            _ = remove_tree(&leaving);
            if fs::rename(spare, &leaving).is_ok() {
                _ = remove_tree(&leaving);
            }
        }
    }
}
