//! The keeper: the process that starts a program, and ends everything that descends from it.
//!
//! [`handle`] is the runner's side, [`process`] and [`tree`] are the keeper's, and [`protocol`] and
//! [`deadline`] are what they share.

mod deadline;
mod handle;
mod oom;
mod process;
mod protocol;
mod tree;
mod watchdog;

pub use self::handle::{Keeper, Streams, probe};
pub use self::process::become_keeper_if_asked;
pub use self::protocol::{Program, Report, StopRequest};
