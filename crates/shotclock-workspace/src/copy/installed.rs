//! The ignored files that `setup` has written, which become part of the start.
//!
//! They are kept in a tree of their own. With overlays that is a layer below the agent's files and each clean copy.
//! Without, the agent keeps the originals, and each clean copy gets a copy.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use shotclock_core::change::Globs;
use shotclock_store::{At, copy_tree, json_file, write_atomically};

use super::compare::{Compare, Side};
use super::copy_dir::CopyDir;
use super::error::Result;
use super::layer::Layer;
use super::listing::{Entry, Role};
use super::private_copy::PrivateCopy;
use super::workers::Stop;

/// The outermost ignored files and folders that `setup` has written, from the root.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Installed(Vec<InstalledPath>);

#[derive(Debug, Serialize, Deserialize)]
struct InstalledPath(#[serde(with = "crate::paths::as_bytes")] PathBuf);

impl Installed {
    pub fn load(dir: &CopyDir) -> Result<Self> {
        Ok(json_file::read(&dir.installed_list())?.unwrap_or_default())
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().map(|path| path.0.as_path())
    }
}

impl PrivateCopy {
    /// Makes the ignored files that have been written so far part of the start. Nothing may be running in the copy.
    ///
    /// Unless they are `for_clean_copies` too, they are only noted.
    pub fn keep_installed(&self, include: &Globs, for_clean_copies: bool, stop: &Stop) -> Result<()> {
        let (work, tree, start) = (self.dir.work(), self.dir.installed(), self.dir.start());
        let (listing, origin) = (&self.listing, &self.origin);
        let compare =
            Compare { tree: &work, side: Side::Agent, start: &start, listing, origin, include, stop };
        let comparison = compare.run()?;
        let holds_work = |path: &Path| {
            let first_below = comparison.differences.range(path.to_owned()..).next();
            first_below.is_some_and(|(changed, _)| changed.starts_with(path)) || self.has_sources_at(path)
        };

        let layer = Layer { tree: &tree, top: &listing.top, start: &start, is_thin: true, stop };
        let mut installed = Installed::default();
        let mut pending: Vec<_> = comparison.dropped.iter().cloned().collect();
        while let Some(path) = pending.pop() {
            stop.check()?;
            let source = work.join(&path);
            if !holds_work(&path) {
                fs::create_dir_all(&tree).at("create", &tree)?;
                let place = layer.make_room(&path)?;
                if self.is_layered {
                    fs::rename(&source, place).at("move", &source)?;
                } else if for_clean_copies {
                    copy_tree(&source, &place)?;
                }
                installed.0.push(InstalledPath(path));
            } else if source.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
                let entries = source.read_dir().at("list", &source)?;
                pending.extend(entries.flatten().map(|entry| path.join(entry.file_name())));
            }
        }
        let list = self.dir.installed_list();
        Ok(write_atomically(&list, &serde_json::to_vec(&installed).at("write", &list)?)?)
    }

    /// Whether `setup` has written anything at `path`, which is in the user's folder.
    pub fn has_installed(&self, path: &Path) -> bool {
        let inside = path.strip_prefix(&self.origin.root);
        inside.is_ok_and(|inside| self.dir.installed().join(inside).symlink_metadata().is_ok())
    }

    fn has_sources_at(&self, path: &Path) -> bool {
        match self.listing.top.nearest(path) {
            Some(Entry::Folder(folder)) => !folder.is_ignored,
            Some(Entry::File(file) | Entry::LentFile(file)) => file.role != Role::Ignored,
            Some(Entry::LentFolder | Entry::LeftOut) | None => false,
        }
    }

    /// Gives a whole clean copy what was installed, in place of the start's own files there.
    pub(super) fn add_installed(&self, layer: &Layer<'_>) -> Result<()> {
        for path in Installed::load(&self.dir)?.paths() {
            layer.stop.check()?;
            let place = layer.make_room(path)?;
            if !self.is_layered {
                copy_tree(&self.dir.installed().join(path), &place)?;
            }
        }
        Ok(())
    }

    /// Without layers, what was installed lies among the agent's files, and must not be named as its work.
    pub(super) fn without_installed(&self, mut dropped: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
        if !self.is_layered {
            let installed = Installed::load(&self.dir)?;
            dropped.retain(|dropped| installed.paths().all(|path| !path.starts_with(dropped)));
        }
        Ok(dropped)
    }
}
