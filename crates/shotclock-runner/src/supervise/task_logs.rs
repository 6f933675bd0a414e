//! What background tasks write without a word on the agent's stream.

use std::path::Path;

use walkdir::WalkDir;

const MAX_TASK_LOGS: usize = 2000;

/// The size of the background tasks' logs in `folder`.
pub(super) fn task_log_bytes(folder: &Path) -> u64 {
    let mut bytes = 0_u64;
    for entry in WalkDir::new(folder).max_depth(6).into_iter().take(MAX_TASK_LOGS).flatten() {
        if entry.path().extension().is_some_and(|extension| extension == "output")
            && let Ok(metadata) = entry.metadata()
        {
            bytes = bytes.saturating_add(metadata.len());
        }
    }
    bytes
}
