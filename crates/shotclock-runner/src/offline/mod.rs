//! What people can do to a run whether or not it has a runner: queue it, command it, resume it, end it or apply it.
//!
//! Whoever holds the journal's lock is the runner. So of two commands that race, one acts and the other
//! finds a live run.

pub mod announce;
mod cancel;
mod command;
pub mod delivery;
mod error;
mod git;
mod membership;
mod patch;
pub mod pod;
mod prune;
pub mod queue;
mod resume;
pub mod shell;
mod takeover;
mod undelivered;

pub use self::cancel::cancel;
pub use self::command::{Done, command};
pub use self::error::OfflineError;
pub use self::patch::{write_patch, write_patch_of_part};
pub use self::prune::prune;
pub use self::resume::{Taker, Woken, resume};
pub use self::takeover::stored_job;
