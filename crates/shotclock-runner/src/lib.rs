//! The driver: it carries out what the state machine decides, and decides nothing itself.
//!
//! A [`Plan`] is a job whose files and variables have been checked. [`Run::create`] gives it a folder,
//! and [`Run::execute`] takes it to its ending on one thread.

mod agent;
pub mod bridge;
mod conduct;
mod context;
pub mod control;
mod credentials;
pub mod desk;
pub mod dormant;
mod env;
mod git;
mod hooks;
mod judge;
mod plan;
mod process;
mod protect;
pub mod rehearsal;
mod report;
mod run;
mod sandbox;
mod scribe;
mod supervisor;
pub mod text_file;
mod wiretap;

pub use self::plan::{Plan, find_on_path, host_key, host_login, usual_provider};
pub use self::run::{Run, StartError};
pub use self::sandbox::try_mode;
pub use self::scribe::Observer;
