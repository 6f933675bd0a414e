//! Telling that a later release has written to a journal.

use shotclock_core::journal::{Entry, Event, FORMAT};

use crate::error::LaterRelease;

/// What shows that `line`, which was parsed as `entry`, is of a later release.
pub(super) fn later_release(entry: &Entry, line: &[u8]) -> Option<LaterRelease> {
    if let Event::RunStarted(start) = &entry.event {
        if start.format > FORMAT {
            return Some(LaterRelease::Format(start.format));
        }
        if numbers_of(&start.version) > numbers_of(env!("CARGO_PKG_VERSION")) {
            return Some(LaterRelease::Version(start.version.clone()));
        }
    }
    // A later release may also have taken up a run that an earlier one began.
    if entry.is_all_of(line) { None } else { Some(LaterRelease::Line(entry.seq)) }
}

/// `[1, 2, 3]` for `1.2.3-rc.1`.
fn numbers_of(version: &str) -> Vec<u64> {
    version.split(['.', '-', '+']).take(3).map_while(|number| number.parse().ok()).collect()
}
