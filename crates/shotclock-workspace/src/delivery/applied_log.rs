//! What a run has applied and not taken back. It is part of the stored format, so its fields keep their names.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use shotclock_core::follow_up::Part;
use shotclock_store::{Result, RunFolder, json_file, remove_tree};

use super::Applied;
use super::contents::{Catalog, Contents};
use super::files::{FileEdit, FolderRecord, Folders};
use super::git::GitEdits;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct AppliedLog {
    #[serde(with = "crate::paths::as_bytes")]
    pub root: PathBuf,
    /// Names the transaction that wrote this.
    pub token: String,
    /// The change that was applied last. The run's next change is merged from it.
    pub change: Vec<FileEdit>,
    pub outcome: Applied,
    /// One for each apply, the oldest first.
    pub applies: Vec<Apply>,
    pub catalog: Catalog,
}

/// What one apply found, and what it left.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Apply {
    pub files: Vec<FileEdit>,
    pub folders: Vec<FolderRecord>,
    pub git: GitEdits,
    #[serde(default)]
    pub part: Part,
}

impl AppliedLog {
    pub fn path(run: &RunFolder) -> PathBuf {
        run.private.undo().join("applied.json")
    }

    /// An empty log if there is no such file.
    pub fn load(path: &Path) -> Result<Self> {
        Ok(json_file::read(path)?.unwrap_or_default())
    }

    /// The folders that the applies have made or may have removed, as they were before the first.
    pub fn original_folders(&self) -> Folders {
        let mut folders = Folders::new();
        for folder in self.applies.iter().flat_map(|apply| &apply.folders) {
            folders.entry(folder.path.clone()).or_insert(folder.attributes);
        }
        folders
    }

    /// Takes out the newest applies, whose changes all have one start.
    pub fn split_off_newest(&mut self) -> Self {
        let start = self.applies.last().map(|apply| apply.part.start);
        let older = self.applies.iter().rposition(|apply| Some(apply.part.start) != start);
        self.change.clear();
        self.outcome = Applied::default();
        Self { applies: self.applies.split_off(older.map_or(0, |index| index + 1)), ..Self::default() }
    }

    pub fn is_applied(&self) -> bool {
        !self.applies.is_empty()
    }
}

/// What the last apply of `run` returned, unless it was taken back or there was none.
pub fn applied(run: &RunFolder) -> Result<Option<Applied>> {
    let log = AppliedLog::load(&AppliedLog::path(run))?;
    Ok(log.is_applied().then_some(log.outcome))
}

/// The parts of `run` that are applied, in the order of their applies.
pub fn applied_parts(run: &RunFolder) -> Result<Vec<Part>> {
    let mut parts: Vec<Part> = Vec::new();
    for Apply { part, .. } in AppliedLog::load(&AppliedLog::path(run))?.applies {
        // Applying an earlier change takes out what a later one of the same start had added.
        parts.retain(|before| before.start != part.start || before.index < part.index);
        parts.push(part);
    }
    Ok(parts)
}

/// Frees what no undo needs, once no transaction of `run` is under way.
pub(super) fn drop_unused(run: &RunFolder) -> Result<()> {
    if run.private.delivery_intent().exists() {
        return Ok(());
    }
    let log = AppliedLog::load(&AppliedLog::path(run))?;
    if log.is_applied() {
        Contents::open(&run.private.undo(), log.catalog).map(drop)
    } else {
        remove_tree(&run.private.undo())
    }
}
