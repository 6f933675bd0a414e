//! Having the kernel hold a run to its limits between two readings.

use std::sync::Arc;

use shotclock_core::job::Limits;
use shotclock_core::resources::Resource;
use shotclock_sandbox::cgroup::{Delegation, Leaf, LeafLimits};

/// The cgroup for a run's programs, if it has a limit that one can hold and the machine gives one.
pub(crate) fn create_cgroup(limits: &Limits) -> Option<Arc<Leaf>> {
    if limits.memory.is_none() && limits.processes.is_none() {
        return None;
    }
    let delegation = Delegation::find().inspect_err(|why| tracing::debug!("sampling only: {why}")).ok()?;
    let limits = LeafLimits {
        // An offender that is slowed down past its limit is read, and so named, before it is killed.
        memory_high: Resource::Memory.limit(limits),
        memory_max: Resource::Memory.ceiling(limits),
        tasks_max: Resource::Processes.ceiling(limits),
    };
    match Leaf::create(&delegation, limits) {
        Ok(leaf) => Some(Arc::new(leaf)),
        Err(error) => {
            tracing::debug!(
                "sampling only: cannot make a cgroup in {}: {error}",
                delegation.folder().display()
            );
            None
        }
    }
}

/// Whether the kernel has refused the run more of `resource`.
pub(super) fn has_refused(leaf: &Leaf, resource: Resource) -> bool {
    match resource {
        Resource::Memory => leaf.has_refused_memory(),
        Resource::Processes => leaf.has_refused_a_task(),
        Resource::Disk => false,
    }
}
