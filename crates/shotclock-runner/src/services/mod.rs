//! The two programs that run a job's services inside a sandbox. Each is this binary, under a hidden subcommand.
//!
//! ```text
//!  keeper ─┬─ starter, which becomes the agent or the check
//!          └─ host ─── a keeper for each service ─── the service
//! ```
//!
//! The services so share the program's namespaces and restrictions, and end with its tree, but are no children of it.

mod host;
mod log;
mod starter;
mod turn;

pub use self::host::host_services;
pub(crate) use self::log::{read_failure, read_log};
pub use self::starter::start_services;
