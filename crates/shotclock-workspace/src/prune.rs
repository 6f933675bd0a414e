//! Freeing what is kept for workspaces that are no longer used.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use shotclock_store::{At, Home, Result, remove_tree};

/// The folder that is kept for each workspace, and when a run last used it.
pub fn kept_workspaces(home: &Home) -> Result<Vec<(PathBuf, SystemTime)>> {
    let all = home.workspaces();
    let entries = match fs::read_dir(&all) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.at("list", &all)?,
    };
    let mut kept = Vec::new();
    for entry in entries.flatten() {
        // A name with a dot is no workspace's, and nor is a link.
        if !entry.file_name().as_encoded_bytes().starts_with(b".")
            && entry.file_type().is_ok_and(|kind| kind.is_dir())
            && let Ok(used) = entry.metadata().and_then(|found| found.modified())
        {
            kept.push((entry.path(), used));
        }
    }
    Ok(kept)
}

/// Removes one of [`kept_workspaces`], unless a run has locked it. Returns whether it did.
pub fn remove_kept_workspace(folder: &Path) -> Result<bool> {
    // For a workspace outside git, this folder carries the lock of starts and applies.
    let Ok(lock) = File::open(folder) else { return Ok(false) };
    if lock.try_lock().is_err() {
        return Ok(false);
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
    Ok(true)
}
