//! The configuration files of a repository, its work trees and its submodules. Any may hold a credential.
//!
//! No link is followed to find them, since an earlier agent's link could lead to any file of the user's.

use std::path::{Path, PathBuf};

use crate::credentials;
use crate::repository::{Repository, is_git_folder, text_of};

/// One of git's configuration files, and its text.
#[derive(Debug)]
pub struct ConfigFile {
    pub path: PathBuf,
    pub text: String,
    is_main: bool,
}

impl ConfigFile {
    /// `None` if the file holds no credential.
    pub fn without_credentials(&self) -> Option<String> {
        let text = credentials::strip(&self.text)?;
        // `git submodule update` rewrites the `worktree` line if it is there, and would fail on a read-only copy.
        let is_kept = |line: &&str| self.is_main || !line.trim_start().starts_with("worktree =");
        Some(text.split_inclusive('\n').filter(is_kept).collect())
    }
}

impl Repository {
    pub fn config_files(&self) -> Vec<ConfigFile> {
        let main = self.common.join("config");
        let mut files = Vec::new();
        for folder in self.git_folders() {
            for path in [folder.join("config"), folder.join("config.worktree")] {
                let is_main = path == main;
                if (is_main || !path.is_symlink())
                    && let Some(text) = text_of(&path)
                {
                    files.push(ConfigFile { path, text, is_main });
                }
            }
        }
        files
    }

    fn git_folders(&self) -> Vec<PathBuf> {
        let mut found = Vec::new();
        // A submodule that was cloned before it was added has its git folder in its work tree.
        let mut unsearched: Vec<_> =
            submodule_trees(&self.top).iter().map(|tree| tree.join(".git")).collect();
        unsearched.push(self.common.clone());
        while let Some(folder) = unsearched.pop() {
            if !folder.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
                continue;
            }
            if is_git_folder(|name| folder.join(name).exists()) {
                unsearched.extend([folder.join("modules"), folder.join("worktrees")]);
                found.push(folder);
            } else if let Ok(entries) = folder.read_dir() {
                unsearched.extend(entries.flatten().map(|entry| entry.path()));
            }
        }
        found
    }
}

/// The work trees of the submodules below `top`, at any depth.
fn submodule_trees(top: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    let mut unsearched = vec![top.to_owned()];
    while let Some(tree) = unsearched.pop() {
        let Some(modules) = text_of(&tree.join(".gitmodules")) else { continue };
        for line in modules.lines() {
            let Some(path) = line.trim().strip_prefix("path = ") else { continue };
            let inner = tree.join(path);
            let is_inside = inner.starts_with(&tree) && inner.canonicalize().is_ok_and(|real| real == inner);
            if is_inside && inner != tree && !found.contains(&inner) {
                found.push(inner.clone());
                unsearched.push(inner);
            }
        }
    }
    found
}
