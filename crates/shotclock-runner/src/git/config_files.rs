//! The files of settings of a repository, its work trees and its submodules, any of which may hold a credential.
//!
//! No link is followed to find them, since an earlier agent's could lead to any file of the user's.

use std::path::{Path, PathBuf};

use super::Repository;
use super::repository::{is_git_folder, text_of};
use crate::credentials;

pub(crate) struct ConfigFile {
    pub path: PathBuf,
    pub text: String,
    is_the_main_one: bool,
}

impl ConfigFile {
    /// `None` if it holds no credential.
    pub fn without_credentials(&self) -> Option<String> {
        let text = credentials::left_out_of(&self.text)?;
        // `git submodule update` rewrites this line if it is there, and would fail on a read-only copy.
        let is_kept = |line: &&str| self.is_the_main_one || !line.trim_start().starts_with("worktree =");
        Some(text.split_inclusive('\n').filter(is_kept).collect())
    }
}

impl Repository {
    pub fn config_files(&self) -> Vec<ConfigFile> {
        let (main, mut paths) = (self.common.join("config"), Vec::new());
        let mut unsearched =
            work_trees_in(&self.top).iter().map(|tree| tree.join(".git")).collect::<Vec<_>>();
        unsearched.push(self.common.clone());
        while let Some(folder) = unsearched.pop() {
            if !folder.symlink_metadata().is_ok_and(|found| found.is_dir()) {
                continue;
            }
            if is_git_folder(|name| folder.join(name).exists()) {
                paths.extend(["config", "config.worktree"].map(|name| folder.join(name)));
                unsearched.extend(["modules", "worktrees"].map(|name| folder.join(name)));
            } else {
                unsearched
                    .extend(folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()));
            }
        }
        paths.retain(|path| *path == main || !path.is_symlink());
        let file =
            |path: PathBuf| Some(ConfigFile { text: text_of(&path)?, is_the_main_one: path == main, path });
        paths.into_iter().filter_map(file).collect()
    }
}

/// Those of submodules, at any depth. One that was cloned before it was added has its git folder there.
fn work_trees_in(top: &Path) -> Vec<PathBuf> {
    let (mut found, mut unsearched) = (Vec::new(), vec![top.to_owned()]);
    while let Some(tree) = unsearched.pop() {
        let listed = text_of(&tree.join(".gitmodules")).unwrap_or_default();
        for inner in
            listed.lines().filter_map(|line| line.trim().strip_prefix("path = ")).map(|path| tree.join(path))
        {
            let is_inside = inner.starts_with(&tree) && inner.canonicalize().is_ok_and(|real| real == inner);
            if is_inside && inner != tree && !found.contains(&inner) {
                found.push(inner.clone());
                unsearched.push(inner);
            }
        }
    }
    found
}
