//! The user's uncommitted work at the start. It outlasts the copy, since a branch can be asked for at any later time.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use shotclock_store::{At, PrivateDir, Result, create_private_dir, json_file, remove_tree};

use crate::paths::as_bytes;

/// The paths in which the start differs from the starting commit.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Uncommitted {
    pub(super) files: Vec<UncommittedFile>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct UncommittedFile {
    #[serde(with = "as_bytes")]
    pub path: PathBuf,
    /// It was only lent to the copy, so what it held is not kept.
    pub is_lent: bool,
}

impl Uncommitted {
    /// Keeps what the tree `start` has at `paths`. Nothing writes to its files, so they are linked.
    pub fn keep(
        private: &PrivateDir,
        start: &Path,
        paths: Vec<PathBuf>,
        is_lent: impl Fn(&Path) -> bool,
    ) -> Result<()> {
        remove_tree(&folder(private))?;
        if paths.is_empty() {
            return Ok(());
        }
        let tree = Self::tree(private);
        create_private_dir(&tree)?;
        let mut kept = Self::default();
        for path in paths {
            let is_lent = is_lent(&path);
            if !is_lent && !leads_through_a_link(start, &path) {
                link(&start.join(&path), &tree.join(&path))?;
            }
            kept.files.push(UncommittedFile { path, is_lent });
        }
        json_file::write(&folder(private).join("paths.json"), &kept)
    }

    pub(super) fn load(private: &PrivateDir) -> Result<Self> {
        Ok(json_file::read(&folder(private).join("paths.json"))?.unwrap_or_default())
    }

    /// The folder with the files. One that the user had deleted is not in it.
    pub(super) fn tree(private: &PrivateDir) -> PathBuf {
        folder(private).join("tree")
    }

    pub(super) fn paths(&self) -> Vec<PathBuf> {
        self.files.iter().map(|file| file.path.clone()).collect()
    }
}

fn folder(private: &PrivateDir) -> PathBuf {
    private.branch().join("uncommitted")
}

/// A tracked file is gone if a link has taken the place of its folder.
pub(super) fn leads_through_a_link(tree: &Path, path: &Path) -> bool {
    path.ancestors().skip(1).any(|folder| folder.file_name().is_some() && tree.join(folder).is_symlink())
}

/// Does nothing unless `from` is a file or a link.
fn link(from: &Path, to: &Path) -> Result<()> {
    let Some(found) = from.symlink_metadata().ok().filter(|found| !found.is_dir()) else { return Ok(()) };
    if let Some(parent) = to.parent() {
        fs::create_dir_all(parent).at("create", parent)?;
    }
    if found.is_symlink() {
        return fs::read_link(from).and_then(|target| symlink(target, to)).at("write", to);
    }
    fs::hard_link(from, to).or_else(|_| fs::copy(from, to).map(drop)).at("write", to)
}
