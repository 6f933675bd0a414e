//! Telling a full disk from the failures that it causes.

use std::path::Path;

use shotclock_core::outcome::{Ending, Reason};
use shotclock_sandbox::platform;

/// With less than this free, the disk counts as full.
const MIN_FREE_BYTES: u64 = 64 << 10;

/// The storage fault, if the disk that holds `dir` is full.
pub(crate) fn fault_if_full(dir: &Path) -> Option<Ending> {
    if platform::free_disk_bytes(dir)? >= MIN_FREE_BYTES {
        return None;
    }
    Some(Ending::runner_error(Reason::Storage, format!("the disk that holds {} is full", dir.display())))
}
