//! Ending the transactions whose processes have died.

use std::path::Path;

use shotclock_store::{Home, RunFolder, json_file, remove_tree};

use super::applied_log::drop_unused;
use super::error::Result;
use super::files::Tree;
use super::git::repository_at;
use super::lock::lock_folder;
use super::marker::marked_runs;
use super::transaction::{Intent, Reach, Transaction};
use crate::git::GitRunner;
use crate::repository::Repository;

/// A run whose apply or undo was not acknowledged, so that its record may be behind.
#[derive(Debug)]
pub struct Recovered {
    pub run: RunFolder,
    /// Warnings: that it was rolled back, and what had to be left since the user has edited it.
    pub result: Result<Vec<String>>,
}

/// Finishes or takes back every apply and undo whose process has died. With none, it lists one folder.
pub async fn recover(home: &Home, git: &impl GitRunner) -> Vec<Recovered> {
    let mut recovered = Vec::new();
    for run in marked_runs(home) {
        // Whoever delivers holds the run's journal.
        if !run.is_live() {
            let result = recover_run(home, &run, git).await;
            recovered.push(Recovered { run, result });
        }
    }
    recovered
}

async fn recover_run(home: &Home, run: &RunFolder, git: &impl GitRunner) -> Result<Vec<String>> {
    let Some(intent) = json_file::read::<Intent>(&run.private.delivery_intent())? else {
        return Ok(Vec::new());
    };
    if !intent.root.try_exists().unwrap_or(true) {
        // The folder is gone, and with it all that there was to put right.
        remove_tree(&run.private.delivery_intent())?;
        return Ok(Vec::new());
    }
    let repository = if intent.is_in_git { repository_at(&intent.root) } else { None };
    let _lock = lock_folder(&intent.root, repository.as_ref(), home)?;
    end_abandoned(run, &intent.root, repository.as_ref(), git).await
}

/// Ends every transaction in `root`. The caller holds its lock, so none of them has a process.
pub(super) async fn end_all_abandoned(
    home: &Home,
    root: &Path,
    repository: Option<&Repository>,
    git: &impl GitRunner,
) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    for run in marked_runs(home) {
        warnings.extend(end_abandoned(&run, root, repository, git).await?);
    }
    Ok(warnings)
}

async fn end_abandoned(
    run: &RunFolder,
    root: &Path,
    repository: Option<&Repository>,
    runner: &impl GitRunner,
) -> Result<Vec<String>> {
    let intent = json_file::read::<Intent>(&run.private.delivery_intent())?;
    let Some(intent) = intent.filter(|intent| intent.root == root) else { return Ok(Vec::new()) };
    let transaction = Transaction { run, runner, tree: &Tree::open(root)?, repository, intent: &intent };
    let warnings = transaction.end(Reach::Refs).await?;
    drop_unused(run)?;
    Ok(warnings)
}
