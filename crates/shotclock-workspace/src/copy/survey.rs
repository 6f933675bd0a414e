//! Listing the user's folder, and deciding what is copied and what is lent.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::{DirEntry, ReadDir};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

use cap_std::fs::{Metadata, MetadataExt};
use rayon::prelude::*;
use rustix::process::{getegid, geteuid};
use shotclock_core::change::Globs;
use shotclock_store::{At, open_regular};
use walkdir::WalkDir;

use super::error::{CopyError, Result};
use super::files::{kind_of, metadata_of};
use super::ignore::{IGNORE_FILE, Ignores, ignores_everything, read_ignores};
use super::listing::{Entry, File, Folder, Listing, Role, Stamp, as_nanos, boot_id};
use super::origin::Origin;
use super::workers::{MAX_DEPTH, Stop, in_parallel};
use crate::paths::is_git;

/// An untracked file of this size is lent.
const LARGE_FILE_BYTES: u64 = 8 << 20;
/// A folder with something lent in it cannot be renamed, so an ignored folder among the sources is copied if it has
/// no more than this in it.
const SMALL_FOLDER_ENTRIES: usize = 256;

/// One reading of the user's folder.
pub(super) struct Survey<'a> {
    pub origin: &'a Origin,
    pub tracked: &'a [PathBuf],
    pub base_ignores: &'a [u8],
    /// Paths that the copy must lack.
    pub secret: &'a [PathBuf],
    pub include: &'a Globs,
    pub can_lend: bool,
    pub stop: &'a Stop,
}

/// What a survey has found.
pub(super) struct Surveyed {
    pub listing: Listing,
    /// The folders that could not be read.
    pub unreadable: Vec<PathBuf>,
}

struct Walk<'a> {
    survey: &'a Survey<'a>,
    tracked: HashMap<&'a OsStr, Tracked>,
    /// The user and the group whose files the sandbox's user has.
    owner: (u32, u32),
    unreadable: Mutex<Vec<PathBuf>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Tracked {
    /// A file or a submodule.
    Entry,
    /// A folder above one.
    Above,
}

/// What holds for all that is in one folder.
struct Place {
    ignores: Ignores,
    is_ignored: bool,
    depth: usize,
}

impl Survey<'_> {
    pub fn take(&self) -> Result<Surveyed> {
        let taken = as_nanos(SystemTime::now());
        let mut tracked = HashMap::with_capacity(2 * self.tracked.len());
        for file in self.tracked {
            tracked.insert(file.as_os_str(), Tracked::Entry);
            for folder in file.ancestors().skip(1) {
                if tracked.insert(folder.as_os_str(), Tracked::Above).is_some() {
                    break;
                }
            }
        }
        let root = &self.origin.root;
        let metadata = metadata_of(root).at("read", root)?;
        let owner = match geteuid().as_raw() {
            0 => (metadata.uid(), metadata.gid()),
            user => (user, getegid().as_raw()),
        };
        let walk = Walk { survey: self, tracked, owner, unreadable: Mutex::default() };
        let top = Path::new("");
        let place =
            Place { ignores: Ignores::default().with(top, self.base_ignores), is_ignored: false, depth: 0 };
        let top = in_parallel(|| walk.folder(top, &metadata, walk.ignore_file(top), place))?;
        Ok(Surveyed {
            listing: Listing { taken, boot: boot_id(), base_ignores: self.base_ignores.into(), top },
            unreadable: walk.unreadable.into_inner().unwrap_or_else(PoisonError::into_inner),
        })
    }
}

impl Walk<'_> {
    fn folder(
        &self,
        path: &Path,
        metadata: &Metadata,
        own_ignores: Vec<u8>,
        mut place: Place,
    ) -> Result<Folder> {
        self.survey.stop.check()?;
        let full = self.survey.origin.root.join(path);
        let mut found =
            full.read_dir().and_then(Iterator::collect::<io::Result<Vec<_>>>).at("read", &full)?;

        // A copy has git folders of its own. One among ignored files is some tool's business, and stays as it is.
        let count = found.len();
        self.survey.stop.progress.add_listed(count);
        found.retain(|entry| place.is_ignored || !is_git(&entry.file_name()));
        let is_repository = found.len() < count;
        if is_repository {
            place.ignores = Ignores::default().with(path, self.survey.base_ignores);
        }
        place.ignores = place.ignores.with(path, &own_ignores);

        let entries =
            found.par_iter().map(|found| self.named_entry(path, found, &place)).collect::<Result<_>>()?;
        Ok(Folder {
            mode: metadata.mode(),
            modified: Stamp::of(metadata).modified,
            is_ignored: place.is_ignored,
            is_repository,
            ignores: own_ignores,
            entries,
        })
    }

    fn named_entry(&self, folder: &Path, found: &DirEntry, place: &Place) -> Result<(OsString, Entry)> {
        let name = found.file_name();
        let path = folder.join(&name);
        let entry = match found.metadata().map(Metadata::from_just_metadata) {
            _ if self.survey.secret.iter().any(|secret| secret.as_os_str() == path) => Entry::LeftOut,
            Ok(metadata) if metadata.is_dir() => self.inner_folder(&path, &metadata, place)?,
            Ok(metadata) => self.file(&path, &metadata, place),
            Err(_) => Entry::LeftOut,
        };
        Ok((name, entry))
    }

    fn file(&self, path: &Path, metadata: &Metadata, place: &Place) -> Entry {
        let Some(kind) = kind_of(metadata) else { return Entry::LeftOut };
        let role = if self.tracked.get(path.as_os_str()) == Some(&Tracked::Entry) {
            Role::Tracked
        } else if place.is_ignored || place.ignores.ignore(path, false) {
            Role::Ignored
        } else {
            Role::Untracked
        };
        let file = File { kind, role, origin: Stamp::of(metadata), copy: Stamp::default() };
        if self.can_lend(metadata) && role != Role::Tracked && metadata.len() >= LARGE_FILE_BYTES {
            return Entry::LentFile(file);
        }
        Entry::File(file)
    }

    fn inner_folder(&self, path: &Path, metadata: &Metadata, outer: &Place) -> Result<Entry> {
        let own_ignores = if outer.is_ignored { Vec::new() } else { self.ignore_file(path) };
        let mut place = Place { ignores: outer.ignores.clone(), is_ignored: false, depth: outer.depth + 1 };
        let is_named = outer.is_ignored || outer.ignores.ignore(path, true);
        if self.is_unfilled_submodule(path) {
            // The agent may fill it, and files without their git folder would keep the user from ever doing so.
            place.is_ignored = true;
        } else if self.tracked.contains_key(path.as_os_str()) || self.survey.origin.prefix.starts_with(path) {
            if is_named {
                // In an ignored folder, only what is tracked counts.
                place.ignores = Ignores::default().with(path, b"*");
            }
        } else if is_named || ignores_everything(&own_ignores) {
            if self.can_lend(metadata) && self.should_lend(path, outer) {
                return Ok(Entry::LentFolder);
            }
            place.is_ignored = true;
        }

        let folder = if place.depth < MAX_DEPTH {
            Some(self.folder(path, metadata, own_ignores, place))
        } else {
            None
        };
        match folder {
            Some(Ok(folder)) => Ok(Entry::Folder(folder)),
            Some(Err(CopyError::Stopped)) => Err(CopyError::Stopped),
            Some(Err(_)) | None => {
                self.unreadable.lock().unwrap_or_else(PoisonError::into_inner).push(path.into());
                Ok(Entry::LeftOut)
            }
        }
    }

    fn is_unfilled_submodule(&self, folder: &Path) -> bool {
        let is_empty = |mut entries: ReadDir| entries.next().is_none();
        self.tracked.get(folder.as_os_str()) == Some(&Tracked::Entry)
            && self.survey.origin.root.join(folder).read_dir().is_ok_and(is_empty)
    }

    /// The sandbox has one user and one group, and what belongs to any other would be read-only there.
    fn can_lend(&self, metadata: &Metadata) -> bool {
        self.survey.can_lend && (metadata.uid(), metadata.gid()) == self.owner
    }

    fn should_lend(&self, folder: &Path, outer: &Place) -> bool {
        let Survey { origin, secret, include, .. } = self.survey;
        // The change must know what `deliver.include` held at the start.
        let is_included =
            folder.strip_prefix(&origin.prefix).is_ok_and(|inside| include.reaches_into(inside));
        if is_included || secret.iter().any(|secret| secret.starts_with(folder)) {
            return false;
        }
        outer.depth == 0 || folder.parent() == Some(&origin.prefix) || !is_small(&origin.root.join(folder))
    }

    fn ignore_file(&self, folder: &Path) -> Vec<u8> {
        read_ignores(open_regular(&self.survey.origin.root.join(folder).join(IGNORE_FILE)))
    }
}

fn is_small(folder: &Path) -> bool {
    WalkDir::new(folder).into_iter().nth(SMALL_FOLDER_ENTRIES).is_none()
}
