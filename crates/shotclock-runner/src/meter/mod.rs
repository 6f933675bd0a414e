//! Measuring the memory, the processes and the disk that a run's programs use.
//!
//! The [`Meter`] knows what to measure, and keeps the peaks. A [`Sampler`] takes readings from it on other threads.
//! Where the run has a cgroup, the kernel holds it between the readings.

mod cgroup;
mod disk;
mod sampler;
mod state;
mod tally;
mod trees;

pub(crate) use self::cgroup::create_cgroup;
pub(crate) use self::sampler::Sampler;
pub(crate) use self::state::Meter;
