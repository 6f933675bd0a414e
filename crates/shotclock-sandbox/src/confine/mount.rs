//! Files that a sandbox has in place of the host's own.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// What [`Layout::mount`](super::Layout::mount) puts at a path.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Mount {
    /// This folder of the host's, read-only.
    Read(PathBuf),
    /// This folder of the host's.
    Write(PathBuf),
    Overlay(Overlay),
}

/// Folders laid over each other, of which only the top one is ever written.
///
/// The kernel keeps its marks in `user.overlay.*` attributes, and a character device 0:0 in any layer hides
/// that name in those below. Nothing is synced to the disk, not even by `fsync`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Overlay {
    /// The host's folder that `upper`, `work` and `lowers` are relative to.
    pub base: PathBuf,
    /// The layer that takes the writes.
    pub upper: PathBuf,
    /// An empty folder for the kernel, which serves one mount only. Folders with mode 000 are left in it.
    pub work: PathBuf,
    /// The layers below `upper`, from the top down.
    pub lowers: Vec<PathBuf>,
    /// The bottom layer. It may be anywhere, and may belong to another user than `base` does.
    pub live: Option<PathBuf>,
}

/// Where the writes to every [`Access::Cache`](super::Access::Cache) go. Each cache has its own path below each folder.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CacheLayers {
    /// The host's folder that the others are relative to.
    pub base: PathBuf,
    /// Takes the writes.
    pub upper: PathBuf,
    /// An unused path, for the kernel.
    pub work: PathBuf,
    /// What an earlier program had for `upper`, if there was one. It shows through, and is not written.
    pub earlier: PathBuf,
}

impl Mount {
    /// Replaces the paths of the host's folders with what they lead to now.
    pub(super) fn resolve_links(&mut self) {
        match self {
            Self::Read(folder) | Self::Write(folder) => resolve_links(folder),
            Self::Overlay(overlay) => {
                resolve_links(&mut overlay.base);
                if let Some(live) = &mut overlay.live {
                    resolve_links(live);
                }
            }
        }
    }
}

/// A folder that is missing stays as it is, to be named when the sandbox cannot be built.
fn resolve_links(folder: &mut PathBuf) {
    if let Ok(real) = folder.canonicalize() {
        *folder = real;
    }
}

impl Overlay {
    /// The host's paths of the folders inside `base`.
    pub(super) fn folders_in_base(&self) -> impl Iterator<Item = PathBuf> {
        [&self.upper, &self.work].into_iter().chain(&self.lowers).map(|folder| self.base.join(folder))
    }
}

/// Files of the host's that a grant is made from.
#[derive(Clone, Copy, Debug)]
pub(super) struct Source<'a> {
    /// Where the grant is, inside the sandbox.
    pub at: &'a Path,
    /// Where the files are, on the host.
    pub path: &'a Path,
    pub usage: Usage,
}

/// What a program does with a [`Source`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Usage {
    /// It reads what any user can.
    ReadAsAnyone,
    ReadAsOwner,
    /// It changes the files as their owner, but an overlay keeps the changes elsewhere.
    CopyOnWrite,
    Write,
}

impl Usage {
    /// Whether the grant is of no use to a program that is not the files' owner.
    pub fn needs_ownership(self) -> bool {
        matches!(self, Self::CopyOnWrite | Self::Write)
    }
}
