//! Keeping the start of a run whose change is not applied, and making the agent's files from it again.

use std::fs;
use std::path::{Path, PathBuf};

use shotclock_store::{At, Home, create_private_dir, remove_tree};

use super::copy_dir::CopyDir;
use super::error::Result;
use super::layer::Layer;
use super::listing::Listing;
use super::mirror::{Method, Mirror};
use super::private_copy::PrivateCopy;
use super::workers::Stop;
use crate::change::Change;

impl PrivateCopy {
    /// Frees all but the start. The rest may become the workspace's spare, with links to the start's files.
    pub fn keep_only_start(&self, home: &Home, stop: &Stop) -> Result<()> {
        if self.is_worth_keeping() {
            // Without a spare, the next run is only slower.
            _ = self.split_off_spare(stop).and_then(|spare| spare.release(home, stop));
        }
        free_all_but_start(&self.dir)
    }

    fn split_off_spare(&self, stop: &Stop) -> Result<Self> {
        let spare = CopyDir::at(&self.dir.scratch().join("spare"));
        create_private_dir(spare.path())?;
        let (from, to, earlier) = (&self.dir.start(), &spare.start(), &Listing::default());
        Mirror { from, to, method: Method::HardLink, earlier, stop }.update(&mut self.listing.top.clone())?;
        for (from, to) in working_trees(&self.dir).into_iter().zip(working_trees(&spare)) {
            if from.exists() {
                fs::rename(&from, to).at("move", &from)?;
            }
        }
        Self::create(spare, self.origin.clone(), self.listing.clone(), self.is_layered)
    }

    /// Opens the copy in `dir`, with the agent's files made anew from its start. They have no git folders yet.
    pub fn restart(dir: &Path, stop: &Stop) -> Result<Self> {
        let Self { dir, origin, mut listing, is_layered, .. } = Self::open(dir)?;
        free_all_but_start(&dir)?;
        let (from, to, earlier) = (&dir.start(), &dir.work(), &Listing::default());
        Mirror { from, to, method: Method::Restore, earlier, stop }.update(&mut listing.top)?;
        Self::create(dir, origin, listing, is_layered)
    }

    /// Lays `change` over the agent's files, which must be as the start has them.
    pub fn add_to_work(&self, change: &Change, stop: &Stop) -> Result<()> {
        let (tree, start) = (&self.dir.work(), &self.dir.start());
        Layer { tree, top: &self.listing.top, start, is_thin: false, stop }.add_change(change)?;
        // The change may have removed the workspace's last file.
        let workspace = self.origin.workspace_in(tree);
        if workspace.symlink_metadata().is_err() {
            fs::create_dir_all(&workspace).at("create", &workspace)?;
        }
        Ok(())
    }
}

/// The agent's files, and the clean copy with its listing.
fn working_trees(dir: &CopyDir) -> [PathBuf; 3] {
    [dir.work(), dir.clean().with_extension("listing"), dir.clean()]
}

fn free_all_but_start(dir: &CopyDir) -> Result<()> {
    for path in working_trees(dir).into_iter().chain([dir.scratch(), dir.installed_list(), dir.installed()]) {
        remove_tree(&path)?;
    }
    Ok(())
}
