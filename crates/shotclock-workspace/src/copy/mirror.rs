//! Bringing a tree up to date with a listing, by touching only what differs.
//!
//! It goes by paths, so no agent may be running in either tree.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, DirEntry, File as OpenFile, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, symlink};
use std::path::Path;

use cap_std::fs::Metadata;
use rayon::prelude::*;
use shotclock_store::{At, open_regular, remove_tree};

use super::error::Result;
use super::files::{copy_bytes, metadata_of, set_modified};
use super::listing::{Entry, File, Folder, Listing, Role, Stamp};
use super::workers::{Stop, in_parallel};
use crate::change::FileKind;

/// How files get into the tree, and when one that is there can stay.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Method {
    /// For the start. Nothing else writes to it, so its files are not looked at again.
    Snapshot,
    /// For a start that is made from another, with which it can share its files.
    HardLink,
    /// For a tree that programs have worked in. A file stays only if it has not been touched.
    Restore,
    /// As `Restore`, with every source made anew and dated now.
    RestoreAsNew,
}

/// One update of the tree `to`, with the files of `from`.
pub(super) struct Mirror<'a> {
    pub from: &'a Path,
    pub to: &'a Path,
    pub method: Method,
    /// What `to` held after its last update.
    pub earlier: &'a Listing,
    pub stop: &'a Stop,
}

impl Mirror<'_> {
    /// Makes the tree hold just what `wanted` lists, and notes each copy's stamp there.
    ///
    /// A file that has gone from `from` or cannot be read there becomes [`Entry::LeftOut`].
    pub fn update(&self, wanted: &mut Folder) -> Result<()> {
        fs::create_dir_all(self.to).at("create", self.to)?;
        in_parallel(|| self.folder(self.from, self.to, wanted, Some(&self.earlier.top)))
    }

    fn folder(&self, from: &Path, to: &Path, wanted: &mut Folder, earlier: Option<&Folder>) -> Result<()> {
        reset_folder(to, wanted.mode)?;
        let mut present = entries_of(to).at("list", to)?;
        let is_unwanted =
            |name: &OsString| !matches!(wanted.entries.get(name), Some(Entry::Folder(_) | Entry::File(_)));
        for (name, _) in present.extract_if(|name, _| is_unwanted(name)) {
            remove_tree(&to.join(name))?;
        }

        wanted.entries.par_iter_mut().try_for_each(|(name, entry)| {
            self.stop.check()?;
            let step = Step { from, to, name, present: present.get(name), earlier };
            match self.entry(&step, entry) {
                Err(error) if error.is_unreadable() => {
                    *entry = Entry::LeftOut;
                    Ok(())
                }
                updated => updated,
            }
        })?;
        // Some build tools go by the times of folders too.
        set_modified(to, wanted.modified)
    }

    fn entry(&self, step: &Step<'_>, entry: &mut Entry) -> Result<()> {
        let Step { from, to, name, present, earlier } = *step;
        match entry {
            Entry::Folder(folder) => {
                let to = to.join(name);
                if !present.is_some_and(|present| present.file_type().is_ok_and(|kind| kind.is_dir())) {
                    step.clear()?;
                    fs::create_dir(&to).at("create", &to)?;
                }
                self.folder(&from.join(name), &to, folder, earlier.and_then(|earlier| earlier.folder(name)))
            }
            Entry::File(file) => {
                file.copy = match self.reusable_copy(step, file) {
                    Some(stamp) => stamp,
                    None => {
                        step.clear()?;
                        self.copy(&from.join(name), &to.join(name), file)?
                    }
                };
                Ok(())
            }
            Entry::LentFolder | Entry::LentFile(_) | Entry::LeftOut => Ok(()),
        }
    }

    /// The stamp of the copy that is there, if it is still a true one.
    fn reusable_copy(&self, step: &Step<'_>, wanted: &File) -> Option<Stamp> {
        let present = step.present?;
        let Entry::File(earlier) = step.earlier?.entries.get(step.name)? else { return None };
        if earlier.origin != wanted.origin || !earlier.origin.was_settled_at(self.earlier.taken) {
            return None;
        }
        let is_true = match self.method {
            Method::Snapshot | Method::HardLink => true,
            _ if self.dates_now(wanted) => false,
            Method::Restore | Method::RestoreAsNew => {
                let stamp = Stamp::of(&Metadata::from_just_metadata(present.metadata().ok()?));
                stamp == earlier.copy && stamp.modified == wanted.origin.modified
            }
        };
        is_true.then_some(earlier.copy)
    }

    fn dates_now(&self, file: &File) -> bool {
        self.method == Method::RestoreAsNew && file.role != Role::Ignored
    }

    fn copy(&self, from: &Path, to: &Path, file: &File) -> Result<Stamp> {
        if self.method == Method::HardLink {
            fs::hard_link(from, to).at("read", from)?;
            return Ok(Stamp::default());
        }
        if file.kind == FileKind::Link {
            symlink(fs::read_link(from).at("read", from)?, to).at("write", to)?;
        } else {
            let source = open_regular(from).at("read", from)?;
            let mode = source.metadata().at("read", from)?.mode() & 0o777 | 0o400;
            let copy =
                OpenFile::options().write(true).create_new(true).mode(mode).open(to).at("write", to)?;
            copy_bytes(&source, &copy, to, self.stop)?;
            // The umask has taken bits away.
            copy.set_permissions(Permissions::from_mode(mode)).at("write", to)?;
        }
        if !self.dates_now(file) {
            set_modified(to, file.origin.modified)?;
        }
        if self.method == Method::Snapshot {
            return Ok(Stamp::default());
        }
        Ok(Stamp::of(&metadata_of(to).at("write", to)?))
    }
}

/// One name in a folder that is being updated.
#[derive(Clone, Copy)]
struct Step<'a> {
    from: &'a Path,
    to: &'a Path,
    name: &'a OsStr,
    present: Option<&'a DirEntry>,
    earlier: Option<&'a Folder>,
}

impl Step<'_> {
    /// Files are replaced and never written over, since another start may share them.
    fn clear(&self) -> Result<()> {
        if let Some(present) = self.present {
            remove_tree(&present.path())?;
        }
        Ok(())
    }
}

fn entries_of(folder: &Path) -> io::Result<HashMap<OsString, DirEntry>> {
    folder.read_dir()?.map(|entry| entry.map(|entry| (entry.file_name(), entry))).collect()
}

/// Gives a folder its mode, and takes off the attributes that an overlay or an agent has left on it.
pub(super) fn reset_folder(folder: &Path, mode: u32) -> Result<()> {
    // The runner must be able to fill and to remove every folder.
    fs::set_permissions(folder, Permissions::from_mode(mode & 0o777 | 0o700)).at("write", folder)?;
    // Some file systems have no attributes.
    let mut names = vec![0; rustix::fs::llistxattr_query(folder).unwrap_or(0)];
    if !names.is_empty() {
        rustix::fs::llistxattr(folder, &mut names[..]).at("read", folder)?;
    }
    for name in names.split(|byte| *byte == 0).filter(|name| !name.is_empty()) {
        // A security module's label cannot be removed, and need not be.
        _ = rustix::fs::lremovexattr(folder, name);
    }
    Ok(())
}
