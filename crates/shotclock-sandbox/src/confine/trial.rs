//! Trying out a layout's overlays on layers that are thrown away.
//!
//! That an overlay mounts proves little. The kernel makes it read-only if it cannot use the work folder, and
//! where extended attributes cannot be set it fails only when a lower folder is replaced.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::error::{Result, StepContext};
use super::layout::Layout;
use super::mount::{Mount, Overlay};

/// The folder that a trial's lower layer holds.
const FOLDER: &str = ".overlay-trial";
const FILE: &str = ".overlay-trial/file";

/// The host's folders that hold a trial's layers. They are removed when this is dropped.
pub(crate) struct TrialLayers(Vec<PathBuf>);

impl TrialLayers {
    /// Gives each overlay of `layout` new layers, inside its work folder. Only the live layer stays.
    pub fn swap_into(layout: &mut Layout) -> io::Result<Self> {
        let mut made = Self(Vec::new());
        for (at, overlay) in layout.clone().overlays() {
            let trial = overlay.work.join("trial");
            made.0.push(overlay.base.join(&trial));
            let overlay = Overlay {
                upper: trial.join("upper"),
                work: trial.join("work"),
                lowers: vec![trial.join("lower")],
                ..overlay.clone()
            };
            for folder in overlay.folders_in_base() {
                fs::create_dir_all(folder)?;
            }
            let lower = overlay.base.join(&overlay.lowers[0]);
            fs::create_dir_all(lower.join(FOLDER))?;
            fs::write(lower.join(FILE), "lower")?;
            layout.mount(at, Mount::Overlay(overlay));
        }
        Ok(made)
    }
}

impl Drop for TrialLayers {
    fn drop(&mut self) {
        for folder in &self.0 {
            _ = open_up(folder).and_then(|()| fs::remove_dir_all(folder));
        }
    }
}

/// The kernel leaves folders with mode 000 in a work folder.
fn open_up(folder: &Path) -> io::Result<()> {
    fs::set_permissions(folder, Permissions::from_mode(0o700))?;
    for entry in folder.read_dir()? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            open_up(&entry.path())?;
        }
    }
    Ok(())
}

/// To be called inside a sandbox that has [`TrialLayers`].
pub(crate) fn try_overlays(layout: &Layout) -> Result<()> {
    for (at, _) in layout.overlays() {
        replace_lower_folder(at).step(format_args!("change files in the overlay at {}", at.display()))?;
    }
    Ok(())
}

fn replace_lower_folder(at: &Path) -> io::Result<()> {
    fs::write(at.join(FILE), "upper")?;
    fs::remove_dir_all(at.join(FOLDER))?;
    fs::create_dir(at.join(FOLDER))?;
    if at.join(FILE).try_exists()? {
        return Err(io::Error::other("a removed file came back"));
    }
    Ok(())
}
