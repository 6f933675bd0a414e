//! Which of the host's files a sandbox has. Every path is the same inside as outside.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// In order of strength: of two grants of one path, the later kind holds.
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
        match (self, outer.filter(|outer| outer.shows_host())) {
            (Self::Hidden, outer) => outer.is_some(),
            (Self::Text(_), _) | (_, None) => true,
            (Self::Scratch | Self::Link(_), Some(_)) => false,
            (inner, Some(outer)) => inner > outer,
        }
    }
}

/// For any path, the deepest grant at or above it holds.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Layout {
    grants: BTreeMap<PathBuf, Access>,
    /// Paths in writable folders that cannot be renamed or removed, and whether they are also read-only.
    held: BTreeMap<PathBuf, bool>,
}

impl Layout {
    /// Grants what `path` leads to now, if anything. The agent must not be able to redirect it.
    pub fn grant(&mut self, path: &Path, access: Access) {
        let Some(real) = path.canonicalize().ok().filter(|real| real.to_str().is_some()) else { return };
        if real != path && access != Access::Hidden {
            self.keep_links(path);
        }
        self.insert(real, access);
    }

    pub(super) fn insert(&mut self, path: PathBuf, access: Access) {
        if self.grants.get(&path).is_none_or(|known| *known < access) {
            self.grants.insert(path, access);
        }
    }

    /// `path` resolves, so its links have no loop.
    fn keep_links(&mut self, path: &Path) {
        for step in path.ancestors() {
            if let (Ok(target), Some(parent), Some(name)) =
                (step.read_link(), step.parent(), step.file_name())
                && let Ok(parent) = parent.canonicalize()
                && parent.join(name).join(&target).to_str().is_some()
            {
                self.keep_links(&parent.join(&target));
                self.insert(parent.join(name), Access::Link(target));
            }
        }
    }

    /// In `full`, makes a path inside a writable folder read-only.
    pub fn lock(&mut self, path: &Path) {
        if path.to_str().is_some() && self.is_writable(path) {
            self.held.insert(path.into(), true);
        }
    }

    /// In `full`, keeps the folders above `path` from being renamed, which would let another take its place.
    pub fn pin_above(&mut self, path: &Path) {
        for folder in path.ancestors().skip(1).filter(|folder| folder.to_str().is_some()) {
            if self.is_writable(folder) && !self.grants.contains_key(folder) {
                self.held.entry(folder.into()).or_insert(false);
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

    pub fn access(&self, path: &Path) -> Option<&Access> {
        path.ancestors().find_map(|folder| self.grants.get(folder))
    }

    pub fn is_readable(&self, path: &Path) -> bool {
        self.access(path).is_some_and(Access::shows_host)
    }

    pub fn is_writable(&self, path: &Path) -> bool {
        self.access(path) == Some(&Access::Write)
    }

    /// Folders before what is in them.
    pub(super) fn grants(&self) -> impl Iterator<Item = (&Path, &Access)> {
        self.grants.iter().map(|(path, access)| (path.as_path(), access))
    }

    /// The paths below `folder` where the host's own files must not show.
    pub(super) fn holes_in(&self, folder: &Path) -> impl Iterator<Item = (&PathBuf, &Access)> {
        let after = self.grants.range::<Path, _>((Bound::Excluded(folder), Bound::Unbounded));
        after.take_while(move |(path, _)| path.starts_with(folder)).filter(|(_, access)| !access.shows_host())
    }

    pub(super) fn held(&self) -> impl Iterator<Item = (&Path, bool)> {
        self.held.iter().map(|(path, read_only)| (path.as_path(), *read_only))
    }
}
