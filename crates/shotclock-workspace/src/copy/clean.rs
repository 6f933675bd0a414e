//! The trees that hold the start and a change, and nothing else that the agent did.

use std::fs;
use std::path::{Path, PathBuf};

use shotclock_sandbox::Mount;
use shotclock_store::{At, remove_tree};

use super::editables::Editable;
use super::error::Result;
use super::layer::Layer;
use super::listing::{Entry, Folder, Listing};
use super::mirror::{Method, Mirror, reset_folder};
use super::private_copy::PrivateCopy;
use super::workers::Stop;
use crate::change::Change;

/// The dates of the sources that a change leaves alone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Dating {
    /// As at the start, so that what was built from them is still good.
    #[default]
    Kept,
    /// Now, so that all is built again.
    Now,
}

/// How a clean copy is to differ from the start plus the change.
#[derive(Clone, Debug, Default)]
pub struct CleanOptions {
    pub dating: Dating,
    /// A folder whose files are laid over the workspace.
    pub hidden: Option<PathBuf>,
}

/// The start plus a change, for one check. It has no git folders yet.
#[derive(Clone, Debug)]
pub struct CleanCopy {
    /// All of its files or, if it is thin, the layer that is mounted on the start.
    pub tree: PathBuf,
    is_thin: bool,
}

impl PrivateCopy {
    /// Makes a clean copy, in place of the last one.
    pub fn clean_copy(&self, change: &Change, options: &CleanOptions, stop: &Stop) -> Result<CleanCopy> {
        let is_thin = self.is_layered && options.dating == Dating::Kept && options.hidden.is_none();
        let top = &self.listing.top;
        let tree = if is_thin { self.dir.thin_clean() } else { self.dir.clean() };
        if is_thin {
            remove_tree(&tree)?;
            fs::create_dir_all(&tree).at("create", &tree)?;
            reset_folder(&tree, top.mode)?;
        } else {
            let method = if options.dating == Dating::Now { Method::RestoreAsNew } else { Method::Restore };
            self.update(&tree, top.clone(), method, stop)?;
        }

        let layer = Layer { tree: &tree, top, start: &self.dir.start(), is_thin, stop };
        if !is_thin {
            self.add_installed(&layer)?;
        }
        for sources in self.editables().iter().map(Editable::sources) {
            if matches!(top.nearest(&sources), Some(Entry::Folder(_))) {
                layer.make_folders(&sources)?;
            }
        }
        layer.add_change(change)?;
        if let Some(hidden) = &options.hidden {
            layer.add_folder(hidden, &self.origin.prefix)?;
        }
        // The change may have removed the workspace's last file.
        let workspace = self.origin.workspace_in(&tree);
        if !is_thin && workspace.symlink_metadata().is_err() {
            fs::create_dir_all(&workspace).at("create", &workspace)?;
        }
        Ok(CleanCopy { tree, is_thin })
    }

    /// What a sandbox with mounts of its own has at the root's path, for one program that runs in `clean`.
    pub fn mount_clean(&self, clean: &CleanCopy) -> Result<Mount> {
        self.mount(&clean.tree, if clean.is_thin { vec![self.dir.start()] } else { Vec::new() })
    }

    /// Makes `tree` hold the start's sources and the change, with no ignored files.
    pub fn fill_preview(&self, tree: &Path, change: &Change, stop: &Stop) -> Result<()> {
        let mut top = self.listing.top.clone();
        top.remove_ignored();
        self.update(tree, top.clone(), Method::Restore, stop)?;
        Layer { tree, top: &top, start: &self.dir.start(), is_thin: false, stop }.add_change(change)
    }

    /// Makes `tree` hold `top` of the start. Returns the listing beside it, which says what can stay the next time.
    pub(super) fn update(
        &self,
        tree: &Path,
        mut top: Folder,
        method: Method,
        stop: &Stop,
    ) -> Result<PathBuf> {
        let saved = tree.with_extension("listing");
        let earlier = Listing::load(&saved).unwrap_or_default();
        Mirror { from: &self.dir.start(), to: tree, method, earlier: &earlier, stop }.update(&mut top)?;
        Listing { taken: self.listing.taken, top, ..Listing::default() }.save(&saved)?;
        Ok(saved)
    }
}
