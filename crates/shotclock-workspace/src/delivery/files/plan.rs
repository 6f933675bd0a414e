//! From what each file should become to the steps that get there, without changing anything.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use rustix::fs::{FileType, Stat};
use serde::{Deserialize, Serialize};

use super::tree::{Tree, file_type, folders_above, kind_of, parent_of};
use super::version::{Attributes, FileEdit, Version, is_same};
use crate::delivery::contents::Contents;
use crate::delivery::error::{Conflict, Result};

/// The steps for the files, in the order of these fields.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(in crate::delivery) struct FilePlan {
    pub(super) deletions: Vec<Step>,
    /// Folders that stand where a file goes, the deepest first.
    pub(super) cleared: Vec<FolderRecord>,
    /// The shallowest first.
    pub(super) created: Vec<FolderRecord>,
    pub(super) writes: Vec<Step>,
    /// Folders to remove at the end if they are empty then, the deepest first.
    pub(super) pruned: Vec<FolderRecord>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Step {
    pub edit: FileEdit,
    /// The folder for this step's temporary files: the nearest that is there both before and after. So they
    /// are on the right file system, and inherit what a file made in place would.
    #[serde(with = "crate::paths::as_bytes")]
    pub anchor: PathBuf,
    /// The old file when it was read.
    #[serde(skip)]
    pub stamp: Option<Stamp>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(in crate::delivery) struct FolderRecord {
    #[serde(with = "crate::paths::as_bytes")]
    pub path: PathBuf,
    /// `None` for a folder that did not exist.
    pub attributes: Option<Attributes>,
}

/// [`FolderRecord`]s by their paths.
pub(in crate::delivery) type Folders = BTreeMap<PathBuf, Option<Attributes>>;

/// What shows that a file was saved again. It leaves out the ctime, which a new hard link changes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Stamp {
    inode: i128,
    size: i128,
    mode: u32,
    modified: [i128; 2],
}

impl Stamp {
    pub fn of(stat: &Stat) -> Self {
        let modified = [stat.st_mtime.into(), stat.st_mtime_nsec.into()];
        Self { inode: stat.st_ino.into(), size: stat.st_size.into(), mode: stat.st_mode, modified }
    }
}

/// Gathers what each file should become.
pub(in crate::delivery) struct Planner<'a> {
    tree: &'a Tree,
    stamps: BTreeMap<PathBuf, Stamp>,
    edits: BTreeMap<PathBuf, FileEdit>,
    conflicts: BTreeSet<PathBuf>,
}

impl<'a> Planner<'a> {
    pub fn new(tree: &'a Tree) -> Self {
        Self { tree, stamps: BTreeMap::new(), edits: BTreeMap::new(), conflicts: BTreeSet::new() }
    }

    /// The file or link at `path`, whose content it saves.
    pub fn read(&mut self, path: &Path, contents: &mut Contents) -> Result<Option<Version>> {
        let Some(stat) = self.tree.stat(path)? else { return Ok(None) };
        let Some(kind) = kind_of(&stat) else { return Ok(None) };
        self.stamps.insert(path.into(), Stamp::of(&stat));
        let content = contents.add(self.tree.source(path, kind)?, &self.tree.root().join(path))?;
        Ok(Some(Version { kind, content, attributes: Some(Attributes::of(&stat)) }))
    }

    /// `old` is what [`Self::read`] gave.
    pub fn set(&mut self, path: &Path, old: Option<Version>, new: Option<Version>) {
        if !is_same(old.as_ref(), new.as_ref()) {
            self.edits.insert(path.into(), FileEdit { path: path.into(), old, new });
        }
    }

    pub fn add_conflict(&mut self, path: &Path) {
        self.conflicts.insert(path.into());
    }

    /// Orders the steps. Folders that deletions leave empty are removed, as git does.
    pub fn finish(mut self) -> Result<FilePlan> {
        let mut cleared = BTreeMap::new();
        let mut created = BTreeSet::new();
        let mut plan = FilePlan::default();
        let mut conflicts = std::mem::take(&mut self.conflicts);
        for edit in self.edits.values().filter(|edit| edit.new.is_some()) {
            let is_free = edit.old.is_some() || self.can_clear(&edit.path, &mut cleared)?;
            match self.anchor_of(&edit.path, &mut created)? {
                Some(anchor) if is_free => plan.writes.push(self.step(edit, anchor)),
                _ => _ = conflicts.insert(edit.path.clone()),
            }
        }
        if !conflicts.is_empty() {
            return Err(Conflict::Files(conflicts.into_iter().collect()).at(self.tree.root()));
        }

        let mut pruned = BTreeMap::new();
        for edit in self.edits.values().filter(|edit| edit.new.is_none()) {
            let anchor = folders_above(&edit.path).find(|folder| !cleared.contains_key(*folder));
            plan.deletions.push(self.step(edit, anchor.unwrap_or(Path::new(""))));
            for folder in folders_above(&edit.path) {
                if !pruned.contains_key(folder) && !cleared.contains_key(folder) {
                    pruned.insert(folder.to_owned(), self.tree.stat(folder)?.as_ref().map(Attributes::of));
                }
            }
        }
        let record = |(path, attributes)| FolderRecord { path, attributes };
        plan.cleared = cleared.into_iter().rev().map(record).collect();
        plan.created = created.into_iter().map(|path| record((path, None))).collect();
        plan.pruned = pruned.into_iter().rev().map(record).collect();
        Ok(plan)
    }

    fn step(&self, edit: &FileEdit, anchor: &Path) -> Step {
        Step { edit: edit.clone(), anchor: anchor.into(), stamp: self.stamps.get(&edit.path).copied() }
    }

    fn is_deleted(&self, path: &Path) -> bool {
        self.edits.get(path).is_some_and(|edit| edit.new.is_none())
    }

    /// Whether the deletions leave nothing at `path` but empty folders, which it adds to `cleared`.
    fn can_clear(&self, path: &Path, cleared: &mut Folders) -> Result<bool> {
        let mut paths = vec![path.to_owned()];
        while let Some(path) = paths.pop() {
            let Some(stat) = self.tree.stat(&path)? else { continue };
            if file_type(&stat) == FileType::Directory {
                paths.extend(self.tree.names_in(&path)?.iter().map(|name| path.join(name)));
                cleared.insert(path, Some(Attributes::of(&stat)));
            } else if !self.is_deleted(&path) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The deepest folder above `path` that exists. It adds those below that to `created`. `None` if a file or
    /// a link will stand in the way.
    fn anchor_of<'p>(&self, path: &'p Path, created: &mut BTreeSet<PathBuf>) -> Result<Option<&'p Path>> {
        if folders_above(path).any(|folder| self.edits.get(folder).is_some_and(|edit| edit.new.is_some())) {
            return Ok(None);
        }
        for folder in folders_above(path) {
            match self.tree.stat(folder)? {
                Some(stat) if file_type(&stat) == FileType::Directory => return Ok(Some(folder)),
                Some(_) if !self.is_deleted(folder) => return Ok(None),
                _ => _ = created.insert(folder.into()),
            }
        }
        Ok(Some(Path::new("")))
    }
}

impl FilePlan {
    pub(super) fn steps(&self) -> impl DoubleEndedIterator<Item = &Step> {
        self.deletions.iter().chain(&self.writes)
    }

    pub fn edits(&self) -> Vec<FileEdit> {
        self.steps().map(|step| step.edit.clone()).collect()
    }

    /// The folders that the plan makes or may remove, as they were before it.
    pub fn folders(&self) -> Vec<FolderRecord> {
        [&self.cleared[..], &self.created, &self.pruned].concat()
    }

    /// Gives each folder that the plan makes the mode and the owner that it once had, if it is in `folders`.
    pub fn reuse_attributes(&mut self, folders: &Folders) {
        for folder in &mut self.created {
            folder.attributes = folders.get(&folder.path).copied().flatten();
        }
    }

    /// Makes the plan leave each of `folders` as it is recorded, in place of git's rule for empty folders.
    pub fn restore_folders(&mut self, tree: &Tree, folders: Folders) -> Result<()> {
        let deleted: BTreeSet<_> = self.deletions.iter().map(|step| step.edit.path.as_path()).collect();
        let written: BTreeSet<_> = self.writes.iter().map(|step| step.edit.path.as_path()).collect();
        let mut created: BTreeMap<_, _> = self.created.drain(..).map(|folder| (folder.path, None)).collect();
        self.pruned.clear();
        for (path, attributes) in folders {
            if attributes.is_none() {
                self.pruned.push(FolderRecord { path, attributes });
                continue;
            }
            let parent = parent_of(&path);
            let has_a_parent =
                parent.as_os_str().is_empty() || created.contains_key(parent) || tree.is_folder(parent)?;
            let is_free = deleted.contains(path.as_path()) || !tree.has(&path)?;
            if has_a_parent && is_free && !path.ancestors().any(|above| written.contains(above)) {
                created.insert(path, attributes);
            }
        }
        self.pruned.reverse();
        self.created =
            created.into_iter().map(|(path, attributes)| FolderRecord { path, attributes }).collect();
        Ok(())
    }
}
