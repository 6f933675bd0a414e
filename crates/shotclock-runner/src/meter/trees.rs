//! The memory and the processes of the trees that are running.

use shotclock_core::resources::{Offender, Reading, Resource};
use shotclock_sandbox::census::Census;
use shotclock_sandbox::procs::Pid;

/// The quick count of memory is never too low, so it is made exact only if it is above `peak` or `limit`.
pub(super) fn measure(reapers: &[Pid], peak: u64, limit: Option<u64>) -> [Reading; 2] {
    let limit = limit.unwrap_or(u64::MAX);
    let mut census = Census::take(reapers);
    let processes = reading(Resource::Processes, census.processes(), census.most_common());
    if census.memory_bytes() > peak.min(limit) {
        census.apportion();
    }
    let mut bytes = census.memory_bytes();
    let mut largest = None;
    if bytes > limit {
        largest = census.largest();
        // A process that exits during a count leaves its shared pages to be counted again for the others.
        census.apportion();
        bytes = bytes.min(census.memory_bytes());
    }
    [reading(Resource::Memory, bytes, largest), processes]
}

fn reading(resource: Resource, amount: u64, largest: Option<(String, u64)>) -> Reading {
    Reading { resource, amount, largest: largest.map(|(name, amount)| Offender { name, amount }) }
}
