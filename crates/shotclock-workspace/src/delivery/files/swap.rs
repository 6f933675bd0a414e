//! Carrying out a plan. New files are written first, and old ones are only moved aside, so that neither the
//! swap nor taking it back needs room on the disk.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use shotclock_store::At;

use super::plan::{FilePlan, Stamp, Step};
use super::tree::{Tree, parent_of};
use crate::delivery::contents::Contents;
use crate::delivery::error::{Conflict, Result};

/// More files than this are quicker to sync together with their whole file system.
const MAX_SYNCED_ONE_BY_ONE: usize = 128;

pub(in crate::delivery) struct Swap<'a> {
    pub tree: &'a Tree,
    pub plan: &'a FilePlan,
    /// Is in the name of every temporary file.
    pub token: &'a str,
}

/// The temporary files of one step.
pub(super) struct Temporaries {
    /// The new file, until it is in place.
    pub staged: PathBuf,
    /// The old file, once it is out of place.
    pub aside: PathBuf,
    /// A file that a rollback is writing.
    pub restored: PathBuf,
}

impl Swap<'_> {
    pub(super) fn temporaries(&self, step: &Step) -> Temporaries {
        let key = crate::paths::key_of(&step.edit.path);
        let stem = step.anchor.join(format!(".shotclock-{}-{}", self.token, &key[..24]));
        Temporaries {
            staged: stem.with_added_extension("new"),
            aside: stem.with_added_extension("old"),
            restored: stem.with_added_extension("back"),
        }
    }

    /// Writes every new file beside its place.
    pub fn stage(&self, contents: &Contents) -> Result<()> {
        let is_large = self.plan.writes.len() > MAX_SYNCED_ONE_BY_ONE;
        let mut unsynced = Vec::new();
        for step in &self.plan.writes {
            let Some(version) = &step.edit.new else { continue };
            let path = &step.edit.path;
            if let Some(file) = self.tree.create(&self.temporaries(step).staged, path, version, contents)?
                && !is_large
            {
                unsynced.push((file, path));
            }
        }
        if is_large {
            return Ok(self.tree.sync_file_system()?);
        }
        for (file, path) in unsynced {
            file.sync_data().at("write", &self.whole(path))?;
        }
        Ok(())
    }

    pub fn swap(&self) -> Result<()> {
        for step in &self.plan.deletions {
            self.check_unchanged(step)?;
            let path = &step.edit.path;
            self.tree.rename(path, &self.temporaries(step).aside).at("remove", &self.whole(path))?;
        }
        for folder in &self.plan.cleared {
            self.tree.remove_folder(&folder.path)?;
        }
        for folder in &self.plan.created {
            self.tree.create_folder(&folder.path, folder.attributes)?;
        }
        for step in &self.plan.writes {
            self.check_unchanged(step)?;
            let path = &step.edit.path;
            let Temporaries { staged, aside, .. } = self.temporaries(step);
            // With a second link the path is never missing. Not every file system or file allows one.
            if step.edit.old.is_some() && self.tree.hard_link(path, &aside).is_err() {
                self.tree.rename(path, &aside).at("replace", &self.whole(path))?;
            }
            self.tree.rename(&staged, path).at("write", &self.whole(path))?;
        }
        self.sync_folders();
        Ok(())
    }

    /// The user's editor takes no lock, and may have saved the file since it was merged.
    fn check_unchanged(&self, step: &Step) -> Result<()> {
        if self.tree.stat(&step.edit.path)?.as_ref().map(Stamp::of) == step.stamp {
            return Ok(());
        }
        Err(Conflict::Files(vec![step.edit.path.clone()]).at(self.tree.root()))
    }

    pub(super) fn sync_folders(&self) {
        let mut folders = BTreeSet::new();
        for step in self.plan.steps() {
            folders.extend([parent_of(&step.edit.path), &step.anchor]);
        }
        if folders.len() > MAX_SYNCED_ONE_BY_ONE && self.tree.sync_file_system().is_ok() {
            return;
        }
        for folder in folders {
            self.tree.sync_folder(folder);
        }
    }

    /// Removes the temporary files, whichever way the transaction went.
    pub fn clean_up(&self) -> Result<()> {
        for step in self.plan.steps() {
            let Temporaries { staged, aside, restored } = self.temporaries(step);
            for path in [staged, aside, restored] {
                self.tree.remove(&path)?;
            }
        }
        Ok(())
    }

    /// Removes the folders that the plan has emptied. Like git, it spares the one that the user is in.
    pub fn prune(&self) {
        let current = std::env::current_dir().unwrap_or_default();
        for folder in &self.plan.pruned {
            if self.whole(&folder.path) != current {
                _ = self.tree.remove_folder(&folder.path);
            }
        }
    }

    pub(super) fn whole(&self, path: &Path) -> PathBuf {
        self.tree.root().join(path)
    }
}
