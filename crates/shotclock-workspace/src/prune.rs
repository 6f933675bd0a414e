//! Freeing what is kept for workspaces that are no longer used.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::time::Duration;

use shotclock_store::{At, Home, Result, remove_tree};

/// Removes what is kept for each workspace that no run has used for `min_age`.
pub fn prune_workspaces(home: &Home, min_age: Duration) -> Result<()> {
    let all = home.workspaces();
    let entries = match fs::read_dir(&all) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        entries => entries.at("list", &all)?,
    };
    for entry in entries.flatten() {
        // A name with a dot is no workspace's.
        if entry.file_name().as_encoded_bytes().starts_with(b".") {
            continue;
        }
        let Ok(used) = entry.metadata().and_then(|found| found.modified()) else { continue };
        if used.elapsed().unwrap_or_default() >= min_age {
            remove_unless_locked(&entry.path())?;
        }
    }
    Ok(())
}

fn remove_unless_locked(folder: &Path) -> Result<()> {
    // For a workspace outside git, this folder carries the lock of starts and applies.
    let Ok(lock) = File::open(folder) else { return Ok(()) };
    if lock.try_lock().is_err() {
        return Ok(());
    }
    let paths: Vec<_> =
        fs::read_dir(folder).at("list", folder)?.flatten().map(|entry| entry.path()).collect();
    for path in paths {
        // No run may take a copy that is half removed.
        let leaving = folder.join(uuid::Uuid::new_v4().to_string());
        if fs::rename(&path, &leaving).is_ok() {
            remove_tree(&leaving)?;
        }
    }
    // A run may have put something there meanwhile.
    _ = fs::remove_dir(folder);
    Ok(())
}
