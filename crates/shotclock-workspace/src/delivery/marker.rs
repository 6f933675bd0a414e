//! An empty file for each run whose apply or undo has begun and is not in its journal yet.

use std::fs::{self, File};
use std::path::PathBuf;

use shotclock_store::{At, Home, Result, RunFolder, create_private_dir, sync_dir};

fn folder(home: &Home) -> PathBuf {
    home.workspaces().join(".deliveries")
}

pub(super) fn set(home: &Home, run: &RunFolder) -> Result<()> {
    let folder = folder(home);
    create_private_dir(&folder)?;
    let path = folder.join(&run.id);
    File::create(&path).at("create", &path)?;
    sync_dir(&folder)
}

/// The runs that are marked. It drops the markers of runs that are gone.
pub(super) fn marked_runs(home: &Home) -> Vec<RunFolder> {
    let Ok(entries) = fs::read_dir(folder(home)) else { return Vec::new() };
    let mut runs = Vec::new();
    for entry in entries.flatten() {
        match entry.file_name().to_str().and_then(|id| home.get(id)) {
            Some(run) => runs.push(run),
            None => _ = fs::remove_file(entry.path()),
        }
    }
    runs
}

/// Whether any run is marked. It lists one folder.
pub fn may_need_recovery(home: &Home) -> bool {
    fs::read_dir(folder(home)).is_ok_and(|mut entries| entries.next().is_some())
}

/// Says that the record of `run` tells whether its change is applied. The caller holds the run's journal.
pub fn acknowledge(home: &Home, run: &RunFolder) {
    if !run.private.delivery_intent().exists() {
        // A marker that stays costs the next command one more look.
        _ = fs::remove_file(folder(home).join(&run.id));
    }
}
