//! A cgroup v2 for a run's programs, below the one that was delegated to the runner.
//!
//! ```text
//! the delegated cgroup
//! ├── shotclock-runners     what was in it, since a cgroup with limits below it may hold no process
//! └── shotclock-run-PID-N   one run's programs, without their keepers
//! ```
//!
//! Nothing is made outside the runner's own cgroup, so every limit on that still holds.

mod delegation;
mod leaf;

pub use self::delegation::{Delegation, NotDelegated};
pub use self::leaf::{Leaf, LeafLimits};
