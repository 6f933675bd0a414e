//! The memory and the processes of the trees that are running.

use shotclock_core::resources::{Offender, Reading, Resource};
use shotclock_sandbox::census::Census;
use shotclock_sandbox::procs::Pid;

/// The quick count of memory is never too low, so it is made exact only if it is above `peak` or `limit`.
///
/// `in_cgroup` is the memory that the run's cgroup holds, if it has one.
pub(super) fn measure(
    reapers: &[Pid],
    peak: u64,
    limit: Option<u64>,
    in_cgroup: Option<u64>,
) -> [Reading; 2] {
    let limit = limit.unwrap_or(u64::MAX);
    let mut census = Census::take(reapers);
    let processes = reading(Resource::Processes, census.processes(), census.most_common());
    if census.memory_bytes() > peak.min(limit) {
        census.apportion();
    }
    let mut bytes = census.memory_bytes();
    // In a cgroup the kernel may have killed the offender by the next reading.
    let largest = if bytes > limit || in_cgroup.is_some() { census.largest() } else { None };
    if bytes > limit {
        // A process that exits during a count leaves its shared pages to be counted again for the others.
        census.apportion();
        bytes = bytes.min(census.memory_bytes());
    }
    [reading(Resource::Memory, bytes.max(in_cgroup.unwrap_or(0)), largest), processes]
}

/// The quick count alone, to name an offender that must be stopped now.
pub(super) fn glance(reapers: &[Pid]) -> [Reading; 2] {
    let census = Census::take(reapers);
    [
        reading(Resource::Memory, census.memory_bytes(), census.largest()),
        reading(Resource::Processes, census.processes(), census.most_common()),
    ]
}

fn reading(resource: Resource, amount: u64, largest: Option<(String, u64)>) -> Reading {
    Reading {
        largest: largest.map(|(name, amount)| Offender { name, amount }),
        ..Reading::new(resource, amount)
    }
}
