//! Fixing the change of a run whose runner was killed.

use std::sync::Arc;

use shotclock_core::job::Job;
use shotclock_store::{PrivateDir, json_file};
use shotclock_workspace::copy::{PrivateCopy, Stop};
use shotclock_workspace::history::History;

use super::error::Result;
use super::follow_up::part_file;
use super::keep::warning_of_unkept;
use super::private::history_file;
use super::scope::Scope;

/// Stores the agent's files as the run's change, unless it has one or has no copy. The caller holds its journal.
///
/// Reading the agent's commits takes a sandbox, so they wait for a resume. Returns a warning.
pub(crate) fn salvage(job: &Job, private: &PrivateDir) -> Result<Option<String>> {
    if private.change().exists() || !PrivateCopy::is_in(&private.copy()) {
        return Ok(None);
    }
    let Some(history) = json_file::read::<History>(&history_file(private))? else { return Ok(None) };
    let copy = Arc::new(PrivateCopy::open(&private.copy())?);
    let scope = Scope::new(job, None, copy.clone(), private)?;
    let mut fixed = copy.fix(&scope.include, &Stop::default())?;
    fixed.change.head = copy.origin().is_repository.then_some(history.head);
    fixed.change.part = json_file::read(&part_file(private))?.unwrap_or_default();
    scope.remove_guarded(&mut fixed.change);
    fixed.change.move_to(private.change())?;
    Ok(warning_of_unkept(&fixed))
}
