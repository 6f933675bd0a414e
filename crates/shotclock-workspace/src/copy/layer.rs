//! Laying a change, or other files, over a tree that no program has touched yet.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use shotclock_store::{At, remove_tree};
use walkdir::WalkDir;

use super::error::Result;
use super::files::{Content, copy_bytes, kind_of, make_whiteout, metadata_of};
use super::listing::{Entry, Folder};
use super::mirror::reset_folder;
use super::workers::Stop;
use crate::change::{Change, FileKind};

/// A tree that stands for the start: a whole copy of it, or a thin layer that is mounted on it.
pub(super) struct Layer<'a> {
    pub tree: &'a Path,
    /// What the tree shows.
    pub top: &'a Folder,
    pub start: &'a Path,
    pub is_thin: bool,
    pub stop: &'a Stop,
}

impl Layer<'_> {
    pub fn add_change(&self, change: &Change) -> Result<()> {
        for (path, entry) in self.removals(change) {
            let place = self.make_room(&path)?;
            if self.is_thin || entry.lends() {
                make_whiteout(&place).at("write", &place)?;
            }
        }
        for file in &change.files {
            let Some(kind) = file.after else { continue };
            let stored = change.after(file);
            let content = match kind {
                FileKind::Link => fs::read(&stored).map(Content::Link),
                _ => File::open(&stored).map(Content::File),
            };
            self.put(&file.path, kind, content.at("read", &stored)?)?;
        }
        Ok(())
    }

    /// Adds the files of `folder` below `prefix`.
    pub fn add_folder(&self, folder: &Path, prefix: &Path) -> Result<()> {
        for entry in WalkDir::new(folder).min_depth(1) {
            let source = entry.at("read", folder)?.into_path();
            if let Some(kind) = kind_of(&metadata_of(&source).at("read", &source)?) {
                let path = prefix.join(source.strip_prefix(folder).unwrap_or(&source));
                self.put(&path, kind, Content::open(&source, kind).at("read", &source)?)?;
            }
        }
        Ok(())
    }

    /// The outermost entries that the change removes. A folder goes with its last file, as in git.
    fn removals(&self, change: &Change) -> Vec<(PathBuf, &Entry)> {
        let mut paths = Removed::default();
        for file in &change.files {
            if file.after.is_some() {
                paths.filled.extend(file.path.ancestors());
            } else {
                paths.files.insert(&file.path);
                paths.folders.extend(file.path.ancestors().skip(1));
            }
        }
        paths.outermost_in(self.top, Path::new(""))
    }

    /// Writes a file that is dated now, so that no build takes it for older than its outputs.
    fn put(&self, path: &Path, kind: FileKind, content: Content) -> Result<()> {
        self.stop.check()?;
        let place = self.make_room(path)?;
        match content {
            Content::Link(target) => symlink(OsString::from_vec(target), &place).at("write", &place)?,
            Content::File(source) => {
                let file = File::create_new(&place).at("write", &place)?;
                copy_bytes(&source, &file, &place, self.stop)?;
                file.set_permissions(Permissions::from_mode(self.mode_for(path, kind)))
                    .at("write", &place)?;
                file.set_modified(SystemTime::now()).at("write", &place)?;
            }
        }
        Ok(())
    }

    /// The mode of the start's file, with only the executable bits set anew.
    fn mode_for(&self, path: &Path, kind: FileKind) -> u32 {
        let original = self.start.join(path).symlink_metadata().ok().filter(fs::Metadata::is_file);
        let mode = original.map_or(0o644, |original| original.mode() & 0o666);
        if kind == FileKind::Executable { mode | (mode & 0o444) >> 2 } else { mode }
    }

    /// Makes the folders above `path`, and removes what is there. Returns the place.
    pub fn make_room(&self, path: &Path) -> Result<PathBuf> {
        self.make_folders(path.parent().unwrap_or(Path::new("")))?;
        let place = self.tree.join(path);
        remove_tree(&place)?;
        Ok(place)
    }

    /// Makes `folder` and those above it, following no link.
    pub fn make_folders(&self, folder: &Path) -> Result<()> {
        let mut place = self.tree.to_owned();
        let mut listed = Some(self.top);
        for name in folder {
            place.push(name);
            listed = listed.and_then(|folder| folder.folder(name));
            if !place.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
                remove_tree(&place)?;
                fs::create_dir(&place).at("create", &place)?;
                reset_folder(&place, listed.map_or(0o755, |folder| folder.mode))?;
            }
        }
        Ok(())
    }
}

/// The paths that decide what a change removes.
#[derive(Default)]
struct Removed<'a> {
    files: HashSet<&'a Path>,
    /// The folders above those files.
    folders: HashSet<&'a Path>,
    /// The files that the change writes, and the folders above them.
    filled: HashSet<&'a Path>,
}

impl Removed<'_> {
    fn outermost_in<'e>(&self, folder: &'e Folder, path: &Path) -> Vec<(PathBuf, &'e Entry)> {
        let mut removed = Vec::new();
        for (name, entry) in &folder.entries {
            let path = path.join(name);
            if self.takes(&path, entry) {
                removed.push((path, entry));
            } else if let Entry::Folder(inner) = entry
                && self.folders.contains(path.as_path())
            {
                removed.extend(self.outermost_in(inner, &path));
            }
        }
        removed
    }

    fn takes(&self, path: &Path, entry: &Entry) -> bool {
        let Entry::Folder(folder) = entry else { return self.files.contains(path) };
        self.folders.contains(path)
            && !self.filled.contains(path)
            && !folder.is_repository
            && folder.entries.iter().all(|(name, inner)| self.takes(&path.join(name), inner))
    }
}
