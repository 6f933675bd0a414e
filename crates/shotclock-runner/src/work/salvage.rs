//! Fixing the change of a run whose runner did not live to.

use std::sync::Arc;

use shotclock_core::job::Job;
use shotclock_store::{PrivateDir, json_file};
use shotclock_workspace::copy::{PrivateCopy, Stop};
use shotclock_workspace::history::History;

use super::error::Result;
use super::private::history_file;
use super::scope::Scope;

/// Stores the agent's files as the run's change, unless it has one or has no copy. The caller holds its journal.
///
/// Reading the agent's commits takes a sandbox, so they wait for a resume.
pub(crate) fn salvage(job: &Job, private: &PrivateDir) -> Result<()> {
    if private.change().exists() {
        return Ok(());
    }
    let Some(history) = json_file::read::<History>(&history_file(private))? else { return Ok(()) };
    let copy = Arc::new(PrivateCopy::open(&private.copy())?);
    let scope = Scope::new(job, None, copy.clone(), private)?;
    let mut change = copy.fix(&scope.include, &Stop::default())?.change;
    change.head = copy.origin().is_repository.then_some(history.head);
    scope.remove_guarded(&mut change);
    Ok(change.move_to(private.change())?)
}
