//! The user's objects, which every copy borrows.
//!
//! In a full sandbox the user's own paths show the copy. So the copies name the objects by links in a folder
//! of the run's, and a sandbox can mount each target there.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use shotclock_store::At;

use super::error::Result;
use super::files::create_parent;
use super::start::{Captured, History, Store, StoredPath};
use crate::repository::{Repository, is_object_folder, text_of};
use crate::settings::GitSettings;

/// A folder of the user's that git must be able to read at `link`.
#[derive(Clone, Debug, PartialEq)]
pub struct Borrowed {
    pub link: PathBuf,
    pub target: PathBuf,
}

impl History {
    /// All that the copies borrow through the folder `borrowed`.
    ///
    /// Git also looks for a further alternate at its own path, and complains if it is not there. So one that
    /// lies outside the root is listed a second time, with that path as its link.
    pub fn borrowed(&self, borrowed: &Path) -> Vec<Borrowed> {
        let mut all = Vec::new();
        for repository in &self.repositories {
            all.extend(repository.links(borrowed));
            for store in repository.stores.iter().skip(1).filter(|store| store.is_outside_root) {
                all.push(Borrowed { link: store.objects.0.clone(), target: store.objects.0.clone() });
            }
        }
        all
    }

    /// Makes the links in `borrowed` that are not there.
    pub fn link_borrowed(&self, borrowed: &Path) -> Result<()> {
        for repository in &self.repositories {
            repository.link_borrowed(borrowed)?;
        }
        Ok(())
    }
}

impl Captured {
    fn links(&self, borrowed: &Path) -> Vec<Borrowed> {
        let mut links = Vec::new();
        for (position, store) in self.stores.iter().enumerate() {
            let folder = self.store_folder(borrowed, position);
            links.push(Borrowed { link: folder.join("objects"), target: store.objects.0.clone() });
            // Git LFS looks for this folder beside each alternate.
            if let Some(StoredPath(target)) = &store.lfs_objects {
                links.push(Borrowed { link: folder.join("lfs/objects"), target: target.clone() });
            }
        }
        links
    }

    fn store_folder(&self, borrowed: &Path, position: usize) -> PathBuf {
        borrowed.join(format!("{}.{position}", self.number))
    }

    pub(super) fn link_borrowed(&self, borrowed: &Path) -> Result<()> {
        for Borrowed { link, target } in self.links(borrowed) {
            if link.read_link().is_ok_and(|found| found == target) {
                continue;
            }
            // Only a link or an empty mount point is removed, so that nothing of the user's ever is.
            _ = std::fs::remove_file(&link).or_else(|_| std::fs::remove_dir(&link));
            create_parent(&link)?;
            symlink(&target, &link).at("create", &link)?;
        }
        Ok(())
    }

    /// The content of a copy's `objects/info/alternates`.
    pub(super) fn alternates(&self, borrowed: &Path) -> Vec<u8> {
        let mut content = Vec::new();
        for position in 0..self.stores.len() {
            content.extend(self.store_folder(borrowed, position).join("objects").as_os_str().as_bytes());
            content.push(b'\n');
        }
        content
    }
}

/// The store of `repository`, and then those of its alternates, at any depth.
///
/// A sandbox is given these, and an earlier agent may have written the files and links that lead to them. So
/// only a folder that plainly holds objects counts.
pub(super) fn stores_of(repository: &Repository, settings: &GitSettings, root: &Path) -> Vec<Store> {
    let mut stores: Vec<Store> = Vec::new();
    let mut unsearched = vec![repository.common.join("objects")];
    while let Some(folder) = unsearched.pop() {
        let Ok(objects) = folder.canonicalize() else { continue };
        let is_own = stores.is_empty();
        let holds_objects = is_object_folder(&objects) || (is_own && objects.join("pack").is_dir());
        if !holds_objects || stores.iter().any(|store| store.objects.0 == objects) {
            continue;
        }
        let alternates = text_of(&objects.join("info/alternates")).unwrap_or_default();
        unsearched.extend(alternates.lines().rev().map(|line| objects.join(line)));

        let lfs = match settings.get("lfs.storage") {
            Some(storage) if is_own => repository.common.join(storage),
            _ => folder.with_file_name("lfs"),
        };
        let lfs_objects = lfs.join("objects").canonicalize().ok().filter(|real| real.ends_with("objects"));
        stores.push(Store {
            is_outside_root: !objects.starts_with(root),
            objects: StoredPath(objects),
            lfs_objects: lfs_objects.map(StoredPath),
        });
    }
    stores
}
