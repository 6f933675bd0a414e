//! Taking back a swap that stopped at any step. It may itself be stopped and repeated.
//!
//! Days may have passed since the swap's process died, so it goes by what each file holds now.

use std::path::Path;

use shotclock_store::At;

use super::merge::{Merged, merge};
use super::plan::{Planner, Step};
use super::swap::{Swap, Temporaries};
use super::tree::{folders_above, kind_of};
use super::version::{Version, is_same};
use crate::delivery::contents::Contents;
use crate::delivery::error::{Result, shown};
use crate::git::GitRunner;

impl Swap<'_> {
    /// Every new file must have been staged. Returns a warning for each file that it had to leave.
    pub async fn roll_back(&self, git: &impl GitRunner, contents: &mut Contents) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        for step in &self.plan.writes {
            warnings.extend(self.roll_back_step(step, git, contents).await?);
        }
        for folder in self.plan.created.iter().rev() {
            // The user may have put files in it.
            _ = self.tree.remove_folder(&folder.path);
        }
        for folder in self.plan.cleared.iter().rev() {
            if self.is_reachable(&folder.path)? && !self.tree.has(&folder.path)? {
                self.tree.create_folder(&folder.path, folder.attributes)?;
            }
        }
        for step in &self.plan.deletions {
            warnings.extend(self.roll_back_step(step, git, contents).await?);
        }
        self.sync_folders();
        Ok(warnings)
    }

    async fn roll_back_step(
        &self,
        step: &Step,
        git: &impl GitRunner,
        contents: &mut Contents,
    ) -> Result<Option<String>> {
        let path = &step.edit.path;
        let (old, new) = (step.edit.old.as_ref(), step.edit.new.as_ref());
        let Temporaries { staged, aside, .. } = self.temporaries(step);
        let current = self.peek(path)?;
        if is_same(current.as_ref(), old) {
            return Ok(None);
        }
        let was_swapped = !self.tree.has(&staged)?;
        let is_half_swapped = !was_swapped && current.is_none() && self.tree.has(&aside)?;
        if !was_swapped && !is_half_swapped {
            return Ok(None);
        }
        if is_half_swapped || is_same(current.as_ref(), new) {
            return self.restore(step, old, contents);
        }
        if new.is_none() && !self.tree.has(&aside)? {
            // The user has edited a file that was yet to be deleted.
            return Ok(None);
        }

        let current = Planner::new(self.tree).read(path, contents)?;
        match merge(git, contents, new, current.as_ref(), old).await? {
            Merged::Clean(version) => self.restore(step, version.as_ref(), contents),
            Merged::Conflict => self.leave(step).map(Some),
        }
    }

    /// The file at `path`, without saving its content, for which a full disk has no room.
    fn peek(&self, path: &Path) -> Result<Option<Version>> {
        let Some(kind) = self.tree.stat(path)?.as_ref().and_then(kind_of) else { return Ok(None) };
        let content = self.tree.source(path, kind)?.id().at("read", &self.whole(path))?;
        Ok(Some(Version { kind, content, attributes: None }))
    }

    /// Whether the folder that would hold `path` is there.
    fn is_reachable(&self, path: &Path) -> Result<bool> {
        match folders_above(path).next() {
            Some(parent) => Ok(self.tree.is_folder(parent)?),
            None => Ok(true),
        }
    }

    fn restore(&self, step: &Step, version: Option<&Version>, contents: &Contents) -> Result<Option<String>> {
        let path = &step.edit.path;
        let Some(version) = version else {
            self.tree.remove(path)?;
            return Ok(None);
        };
        if !self.is_reachable(path)? || self.tree.is_folder(path)? {
            return self.leave(step).map(Some);
        }
        let Temporaries { aside, restored, .. } = self.temporaries(step);
        let source = if is_same(Some(version), step.edit.old.as_ref()) && self.tree.has(&aside)? {
            aside
        } else {
            self.tree.remove(&restored)?;
            if let Some(file) = self.tree.create(&restored, path, version, contents)? {
                file.sync_data().at("restore", &self.whole(path))?;
            }
            restored
        };
        self.tree.rename(&source, path).at("restore", &self.whole(path))?;
        Ok(None)
    }

    /// Leaves the user's newer work in place, and the old file beside it.
    fn leave(&self, step: &Step) -> Result<String> {
        let path = self.whole(&step.edit.path);
        let mut warning = format!("{} was edited after the interruption, and is left as it is", shown(&path));
        let aside = self.temporaries(step).aside;
        if self.tree.has(&aside)? {
            let kept = aside.with_extension("orig");
            self.tree.rename(&aside, &kept).at("keep", &path)?;
            warning += &format!("; what it held before is in {}", shown(&self.whole(&kept)));
        }
        Ok(warning)
    }
}
