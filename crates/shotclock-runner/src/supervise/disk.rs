//! What tools and tasks do to the disk without a word on the agent's stream.

use std::path::Path;

use shotclock_core::outcome::{Ending, Reason};
use shotclock_sandbox::platform;
use walkdir::WalkDir;

/// With less than this free, the disk counts as full.
const MIN_FREE_BYTES: u64 = 64 << 10;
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

/// The storage fault, if the disk that holds `dir` is full.
pub(super) fn fault_if_full(dir: &Path) -> Option<Ending> {
    if platform::free_disk_bytes(dir)? >= MIN_FREE_BYTES {
        return None;
    }
    Some(Ending::runner_error(Reason::Storage, format!("the disk that holds {} is full", dir.display())))
}
