//! The folder that holds one run's copies.

use std::path::{Path, PathBuf};

use shotclock_sandbox::{Mount, Overlay};
use shotclock_store::{At, create_private_dir};
use tempfile::TempDir;

use super::error::Result;

/// The names in a copy's folder.
#[derive(Clone, Debug)]
pub(super) struct CopyDir(PathBuf);

impl CopyDir {
    pub fn at(path: &Path) -> Self {
        Self(path.into())
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn start(&self) -> PathBuf {
        self.0.join("start")
    }

    pub fn work(&self) -> PathBuf {
        self.0.join("work")
    }

    pub fn installed(&self) -> PathBuf {
        self.0.join("installed")
    }

    pub fn installed_list(&self) -> PathBuf {
        self.0.join("installed.json")
    }

    pub fn clean(&self) -> PathBuf {
        self.0.join("clean")
    }

    pub fn thin_clean(&self) -> PathBuf {
        self.scratch().join("clean")
    }

    pub fn listing(&self) -> PathBuf {
        self.0.join("listing.bin")
    }

    pub fn settings(&self) -> PathBuf {
        self.0.join("copy.json")
    }

    pub fn scratch(&self) -> PathBuf {
        self.0.join("scratch")
    }

    pub fn mask(&self) -> PathBuf {
        self.scratch().join("mask")
    }

    /// Makes an empty folder that lasts until the runner ends.
    pub fn new_scratch(&self) -> Result<PathBuf> {
        Ok(self.new_temporary()?.keep())
    }

    /// Makes an empty folder that lasts until it is dropped.
    pub fn new_temporary(&self) -> Result<TempDir> {
        create_private_dir(&self.scratch())?;
        Ok(tempfile::tempdir_in(self.scratch()).at("fill", &self.scratch())?)
    }

    /// An overlay of `upper` on `lowers`, and on the user's folder through the mask.
    pub fn overlay(&self, upper: &Path, mut lowers: Vec<PathBuf>, live: Option<&PathBuf>) -> Result<Mount> {
        if live.is_some() {
            lowers.push(self.mask());
        }
        let inside = |path: &Path| path.strip_prefix(&self.0).unwrap_or(path).to_owned();
        Ok(Mount::Overlay(Overlay {
            base: self.0.clone(),
            upper: inside(upper),
            work: inside(&self.new_scratch()?),
            lowers: lowers.iter().map(|lower| inside(lower)).collect(),
            live: live.cloned(),
        }))
    }

    /// An overlay to probe, to learn whether this machine takes one here.
    pub fn trial_overlay(&self, live: Option<&PathBuf>) -> Result<Mount> {
        self.overlay(&self.work(), vec![self.start()], live)
    }
}
