//! The kinds of grant.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::mount::{Mount, Source, Usage};

/// What a sandbox has at a path. In order of strength: of two grants of one path, the later kind holds.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Access {
    /// Nothing, though the folder around it is granted.
    Hidden,
    /// In `full`, an empty folder in memory.
    Scratch,
    /// In `full`, like `Scratch`, but kept in this folder of the host's. [`Layout::keep_in`](super::Layout::keep_in)
    /// grants this.
    Kept(PathBuf),
    /// In `full`, a symbolic link on the way to a granted path.
    Link(PathBuf),
    /// Readable as far as it is for any user.
    System,
    /// Readable as it is for its owner.
    Read,
    /// Readable. In `full` it also takes writes, which never reach the host's files.
    Cache,
    /// In `full`, a read-only file with this text in place of the host's.
    Text(String),
    Write,
    /// In `full`, other files than the host has there. [`Layout::mount`](super::Layout::mount) grants this.
    Mount(Mount),
}

impl Access {
    /// Whether the host's own files are there.
    pub(super) fn shows_host(&self) -> bool {
        matches!(self, Self::System | Self::Read | Self::Cache | Self::Write)
    }

    /// Whether there are files from the host, be they those of this path or of another.
    pub(super) fn has_files(&self) -> bool {
        self.shows_host() || matches!(self, Self::Mount(_))
    }

    /// Whether what is written there outlasts the sandbox.
    pub(super) fn keeps_writes(&self) -> bool {
        matches!(self, Self::Write | Self::Mount(Mount::Write(_) | Mount::Overlay(_)))
    }

    /// The host's files that this grant is made from, if it is given at `at`.
    pub(super) fn sources<'a>(&'a self, at: &'a Path) -> Vec<Source<'a>> {
        let source = |path: &'a Path, usage| Source { at, path, usage };
        match self {
            Self::Hidden | Self::Scratch | Self::Link(_) | Self::Text(_) => Vec::new(),
            Self::System => vec![source(at, Usage::ReadAsAnyone)],
            Self::Read | Self::Cache => vec![source(at, Usage::ReadAsOwner)],
            Self::Write => vec![source(at, Usage::Write)],
            Self::Mount(Mount::Read(folder)) => vec![source(folder, Usage::ReadAsOwner)],
            Self::Kept(folder) | Self::Mount(Mount::Write(folder)) => vec![source(folder, Usage::Write)],
            Self::Mount(Mount::Overlay(overlay)) => {
                let mut sources = vec![source(&overlay.base, Usage::Write)];
                if let Some(live) = &overlay.live {
                    sources.push(source(live, Usage::CopyOnWrite));
                }
                sources
            }
        }
    }

    /// Whether this grant changes anything inside `outer`.
    pub(super) fn matters_within(&self, outer: Option<&Self>) -> bool {
        let Some(outer) = outer.filter(|outer| outer.has_files()) else {
            // Nothing of the host's is there, so there is nothing to hide.
            return *self != Self::Hidden;
        };
        match self {
            Self::Hidden | Self::Kept(_) | Self::Text(_) | Self::Mount(_) => true,
            Self::Scratch | Self::Link(_) => false,
            Self::System | Self::Read | Self::Cache | Self::Write => self > outer,
        }
    }
}
