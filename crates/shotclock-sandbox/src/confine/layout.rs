//! Which of the host's files a sandbox has. But for a [`Mount`], a path is the same inside as outside.

use std::collections::BTreeMap;
use std::io;
use std::ops::Bound;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::access::Access;
use super::mount::{CacheLayers, Mount, Overlay, Source, Usage};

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
    /// Without these, the writes to caches are kept in memory.
    cache_layers: Option<CacheLayers>,
    /// Whether no other user can reach anything that the sandbox can write to.
    pub is_out_of_others_reach: bool,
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

    /// In `full`, puts other files at `at`, in place of any grant of that path or earlier mount there.
    ///
    /// `at` is taken as it is, and need not exist. Of the grants below it, those that show the host's files are
    /// dropped, and what is hidden stays hidden. So the first mount at a path belongs before [`Self::settle`],
    /// which forgets what there is no need to hide. The agent must not be able to redirect the mount's folders.
    pub fn mount(&mut self, at: &Path, mut mount: Mount) {
        mount.resolve_links();
        self.grants.insert(at.into(), Access::Mount(mount));
        self.hide_layers();
        self.settle_from(at);
    }

    /// In `full`, puts the host's `folder` at `at`, beneath whatever is granted below `at`. Returns false, and does
    /// nothing, if `at` itself is granted or lies in a writable folder. It belongs after [`Self::settle`].
    pub fn keep_in(&mut self, at: &Path, folder: &Path) -> bool {
        let is_granted =
            self.grants.get(at).is_some_and(|access| !matches!(access, Access::Hidden | Access::Scratch));
        if is_granted || at.parent().is_some_and(|folder| self.is_writable(folder)) {
            return false;
        }
        self.grants.retain(|path, access| *access != Access::Scratch || !path.starts_with(at));
        self.grants.insert(at.into(), Access::Kept(folder.into()));
        self.move_links_down(at);
        true
    }

    /// Replaces each link below `at` that only leads towards grants with a link to each of those. Its own place can
    /// then be a folder that takes writes, as a `~/.cache` must that the user has moved to another disk.
    fn move_links_down(&mut self, at: &Path) {
        let is_link =
            |(path, access): &(&Path, &Access)| matches!(access, Access::Link(_)) && path.starts_with(at);
        let links: Vec<PathBuf> = self.grants().filter(is_link).map(|(path, _)| path.into()).collect();
        for link in links {
            let Ok(real) = link.canonicalize() else { continue };
            if self.is_readable(&real) || self.grants.contains_key(&real) {
                continue;
            }
            self.grants.remove(&link);
            let mut targets: Vec<PathBuf> =
                self.grants.keys().filter(|path| path.starts_with(&real)).cloned().collect();
            targets.dedup_by(|inner, outer| inner.starts_with(outer));
            for target in targets {
                self.grants
                    .insert(link.join(target.strip_prefix(&real).unwrap_or(&target)), Access::Link(target));
            }
        }
    }

    pub fn set_cache_layers(&mut self, layers: CacheLayers) {
        if self.grants.values().any(|access| *access == Access::Cache) {
            self.cache_layers = Some(layers);
        }
    }

    pub(super) fn cache_layers(&self) -> Option<&CacheLayers> {
        self.cache_layers.as_ref()
    }

    /// Hides the folders that overlays are made from, where a grant of the host's files would show them.
    fn hide_layers(&mut self) {
        let mut folders = Vec::new();
        for (_, overlay) in self.overlays() {
            folders.push(overlay.base.clone());
            folders.extend(overlay.live.clone());
        }
        for folder in folders {
            if self.access(&folder).is_some_and(Access::shows_host) {
                self.pin_above(&folder);
                self.grants.insert(folder, Access::Hidden);
            }
        }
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

    /// In `full`, makes a path inside a writable folder read-only. A link cannot then be replaced either.
    pub fn lock(&mut self, path: &Path) {
        if is_utf8(path) && self.is_writable(path) {
            self.protected.insert(path.into(), Protection::Locked);
        }
    }

    /// In `full`, keeps the folders above `path` from being renamed, which would let another take its place.
    fn pin_above(&mut self, path: &Path) {
        for folder in path.ancestors().skip(1) {
            if is_utf8(folder) && self.is_writable(folder) && !self.grants.contains_key(folder) {
                self.protected.entry(folder.into()).or_insert(Protection::Pinned);
            }
        }
    }

    /// Drops the grants that change nothing. So no grant is left whose path the agent could redirect.
    pub fn settle(&mut self) {
        self.hide_layers();
        self.settle_from(Path::new("/"));
    }

    /// Settles the grants at and below `folder`.
    fn settle_from(&mut self, folder: &Path) {
        for (path, access) in std::mem::take(&mut self.grants) {
            if !path.starts_with(folder) {
                self.grants.insert(path, access);
            } else if access.matters_within(self.access(&path)) {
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
        self.access(path).is_some_and(Access::has_files)
    }

    pub fn is_writable(&self, path: &Path) -> bool {
        self.access(path).is_some_and(Access::keeps_writes)
    }

    /// Whether the folder around `path` has a mount's files, and not the host's.
    pub(super) fn is_below_mount(&self, path: &Path) -> bool {
        matches!(path.parent().and_then(|folder| self.access(folder)), Some(Access::Mount(_)))
    }

    /// Whether the folder around `path` is one of [`Self::keep_in`], where an earlier program may have left anything.
    pub(super) fn is_below_kept(&self, path: &Path) -> bool {
        matches!(path.parent().and_then(|folder| self.access(folder)), Some(Access::Kept(_)))
    }

    /// Every grant, with folders before what is in them.
    pub(super) fn grants(&self) -> impl Iterator<Item = (&Path, &Access)> {
        self.grants.iter().map(|(path, access)| (path.as_path(), access))
    }

    /// The host's files that the grants are made from.
    pub(super) fn sources(&self) -> impl Iterator<Item = Source<'_>> {
        let layers = self.cache_layers.iter().map(|layers| Source {
            at: &layers.base,
            path: &layers.base,
            usage: Usage::Write,
        });
        self.grants().flat_map(|(at, access)| access.sources(at)).chain(layers)
    }

    /// Every overlay, with its path in the sandbox.
    pub(super) fn overlays(&self) -> impl Iterator<Item = (&Path, &Overlay)> {
        self.grants().filter_map(|(at, access)| match access {
            Access::Mount(Mount::Overlay(overlay)) => Some((at, overlay)),
            _ => None,
        })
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

    /// The first of the host's files that are granted or mounted, and that has been removed since.
    pub(crate) fn find_removed_source(&self) -> Option<PathBuf> {
        self.sources().map(|source| source.path).find(|path| is_removed(path)).map(Into::into)
    }

    /// The first of the host's paths that the grants need, and that has been removed since they were given.
    pub(super) fn find_removed(&self) -> Option<PathBuf> {
        let mut needed = Vec::new();
        for (path, access) in self.grants() {
            match access {
                Access::Mount(Mount::Overlay(overlay)) => needed.extend(overlay.folders_in_base()),
                // These are mounted on what the host has there.
                Access::Hidden | Access::Text(_) if !self.is_below_mount(path) => needed.push(path.into()),
                _ => {}
            }
        }
        self.find_removed_source().or_else(|| needed.into_iter().find(|path| is_removed(path)))
    }

    pub(super) fn protected(&self) -> impl Iterator<Item = (&Path, Protection)> {
        self.protected.iter().map(|(path, protection)| (path.as_path(), *protection))
    }
}

fn is_removed(path: &Path) -> bool {
    path.symlink_metadata()
        .is_err_and(|error| matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory))
}

/// A layout reaches the keeper as JSON, which cannot hold other paths.
fn is_utf8(path: &Path) -> bool {
    path.to_str().is_some()
}
