//! What an undo does to each file.

use std::collections::BTreeMap;

use super::applied_log::AppliedLog;
use super::contents::Contents;
use super::error::{DeliveryError, Result};
use super::files::{FilePlan, Merged, Planner, merge};
use super::git::retreat;
use super::target::Target;
use super::{Delivery, Undone};
use crate::git::GitRunner;

pub(super) async fn undo(delivery: &Delivery<'_>, runner: &impl GitRunner) -> Result<Undone> {
    let target = Target::lock(delivery, runner).await?;
    let (mut older, mut contents) = target.open_log()?;
    let log = older.split_off_newest();
    if !log.is_applied() {
        return Err(DeliveryError::NotApplied);
    }
    target.check_head().await?;

    let applies: Vec<_> = log.applies.iter().map(|apply| &apply.git).collect();
    let (git, mut undone) = match target.git() {
        Some((git, start)) => retreat(&git, start, &applies).await?,
        None => Default::default(),
    };
    undone.warnings.extend_from_slice(&target.warnings);
    let files = plan(&target, &log, &mut contents).await?;
    target.commit(files, git, &contents, older, "undo").await?;
    Ok(undone)
}

/// Takes the applies back one by one, the newest first, so that the user's edits between them stay.
async fn plan(
    target: &Target<'_, impl GitRunner>,
    log: &AppliedLog,
    contents: &mut Contents,
) -> Result<FilePlan> {
    let mut edits_by_path: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for apply in log.applies.iter().rev() {
        for edit in &apply.files {
            edits_by_path.entry(&edit.path).or_default().push(edit);
        }
    }

    let mut planner = Planner::new(&target.tree);
    for (path, edits) in edits_by_path {
        let current = planner.read(path, contents)?;
        let mut merged = Merged::Clean(current.clone());
        for edit in edits {
            if let Merged::Clean(version) = &merged {
                merged =
                    merge(target.runner, contents, edit.new.as_ref(), version.as_ref(), edit.old.as_ref())
                        .await?;
            }
        }
        match merged {
            Merged::Clean(new) => planner.set(path, current, new),
            Merged::Conflict => planner.add_conflict(path),
        }
    }
    let mut plan = planner.finish()?;
    plan.restore_folders(&target.tree, log.original_folders())?;
    Ok(plan)
}
