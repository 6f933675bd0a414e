//! Freeing an agent's home of all but its session.
//!
//! In mode `files` that home is `~` too, so it holds whatever `setup` and the agent's tools have installed.

use std::path::Path;

use shotclock_agents::SESSION_FOLDERS;
use shotclock_store::{At, Result, remove_tree};

/// No program of the run's may be running.
pub(crate) fn keep_only_sessions(home: &Path) -> Result<()> {
    free_below(home, Path::new(""))
}

fn free_below(home: &Path, folder: &Path) -> Result<()> {
    let full = home.join(folder);
    for entry in full.read_dir().at("list", &full)? {
        let entry = entry.at("list", &full)?;
        let path = folder.join(entry.file_name());
        let is_a_folder = entry.file_type().at("read", &entry.path())?.is_dir();
        if !is_a_folder || SESSION_FOLDERS.iter().any(|kept| path == Path::new(kept)) {
            continue;
        }
        if SESSION_FOLDERS.iter().any(|kept| Path::new(kept).starts_with(&path)) {
            free_below(home, &path)?;
        } else {
            remove_tree(&entry.path())?;
        }
    }
    Ok(())
}
