//! The workspace as `on_end` sees it when the run has no runner.

use std::path::PathBuf;

use shotclock_core::job::Job;
use shotclock_store::{PrivateDir, json_file, remove_tree};
use shotclock_workspace::GitRunner;
use shotclock_workspace::change::Change;
use shotclock_workspace::copy::{PrivateCopy, Stop};
use shotclock_workspace::history::{History, Purpose};

use super::error::Result;
use super::private::{history_file, template_of};
use super::salvage::salvage;

/// Makes a folder with the start's sources, the change and the agent's commits, and returns the workspace in it.
/// `None` if the run has no copy. The caller holds its journal.
pub(crate) async fn late_preview(
    job: &Job,
    private: &PrivateDir,
    git: &impl GitRunner,
) -> Result<Option<PathBuf>> {
    if !PrivateCopy::is_in(&private.copy()) {
        return Ok(None);
    }
    salvage(job, private)?;
    let history = json_file::read::<History>(&history_file(private))?;
    let (Some(history), Some(change)) = (history, Change::load(&private.change())?) else { return Ok(None) };
    let copy = PrivateCopy::open(&private.copy())?;
    let tree = private.preview().join("workspace");
    remove_tree(&tree)?;
    copy.fill_preview(&tree, &change, &Stop::default())?;
    history.install(&template_of(private), &tree, Purpose::Host)?;
    history.add_commits(git, &tree, &change).await?;
    Ok(Some(copy.origin().workspace_in(&tree)))
}
