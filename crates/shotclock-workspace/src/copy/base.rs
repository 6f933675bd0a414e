//! Keeping the start of a run whose change is not applied, and making the agent's files from it again.

use std::fs;
use std::path::Path;

use shotclock_store::{At, remove_tree};

use super::copy_dir::CopyDir;
use super::error::Result;
use super::layer::Layer;
use super::listing::Listing;
use super::mirror::{Method, Mirror};
use super::private_copy::PrivateCopy;
use super::workers::Stop;
use crate::change::Change;

impl PrivateCopy {
    /// Frees all but the start.
    pub fn keep_only_start(&self) -> Result<()> {
        free_all_but_start(&self.dir)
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

fn free_all_but_start(dir: &CopyDir) -> Result<()> {
    let clean_listing = dir.clean().with_extension("listing");
    for path in [dir.scratch(), clean_listing, dir.clean(), dir.work(), dir.installed_list(), dir.installed()]
    {
        remove_tree(&path)?;
    }
    Ok(())
}
