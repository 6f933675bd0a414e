//! What an apply does to each file.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::applied_log::{AppliedLog, Apply};
use super::contents::Contents;
use super::error::{Conflict, Result};
use super::files::{FileEdit, FilePlan, Merged, Planner, Version, is_same, merge};
use super::git::land;
use super::target::Target;
use super::{Applied, Delivery};
use crate::change::{Change, FileKind};
use crate::git::GitRunner;

pub(super) async fn apply(delivery: &Delivery<'_>, runner: &impl GitRunner) -> Result<Applied> {
    let target = Target::lock(delivery, runner).await?;
    let paths = delivery.change.files.iter().map(|file| &file.path);
    let forbidden: Vec<_> = paths.filter(|path| !target.may_write(path)).cloned().collect();
    if !forbidden.is_empty() {
        return Err(Conflict::Forbidden(forbidden).at(delivery.root));
    }
    target.check_head().await?;

    let (mut log, mut contents) = target.open_log()?;
    let part = delivery.change.part;
    let last_part = log.applies.last().map(|apply| apply.part);
    if last_part.is_some_and(|last| last.start != part.start) {
        // That change has another start, so this one does not take its place.
        log.change.clear();
    }
    let change = save(delivery.change, &mut contents)?;
    let files = plan(&target, &log, &change, &mut contents).await?;
    let earlier: Vec<_> = log.applies.iter().flat_map(|apply| &apply.git.refs).collect();
    let (git, mut applied) = match target.git() {
        Some((git, start)) => land(&git, delivery, start, &earlier).await?,
        None => Default::default(),
    };
    applied.warnings.extend_from_slice(&target.warnings);

    let apply = Apply { files: files.edits(), folders: files.folders(), git: git.clone(), part };
    if last_part != Some(part) || !apply.files.is_empty() || !apply.git.refs.is_empty() {
        log.applies.push(apply);
    }
    log.change = change;
    log.outcome = applied.clone();
    target.commit(files, git, &contents, log, "apply").await?;
    Ok(applied)
}

/// Keeps both sides of every file, since the run's next change takes the place of this one.
fn save(change: &Change, contents: &mut Contents) -> Result<Vec<FileEdit>> {
    let mut side = |kind: Option<FileKind>, path: PathBuf| -> Result<_> {
        let Some(kind) = kind else { return Ok(None) };
        Ok(Some(Version { kind, content: contents.add_file(&path)?, attributes: None }))
    };
    let mut edits = Vec::new();
    for file in &change.files {
        let old = side(file.before, change.before(file))?;
        let new = side(file.after, change.after(file))?;
        edits.push(FileEdit { path: file.path.clone(), old, new });
    }
    Ok(edits)
}

async fn plan(
    target: &Target<'_, impl GitRunner>,
    log: &AppliedLog,
    change: &[FileEdit],
    contents: &mut Contents,
) -> Result<FilePlan> {
    let earlier = by_path(&log.change);
    let later = by_path(change);
    let files = target.delivery.change.files.iter();
    let included: BTreeSet<_> =
        files.filter(|file| file.is_included).map(|file| file.path.as_path()).collect();

    let mut planner = Planner::new(&target.tree);
    let mut edits = earlier.clone();
    edits.extend(&later);
    for (path, edit) in edits {
        let start = edit.old.as_ref();
        // A file that only the earlier change has goes back to what it was at the start.
        let wanted = later.get(path).map_or(start, |edit| edit.new.as_ref());
        let mut base = earlier.get(path).map_or(start, |edit| edit.new.as_ref());
        let current = planner.read(path, contents)?;
        if is_same(current.as_ref(), start) {
            // Nothing was applied to this file, or the user has taken that back by hand.
            base = start;
        }
        if is_same(base, wanted) {
            continue;
        }
        if base.is_none() && wanted.is_some() && included.contains(path) {
            base = current.as_ref();
        }
        match merge(target.runner, contents, base, current.as_ref(), wanted).await? {
            Merged::Clean(new) => planner.set(path, current, new),
            Merged::Conflict => planner.add_conflict(path),
        }
    }
    let mut plan = planner.finish()?;
    plan.reuse_attributes(&log.original_folders());
    Ok(plan)
}

fn by_path(edits: &[FileEdit]) -> BTreeMap<&Path, &FileEdit> {
    edits.iter().map(|edit| (edit.path.as_path(), edit)).collect()
}
