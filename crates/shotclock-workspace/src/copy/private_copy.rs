//! A private copy that has been made: what its start holds, and how it is mounted.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use shotclock_sandbox::Mount;
use shotclock_store::{At, json_file, remove_tree, write_atomically};

use super::copy_dir::CopyDir;
use super::editables::Editable;
use super::error::{CopyError, Result};
use super::files::metadata_of;
use super::ignore::Ignores;
use super::listing::{Entry, Listing, Role, Stamp, boot_id};
use super::mask::{Mask, MaskWatcher};
use super::origin::Origin;

/// What a later runner needs beside the listing.
#[derive(Debug, Serialize, Deserialize)]
struct Settings {
    origin: Origin,
    is_layered: bool,
}

/// The start of a private run, and the agent's copy of it.
#[derive(Debug)]
pub struct PrivateCopy {
    pub(super) dir: CopyDir,
    pub(super) origin: Origin,
    /// The start, with the stamps of the agent's files as they were made.
    pub(super) listing: Listing,
    /// Whether the sandbox can mount an overlay on this copy.
    pub(super) is_layered: bool,
    mask: Mask,
}

impl PrivateCopy {
    pub(super) fn create(dir: CopyDir, origin: Origin, listing: Listing, is_layered: bool) -> Result<Self> {
        let settings = Settings { origin, is_layered };
        listing.save(&dir.listing())?;
        write_atomically(&dir.settings(), &serde_json::to_vec(&settings).at("write", &dir.settings())?)?;
        Ok(Self::new(dir, settings, listing))
    }

    /// The copy that an earlier runner has made in `dir`.
    pub fn open(dir: &Path) -> Result<Self> {
        let dir = CopyDir::at(dir);
        let settings =
            json_file::read(&dir.settings())?.ok_or(io::ErrorKind::NotFound).at("read", &dir.settings())?;
        let listing = Listing::load(&dir.listing())?;
        if listing.boot != boot_id()
            && let Some(path) = first_truncated(&dir, &listing)
        {
            return Err(CopyError::Truncated(path));
        }
        remove_tree(&dir.scratch())?;
        Ok(Self::new(dir, settings, listing))
    }

    /// Whether `dir` has a copy that is whole, and has not been released.
    pub fn is_in(dir: &Path) -> bool {
        CopyDir::at(dir).settings().exists()
    }

    fn new(dir: CopyDir, Settings { origin, is_layered }: Settings, listing: Listing) -> Self {
        let mask = Mask::of(&listing.top, &origin.root, &dir.mask());
        Self { dir, origin, listing, is_layered, mask }
    }

    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    /// The sources as they were, with no git folder.
    pub fn start(&self) -> PathBuf {
        self.dir.start()
    }

    /// The agent's files. Git must not be run there on the host.
    pub fn work(&self) -> PathBuf {
        self.dir.work()
    }

    /// Makes an empty folder that lasts until the runner ends.
    pub fn new_scratch(&self) -> Result<PathBuf> {
        self.dir.new_scratch()
    }

    /// The folders below the root that have a `.git`.
    pub fn nested_repositories(&self) -> Vec<PathBuf> {
        let mut found = Vec::new();
        self.listing.top.visit(&mut PathBuf::new(), &mut |path, entry| {
            if matches!(entry, Entry::Folder(folder) if folder.is_repository) {
                found.push(path.into());
            }
        });
        found
    }

    /// Whether the start has a file that is neither tracked nor ignored.
    pub fn has_untracked_files(&self) -> bool {
        !self.untracked_files().is_empty()
    }

    /// The files of the start that are neither tracked nor ignored.
    pub fn untracked_files(&self) -> Vec<PathBuf> {
        let mut found = Vec::new();
        self.listing.top.visit(&mut PathBuf::new(), &mut |path, entry| {
            if matches!(entry, Entry::File(file) | Entry::LentFile(file) if file.role == Role::Untracked) {
                found.push(path.into());
            }
        });
        found
    }

    /// Whether the file at `path` shows through from the user's folder, and so is not in the start's tree.
    pub fn is_lent(&self, path: &Path) -> bool {
        matches!(self.listing.top.nearest(path), Some(Entry::LentFolder | Entry::LentFile(_)))
    }

    /// Whether the start has a file at `path` that was neither tracked nor ignored.
    pub fn was_untracked(&self, path: &Path) -> bool {
        let entry = self.listing.top.nearest(path);
        matches!(entry, Some(Entry::File(file) | Entry::LentFile(file)) if file.role == Role::Untracked)
    }

    /// Whether the start has anything at `path`, which starts from the workspace.
    pub fn had(&self, path: &Path) -> bool {
        let path = self.origin.prefix.join(path);
        let tree = if self.is_lent(&path) { &self.origin.root } else { &self.dir.start() };
        tree.join(path).symlink_metadata().is_ok()
    }

    /// Whether a file at `path` was ignored at the start, or would have been.
    pub fn was_ignored(&self, path: &Path) -> bool {
        match self.listing.top.nearest(path) {
            Some(Entry::File(file) | Entry::LentFile(file)) => return file.role == Role::Ignored,
            Some(Entry::LentFolder | Entry::LeftOut) => return true,
            Some(Entry::Folder(_)) | None => {}
        }
        let mut folder = Some(&self.listing.top);
        let mut reached = PathBuf::new();
        let mut ignores = Ignores::default().with(&reached, &self.listing.base_ignores);
        for name in path {
            if let Some(listed) = folder {
                ignores = ignores.with(&reached, &listed.ignores);
                folder = listed.folder(name);
            }
            reached.push(name);
            if folder.is_some_and(|folder| folder.is_ignored) || ignores.ignore(&reached, reached != path) {
                return true;
            }
        }
        false
    }

    /// What a sandbox with mounts of its own has at the root's path, for one start of the agent.
    pub fn mount_work(&self) -> Result<Mount> {
        self.mount(&self.dir.work(), Vec::new())
    }

    /// `tree` on top of `lowers`, with what is lent showing through.
    pub(super) fn mount(&self, tree: &Path, mut lowers: Vec<PathBuf>) -> Result<Mount> {
        if self.is_layered && self.dir.installed().exists() {
            lowers.insert(0, self.dir.installed());
        }
        if self.mask.is_empty() && lowers.is_empty() {
            return Ok(Mount::Write(tree.into()));
        }
        self.mask.refresh()?;
        let editables = self.editables();
        if !editables.is_empty() {
            let notes = self.dir.new_scratch()?;
            let trees: Vec<_> = [tree].into_iter().chain(lowers.iter().map(PathBuf::as_path)).collect();
            for editable in editables {
                editable.write_note(&notes, &trees, &self.origin.root)?;
            }
            lowers.push(notes);
        }
        self.dir.overlay(tree, lowers, (!self.mask.is_empty()).then_some(&self.origin.root))
    }

    /// The projects that uv has installed in the virtualenvs that are lent.
    pub(super) fn editables(&self) -> Vec<Editable> {
        self.mask.shown().flat_map(|folder| Editable::all_in(&folder, &self.origin.root)).collect()
    }

    pub fn lends(&self) -> bool {
        !self.mask.is_empty()
    }

    /// Keeps the user's new files from showing in a mount that is in use.
    pub fn watch(&self) -> io::Result<MaskWatcher> {
        self.mask.refresh().map_err(io::Error::other)?;
        self.mask.watch()
    }
}

/// A file that a power cut has left short. Copies are not synced, and such a file would pass for the agent's edit.
fn first_truncated(dir: &CopyDir, listing: &Listing) -> Option<PathBuf> {
    let (start, work) = (dir.start(), dir.work());
    let stamp = |path: PathBuf| metadata_of(&path).map(|metadata| Stamp::of(&metadata));
    let mut found = None;
    listing.top.visit(&mut PathBuf::new(), &mut |path, entry| {
        let Entry::File(file) = entry else { return };
        let is_short = |now: Stamp| now.bytes < file.copy.bytes;
        // An edit would have left a later date.
        let is_untouched = |now: Stamp| now.modified == file.copy.modified;
        if stamp(start.join(path)).map_or(true, is_short)
            || stamp(work.join(path)).is_ok_and(|now| is_untouched(now) && is_short(now))
        {
            found.get_or_insert_with(|| path.to_owned());
        }
    });
    found
}
