//! The driver: it carries out what the state machine decides, and decides nothing itself.
//!
//! A [`Plan`] is a job whose files and variables have been checked. [`Run::create`] gives it a folder,
//! and [`Run::execute`] takes it to its ending on one thread.

mod agent;
pub mod bridge;
mod conduct;
mod context;
mod credentials;
pub mod desk;
mod env;
mod follower;
mod git;
mod hooks;
mod judge;
pub mod link;
mod listening;
pub mod offline;
mod plan;
mod process;
mod protect;
pub mod queue;
pub mod rehearsal;
mod report;
mod run;
mod sandbox;
mod scribe;
mod supervisor;
mod trace;
mod wiretap;

pub use self::plan::{Plan, find_on_path, host_key, host_login, redactor, usual_provider, with_home};
pub use self::report::STACK_BYTES;
pub use self::run::{Run, StartError};
pub use self::sandbox::try_mode;
pub use self::scribe::Observer;
