//! Bringing a change into the user's folder, and taking it back out.
//!
//! `apply` and `undo` only read: each works out steps for the `files` and for `git`. A `transaction` then
//! makes all of the steps or none, and `recovery` holds it to that if its process dies.

mod applied_log;
mod apply;
pub mod branch;
mod contents;
mod error;
mod files;
mod git;
mod lock;
mod marker;
mod recovery;
mod target;
mod transaction;
mod undo;

use std::path::Path;

use shotclock_store::{Home, RunFolder};

pub use self::applied_log::{applied, applied_parts};
pub use self::error::{Conflict, DeliveryError};
pub use self::marker::{acknowledge, may_need_recovery};
pub use self::recovery::{Recovered, recover};
use crate::change::Change;
use crate::git::GitRunner;

/// A run's change, and the folder that it goes to.
///
/// The caller holds the run's journal. Once that says what an apply or an undo did, the caller calls
/// [`acknowledge`]. Until then [`recover`] names the run, so that a death in between leaves no false record.
#[derive(Clone, Copy, Debug)]
pub struct Delivery<'a> {
    pub change: &'a Change,
    /// The folder to change. It is the change's own root, unless that was a clone.
    pub root: &'a Path,
    pub home: &'a Home,
    pub run: &'a RunFolder,
}

/// What an apply did beside changing files.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Applied {
    /// The short name of the branch that has the agent's commits.
    pub branch: Option<String>,
    /// The last of the agent's commits, if they landed.
    pub commit: Option<String>,
    /// What did not land, and why.
    pub warnings: Vec<String>,
}

/// What an undo has to say.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Undone {
    /// What was left in place, and why.
    pub warnings: Vec<String>,
}

impl Delivery<'_> {
    /// Merges the change into the folder as it is now: all of it, or nothing.
    ///
    /// If an earlier change from the same start is applied, this brings only the difference between the two.
    pub async fn apply(&self, git: &impl GitRunner) -> Result<Applied, DeliveryError> {
        apply::apply(self, git).await
    }

    /// Takes back every apply since the run's newest start that has one, and keeps what the user has done since: all of that, or nothing.
    pub async fn undo(&self, git: &impl GitRunner) -> Result<Undone, DeliveryError> {
        undo::undo(self, git).await
    }
}
