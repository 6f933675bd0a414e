//! From a change to git's trees.
//!
//! The files go through an index of their own, so that git stores them as it would for the user: with their line ends,
//! in Git LFS, or through a filter.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use shotclock_store::{At, create_private_dir, remove_tree, stays_inside};

use super::Branch;
use super::error::{BranchError, Result};
use super::uncommitted::{Uncommitted, leads_through_a_link};
use crate::change::{Change, FileKind};
use crate::delivery::error::list;
use crate::git::{Git, GitRunner, IndexEntry, path_input, path_of};
use crate::git_config::Key;
use crate::paths::is_git;

/// A change and its start, as objects of the repository.
#[derive(Clone, Debug)]
pub struct Trees {
    /// The starting commit. `None` before a repository's first.
    pub(super) commit: Option<String>,
    /// Whether `start` differs from that commit's tree.
    pub(super) has_uncommitted_work: bool,
    pub(super) start: String,
    /// The part of the run that took the start.
    pub(super) start_part: usize,
    /// The start plus the change.
    pub(super) result: String,
    /// The files of the change that Git LFS stores.
    pub(super) lfs_paths: Vec<PathBuf>,
}

impl<'a, R: GitRunner> Branch<'a, R> {
    /// Adds the files of `change`, and the uncommitted work below it, to the repository's objects.
    pub async fn trees_of(&mut self, change: &Change) -> Result<Trees> {
        let scratch = self.scratch();
        remove_tree(&scratch)?;
        create_private_dir(&scratch.join("tree"))?;
        let trees = self.write_trees(change, &scratch.join("tree")).await;
        self.hand_over();
        _ = remove_tree(&scratch);
        trees
    }

    async fn write_trees(&mut self, change: &Change, tree: &Path) -> Result<Trees> {
        let commit = change.head.as_ref().and_then(|head| head.commit.clone());
        self.check_start(commit.as_deref()).await?;
        let git = self.git_in(tree);
        git.text(&["read-tree", commit.as_deref().unwrap_or("--empty")]).await?;
        let committed = git.text(&["write-tree", "--missing-ok"]).await?;
        self.check_outside_submodules(change, &git).await?;

        let mut start = committed.clone();
        let (lent, kept): (Vec<_>, Vec<_>) =
            Uncommitted::load(&self.run.private)?.files.into_iter().partition(|file| file.is_lent);
        if !kept.is_empty() {
            let paths: Vec<_> = kept.into_iter().map(|file| file.path).collect();
            self.stage(&Uncommitted::tree(&self.run.private), &paths).await?;
            start = git.text(&["write-tree", "--missing-ok"]).await?;
        }
        if !lent.is_empty() {
            let names = list(&lent.into_iter().map(|file| file.path).collect::<Vec<_>>());
            self.warnings.push(format!("the branch lacks large files that you had not committed: {names}"));
        }

        lay_out(change, tree)?;
        let paths: Vec<_> = change.files.iter().map(|file| file.path.clone()).collect();
        let lfs_paths = self.stage(tree, &paths).await?;
        let result = git.text(&["write-tree", "--missing-ok"]).await?;
        let start_part = change.part.start;
        Ok(Trees { commit, has_uncommitted_work: start != committed, start, start_part, result, lfs_paths })
    }

    pub(super) async fn check_start(&self, commit: Option<&str>) -> Result<()> {
        let Some(commit) = commit else { return Ok(()) };
        if self.git().ask(&["cat-file", "-e", commit]).await?.is_none() {
            return Err(BranchError::NoStart { root: self.repository.top.clone(), commit: commit.into() });
        }
        Ok(())
    }

    async fn check_outside_submodules(&self, change: &Change, git: &Git<'_, R>) -> Result<()> {
        let index = git.output(IndexEntry::LIST, Vec::new()).await?;
        let submodules: BTreeSet<_> =
            IndexEntry::all_in(&index).filter(IndexEntry::is_gitlink).map(|entry| entry.path).collect();
        let is_a_repository = |folder: &Path| {
            submodules.contains(folder)
                || folder.file_name().is_some() && self.repository.top.join(folder).join(".git").exists()
        };
        match change.files.iter().find(|file| file.path.ancestors().skip(1).any(is_a_repository)) {
            Some(file) => Err(BranchError::InSubmodule(file.path.clone())),
            None => Ok(()),
        }
    }

    /// Git with the scratch index, in `tree`. That holds the agent's files, and a filter may run a program from
    /// the folder that it is started in. So every filter but LFS is off.
    fn git_in(&self, tree: &Path) -> Git<'a, R> {
        let mut git = self
            .git()
            .in_folder(tree)
            .with("GIT_DIR", &self.repository.own)
            .with("GIT_WORK_TREE", tree)
            .with("GIT_INDEX_FILE", self.scratch().join("index"))
            .with_settings([("core.safecrlf", "false")]);
        for setting in self.settings.all() {
            let key = Key::parse(&setting.key);
            if key.section == "filter" && key.subsection != Some("lfs") {
                git = git.with_settings([(setting.key.as_str(), "")]);
            }
        }
        git
    }

    /// Makes the index hold what `tree` has at `paths`, and nothing where it has no file. Returns the paths in LFS.
    async fn stage(&self, tree: &Path, paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
        let is_there = |path: &&PathBuf| {
            !leads_through_a_link(tree, path)
                && tree.join(path).symlink_metadata().is_ok_and(|found| !found.is_dir())
        };
        let (present, gone): (Vec<_>, Vec<_>) = paths.iter().partition(is_there);
        let git = self.git_in(tree);
        git.output(&["update-index", "--force-remove", "-z", "--stdin"], path_input(&gone)).await?;
        git.output(&["update-index", "--add", "--replace", "-z", "--stdin"], path_input(&present)).await?;

        let index = git.output(IndexEntry::LIST, Vec::new()).await?;
        let modes: BTreeMap<_, _> =
            IndexEntry::all_in(&index).map(|entry| (entry.path, entry.mode)).collect();
        // Git passes over a name that some file system would take for `.git`.
        let refused: Vec<_> =
            present.iter().copied().filter(|path| !modes.contains_key(path.as_path())).cloned().collect();
        if !refused.is_empty() {
            return Err(BranchError::BadPaths(refused));
        }

        let files: Vec<_> = present.into_iter().filter(|path| !tree.join(path).is_symlink()).collect();
        // The user's own attributes count here, so that no change can turn off a filter which encrypts.
        for (path, filter) in filters_of(&self.git(), &files).await? {
            if filter != "lfs" && self.has_filter(&filter) {
                let object = self.store_as_the_user(&tree.join(&path), &path).await?;
                let mode = modes.get(path.as_path()).unwrap_or(&"100644");
                let entry =
                    [format!("{mode} {object}\t").as_bytes(), path.as_os_str().as_bytes(), b"\0"].concat();
                git.output(&["update-index", "-z", "--index-info"], entry).await?;
            }
        }

        let filters = filters_of(&git, &files).await?.into_iter();
        let lfs_paths: Vec<_> = filters.filter(|(_, filter)| filter == "lfs").map(|(path, _)| path).collect();
        match lfs_paths.first() {
            Some(path) if !self.has_filter("lfs") => Err(BranchError::NoLfs(path.clone())),
            _ => Ok(lfs_paths),
        }
    }

    fn has_filter(&self, name: &str) -> bool {
        ["clean", "process", "required"]
            .iter()
            .any(|key| self.settings.get(&format!("filter.{name}.{key}")).is_some())
    }

    /// Stores `file` as git would if the user's work tree had it at `path`. Returns the object.
    pub(super) async fn store_as_the_user(&self, file: &Path, path: &Path) -> Result<String> {
        let (Some(file), Some(name)) = (file.to_str(), path.to_str()) else {
            return Err(BranchError::BadPaths(vec![path.into()]));
        };
        Ok(self.git().text(&["hash-object", "-w", &format!("--path={name}"), "--", file]).await?)
    }
}

/// Those of `paths` that have a filter, each with its name.
async fn filters_of(git: &Git<'_, impl GitRunner>, paths: &[&PathBuf]) -> Result<Vec<(PathBuf, String)>> {
    let listed = git.output(&["check-attr", "-z", "--stdin", "filter"], path_input(paths)).await?;
    let mut filters = Vec::new();
    let mut fields = listed.split(|byte| *byte == 0);
    while let (Some(path), Some(_), Some(filter)) = (fields.next(), fields.next(), fields.next()) {
        if !matches!(filter, b"unspecified" | b"unset" | b"set") {
            filters.push((path_of(path).into(), String::from_utf8_lossy(filter).into_owned()));
        }
    }
    Ok(filters)
}

/// Fills `tree` with the files that `change` leaves, and no others.
fn lay_out(change: &Change, tree: &Path) -> Result<()> {
    for file in &change.files {
        let Some(kind) = file.after else { continue };
        if !stays_inside(&file.path) || file.path.iter().any(is_git) || leads_through_a_link(tree, &file.path)
        {
            return Err(BranchError::BadPaths(vec![file.path.clone()]));
        }
        let (content, path) = (change.after(file), tree.join(&file.path));
        if let Some(parent) = path.parent() {
            fs::create_dir_all(parent).at("create", parent)?;
        }
        let written = if kind == FileKind::Link {
            fs::read(&content).and_then(|target| symlink(OsStr::from_bytes(&target), &path))
        } else {
            let mode = if kind == FileKind::Executable { 0o700 } else { 0o600 };
            fs::copy(&content, &path).and_then(|_| fs::set_permissions(&path, Permissions::from_mode(mode)))
        };
        written.at("write", &path)?;
    }
    Ok(())
}
