//! Which of the host's files a sandbox has. Every path is the same inside as outside.

use std::collections::BTreeMap;
use std::io;
use std::ops::Bound;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// What a sandbox has at a path. In order of strength: of two grants of one path, the later kind holds.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Access {
    /// Nothing, though the folder around it is granted.
    Hidden,
    /// In `full`, an empty folder in memory.
    Scratch,
    /// In `full`, a symbolic link on the way to a granted path.
    Link(PathBuf),
    /// Readable as far as it is for any user.
    System,
    /// Readable as it is for its owner.
    Read,
    /// Readable. In `full` it also takes writes, which are thrown away.
    Cache,
    /// In `full`, a read-only file with this text in place of the host's.
    Text(String),
    Write,
}

impl Access {
    /// Whether the host's own files are there.
    pub(super) fn shows_host(&self) -> bool {
        matches!(self, Self::System | Self::Read | Self::Cache | Self::Write)
    }

    /// Whether this grant changes anything inside `outer`.
    fn matters_within(&self, outer: Option<&Self>) -> bool {
        let Some(outer) = outer.filter(|outer| outer.shows_host()) else {
            // Nothing of the host's is there, so there is nothing to hide.
            return *self != Self::Hidden;
        };
        match self {
            Self::Hidden | Self::Text(_) => true,
            Self::Scratch | Self::Link(_) => false,
            Self::System | Self::Read | Self::Cache | Self::Write => self > outer,
        }
    }
}

/// How a path inside a writable folder is protected.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Protection {
    /// It cannot be renamed or removed.
    Pinned,
    /// It is pinned, and also read-only.
    Locked,
}

/// The paths that a sandbox is granted. For any path, the deepest grant at or above it holds.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Layout {
    grants: BTreeMap<PathBuf, Access>,
    protected: BTreeMap<PathBuf, Protection>,
}

impl Layout {
    /// Grants what `path` leads to now, if anything. The agent must not be able to redirect it.
    pub fn grant(&mut self, path: &Path, access: Access) {
        let Ok(real) = path.canonicalize() else { return };
        if !is_utf8(&real) {
            return;
        }
        if real != path && access != Access::Hidden {
            self.grant_links(path);
        }
        self.insert(real, access);
    }

    pub(super) fn insert(&mut self, path: PathBuf, access: Access) {
        if self.grants.get(&path).is_none_or(|known| *known < access) {
            self.grants.insert(path, access);
        }
    }

    /// Grants the symbolic links on the way to `path`. The recursion ends because `path` resolves.
    fn grant_links(&mut self, path: &Path) {
        for link in path.ancestors() {
            if let Ok(target) = link.read_link()
                && let Some(name) = link.file_name()
                && let Some(parent) = link.parent()
                && let Ok(parent) = parent.canonicalize()
                && is_utf8(&parent.join(name).join(&target))
            {
                self.grant_links(&parent.join(&target));
                self.insert(parent.join(name), Access::Link(target));
            }
        }
    }

    /// In `full`, makes a path inside a writable folder read-only.
    pub fn lock(&mut self, path: &Path) {
        if is_utf8(path) && self.is_writable(path) {
            self.protected.insert(path.into(), Protection::Locked);
        }
    }

    /// In `full`, keeps the folders above `path` from being renamed, which would let another take its place.
    pub fn pin_above(&mut self, path: &Path) {
        for folder in path.ancestors().skip(1) {
            if is_utf8(folder) && self.is_writable(folder) && !self.grants.contains_key(folder) {
                self.protected.entry(folder.into()).or_insert(Protection::Pinned);
            }
        }
    }

    /// Drops the grants that change nothing. So no grant is left whose path the agent could redirect.
    pub fn settle(&mut self) {
        for (path, access) in std::mem::take(&mut self.grants) {
            if access.matters_within(self.access(&path)) {
                self.pin_above(&path);
                self.grants.insert(path, access);
            }
        }
    }

    /// The grant that holds at `path`.
    pub fn access(&self, path: &Path) -> Option<&Access> {
        path.ancestors().find_map(|folder| self.grants.get(folder))
    }

    pub fn is_readable(&self, path: &Path) -> bool {
        self.access(path).is_some_and(Access::shows_host)
    }

    pub fn is_writable(&self, path: &Path) -> bool {
        self.access(path) == Some(&Access::Write)
    }

    /// Every grant, with folders before what is in them.
    pub(super) fn grants(&self) -> impl Iterator<Item = (&Path, &Access)> {
        self.grants.iter().map(|(path, access)| (path.as_path(), access))
    }

    /// The first path below `folder` where the host's own files must not show.
    pub(super) fn first_hidden_below(&self, folder: &Path) -> Option<&Path> {
        for (path, access) in self.grants.range::<Path, _>((Bound::Excluded(folder), Bound::Unbounded)) {
            if !path.starts_with(folder) {
                break;
            }
            if !access.shows_host() {
                return Some(path);
            }
        }
        None
    }

    /// The first granted path that has been removed from the host since it was granted.
    pub(super) fn find_removed(&self) -> Option<&Path> {
        for (path, access) in self.grants() {
            // These two are made inside the sandbox, whatever the host has.
            if matches!(access, Access::Scratch | Access::Link(_)) {
                continue;
            }
            if let Err(error) = path.symlink_metadata()
                && matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
            {
                return Some(path);
            }
        }
        None
    }

    pub(super) fn protected(&self) -> impl Iterator<Item = (&Path, Protection)> {
        self.protected.iter().map(|(path, protection)| (path.as_path(), *protection))
    }
}

/// A layout reaches the keeper as JSON, which cannot hold other paths.
fn is_utf8(path: &Path) -> bool {
    path.to_str().is_some()
}
