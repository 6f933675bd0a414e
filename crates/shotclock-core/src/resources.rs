//! Memory, processes and disk: what a run's programs use of them, and when that is too much.

use bytesize::ByteSize;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::job::Limits;
use crate::outcome::{Ending, Outcome, Reason};
use crate::text::one_line;

/// The longest that a path can be.
const MAX_NAME_BYTES: usize = 4096;
/// How far past `limits.memory` the kernel lets a run go, slowly, so that a reading can still find the offender.
const MAX_MEMORY_MARGIN: u64 = 8 << 20;
/// The kernel counts threads as processes, and `limits.processes` does not.
const ROOM_FOR_THREADS: u64 = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource {
    Memory,
    Processes,
    Disk,
}

impl Resource {
    pub const ALL: [Self; 3] = [Self::Memory, Self::Processes, Self::Disk];

    /// The job's limit, in bytes or in processes.
    pub fn limit(self, limits: &Limits) -> Option<u64> {
        match self {
            Self::Memory => limits.memory.map(|size| size.0),
            Self::Processes => limits.processes.map(u64::from),
            Self::Disk => limits.disk.map(|size| size.0),
        }
    }

    /// What a cgroup lets the run have at most: bytes of memory, or processes and threads together.
    pub fn ceiling(self, limits: &Limits) -> Option<u64> {
        let limit = self.limit(limits)?;
        match self {
            Self::Memory => Some(limit.saturating_add(MAX_MEMORY_MARGIN.min(limit / 16))),
            Self::Processes => Some(2 * limit + ROOM_FOR_THREADS),
            Self::Disk => None,
        }
    }

    pub(crate) fn reason(self) -> Reason {
        match self {
            Self::Memory => Reason::Memory,
            Self::Processes => Reason::Processes,
            Self::Disk => Reason::Disk,
        }
    }
}

/// One measurement, over all of a run's programs.
#[derive(Clone, Debug, PartialEq)]
pub struct Reading {
    pub resource: Resource,
    pub amount: u64,
    pub largest: Option<Offender>,
    /// The kernel has held the run at its [ceiling](Resource::ceiling), whatever is left of `amount` by now.
    pub has_hit_ceiling: bool,
}

/// The process, the kind of process or the path that has the largest share of a reading.
#[derive(Clone, Debug, PartialEq)]
pub struct Offender {
    pub name: String,
    pub amount: u64,
}

impl Reading {
    pub fn new(resource: Resource, amount: u64) -> Self {
        Self { resource, amount, largest: None, has_hit_ceiling: false }
    }

    /// The ending that this calls for, if it is past its limit.
    pub fn excess(&self, limits: &Limits) -> Option<Ending> {
        let limit =
            self.resource.limit(limits).filter(|limit| self.has_hit_ceiling || self.amount > *limit)?;
        let ceiling = self.resource.ceiling(limits).filter(|_| self.has_hit_ceiling);
        let (amount, size_limit) = (ByteSize(self.amount), ByteSize(limit));
        let mut message = match (self.resource, ceiling) {
            (Resource::Memory, Some(ceiling)) => {
                format!(
                    "the kernel stopped the run at {} of memory (limits.memory: {size_limit})",
                    ByteSize(ceiling)
                )
            }
            (Resource::Memory, None) => {
                format!("the run used {amount} of memory (limits.memory: {size_limit})")
            }
            (Resource::Processes, Some(ceiling)) => {
                format!(
                    "the kernel stopped the run at {ceiling} processes and threads (limits.processes: {limit})"
                )
            }
            (Resource::Processes, None) => {
                format!("the run had {} processes (limits.processes: {limit})", self.amount)
            }
            (Resource::Disk, _) => format!("the run added {amount} to the disk (limits.disk: {size_limit})"),
        };
        if let Some(Offender { name, amount }) = &self.largest {
            let name = one_line(name, MAX_NAME_BYTES);
            message += &match self.resource {
                Resource::Memory => format!("; the largest, with {}, was {name}", ByteSize(*amount)),
                Resource::Processes => format!("; the most common, with {amount}, was {name}"),
                Resource::Disk => format!("; the largest part, with {}, is {name}", ByteSize(*amount)),
            };
        }
        Some(Ending::at_limit(Outcome::OverBudget, self.resource.reason(), message))
    }
}

/// The most of each resource that a run was seen to use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Peak {
    /// Bytes.
    pub memory: u64,
    pub processes: u64,
    /// Bytes that the run had added.
    pub disk: u64,
}

impl Peak {
    pub fn of(self, resource: Resource) -> u64 {
        match resource {
            Resource::Memory => self.memory,
            Resource::Processes => self.processes,
            Resource::Disk => self.disk,
        }
    }

    pub fn raise(&mut self, resource: Resource, amount: u64) {
        let peak = match resource {
            Resource::Memory => &mut self.memory,
            Resource::Processes => &mut self.processes,
            Resource::Disk => &mut self.disk,
        };
        *peak = amount.max(*peak);
    }

    /// Whether any resource is more than a quarter above what it is in `earlier`.
    pub fn is_well_above(self, earlier: Self) -> bool {
        Resource::ALL
            .into_iter()
            .any(|resource| self.of(resource).saturating_sub(earlier.of(resource)) > earlier.of(resource) / 4)
    }

    /// `1.2 GiB of memory`, `14 processes` and `30.0 MiB of disk`.
    pub fn describe(self) -> [String; 3] {
        let processes = match self.processes {
            1 => "1 process".into(),
            many => format!("{many} processes"),
        };
        [
            format!("{} of memory", ByteSize(self.memory)),
            processes,
            format!("{} of disk", ByteSize(self.disk)),
        ]
    }
}
