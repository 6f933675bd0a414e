//! Freeing what a run no longer needs of its copy.

use std::fs;

use shotclock_store::{At, Home, remove_tree};

use super::error::Result;
use super::mirror::{Method, Mirror};
use super::private_copy::PrivateCopy;
use super::spare::{MIN_ENTRIES, Shelf};
use super::workers::Stop;

impl PrivateCopy {
    pub(super) fn is_worth_keeping(&self) -> bool {
        self.listing.top.size().entries >= MIN_ENTRIES
    }

    /// Removes all but what a later runner needs.
    pub fn put_away(&self) -> Result<()> {
        remove_tree(&self.dir.scratch())?;
        Ok(remove_tree(&self.dir.clean())?)
    }

    /// Frees the copy, or makes it the workspace's spare, with nothing of the agent's left in it.
    pub fn release(&self, home: &Home, stop: &Stop) -> Result<()> {
        // What a kill leaves of it from here on must not be taken for the agent's work.
        remove_tree(&self.dir.settings())?;
        if let Some(shelf) = Shelf::of(&self.origin.root, home)
            && self.is_worth_keeping()
            && shelf.has_room()
            && self.restore(stop).is_ok()
        {
            shelf.put_back(self.dir.path());
        }
        Ok(remove_tree(self.dir.path())?)
    }

    fn restore(&self, stop: &Stop) -> Result<()> {
        let mut kept = vec![self.dir.start(), self.dir.work(), self.dir.listing()];
        // With no overlay every check needs a whole copy, which is as slow to make as the others.
        if !self.is_layered && self.dir.clean().exists() {
            kept.push(self.update(&self.dir.clean(), self.listing.top.clone(), Method::Restore, stop)?);
            kept.push(self.dir.clean());
        }
        for entry in fs::read_dir(self.dir.path()).at("list", self.dir.path())?.flatten() {
            if !kept.contains(&entry.path()) {
                remove_tree(&entry.path())?;
            }
        }
        let mut listing = self.listing.clone();
        let (from, to) = (&self.dir.start(), &self.dir.work());
        Mirror { from, to, method: Method::Restore, earlier: &self.listing, stop }
            .update(&mut listing.top)?;
        Ok(listing.save(&self.dir.listing())?)
    }
}
