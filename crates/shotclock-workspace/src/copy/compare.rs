//! Finding how a tree differs from the start.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use cap_fs_ext::DirExt;
use cap_std::fs::{Dir, Metadata};
use rayon::prelude::*;
use shotclock_core::change::Globs;
use shotclock_store::At;

use super::error::Result;
use super::files::{Content, kind_of, metadata_of};
use super::handles::{ignore_file, is_opaque, make_accessible, open_tree, read_file};
use super::ignore::{IGNORE_FILE, Ignores, ignores_everything};
use super::listing::{Entry, File, Folder, Listing, Role, Stamp};
use super::origin::Origin;
use super::workers::{MAX_DEPTH, Stop, in_parallel};
use crate::change::FileKind;
use crate::paths::is_git;

/// Which tree is compared with the start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Side {
    /// The agent's files, which lack what is lent until it is written to.
    Agent,
    /// The user's folder, which is only ever read.
    User,
}

/// One comparison of `tree` with the start.
pub(super) struct Compare<'a> {
    pub tree: &'a Path,
    pub side: Side,
    pub start: &'a Path,
    pub listing: &'a Listing,
    pub origin: &'a Origin,
    pub include: &'a Globs,
    pub stop: &'a Stop,
}

/// What a comparison has found. Paths start from the root.
#[derive(Debug, Default)]
pub(super) struct Comparison {
    /// The files that count and differ.
    pub differences: BTreeMap<PathBuf, Difference>,
    /// The ignored files that were written, each by the outermost ignored folder that it is in.
    pub dropped: BTreeSet<PathBuf>,
    /// What could not be read, and why.
    pub unreadable: BTreeMap<PathBuf, String>,
    /// A file that counts has been written, even if it holds what it did.
    pub was_touched: bool,
}

#[derive(Debug)]
pub(super) struct Difference {
    pub before: Option<Original>,
    pub after: Option<FileKind>,
    /// The size of the agent's file.
    pub bytes: u64,
}

/// A file as it was at the start.
#[derive(Debug)]
pub(super) struct Original {
    /// Where to read it.
    pub source: PathBuf,
    pub kind: FileKind,
    pub role: Role,
}

/// What holds for all that is in one folder.
#[derive(Clone)]
struct Place<'a> {
    path: PathBuf,
    listed: Option<&'a Folder>,
    start_ignores: Ignores,
    end_ignores: Ignores,
    /// The outermost ignored folder that this is in.
    ignored_folder: Option<PathBuf>,
    /// What is lent here still shows through.
    shows_lent: bool,
    depth: usize,
}

struct Walk<'a> {
    compare: &'a Compare<'a>,
    found: Mutex<Comparison>,
}

impl Compare<'_> {
    pub fn run(&self) -> Result<Comparison> {
        let walk = Walk { compare: self, found: Mutex::default() };
        let base = Ignores::default().with(Path::new(""), &self.listing.base_ignores);
        let place = Place {
            path: PathBuf::new(),
            listed: Some(&self.listing.top),
            start_ignores: base.clone(),
            end_ignores: base,
            ignored_folder: None,
            shows_lent: self.side == Side::Agent,
            depth: 0,
        };
        if let (Side::Agent, Some(parent), Some(name)) =
            (self.side, self.tree.parent(), self.tree.file_name())
        {
            make_accessible(&open_tree(parent)?, name, 0o500).at("read", self.tree)?;
        }
        let top = open_tree(self.tree)?;
        in_parallel(|| walk.folder(&top, place)).at("read", self.tree)?;
        self.stop.check()?;
        Ok(walk.found.into_inner().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn is_included(&self, path: &Path) -> bool {
        path.strip_prefix(&self.origin.prefix).is_ok_and(|inside| self.include.matches(inside))
    }
}

impl<'a> Walk<'a> {
    fn found(&self) -> MutexGuard<'_, Comparison> {
        self.found.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn folder(&self, dir: &Dir, mut place: Place<'a>) -> io::Result<()> {
        if self.compare.stop.check().is_err() {
            return Ok(());
        }
        let mut names = Vec::new();
        for entry in dir.entries()? {
            names.push(entry?.file_name());
        }
        self.compare.stop.progress.add_listed(names.len());
        names.retain(|name| !is_git(name));
        names.sort_unstable();
        self.enter(dir, &names, &mut place);

        names.par_iter().for_each(|name| match self.entry(dir, name, &place) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => self.absent(name, &place),
            Err(error) => self.unreadable(&place.path.join(name), &error, &place),
            Ok(()) => {}
        });
        for (name, entry) in place.listed.iter().flat_map(|listed| &listed.entries) {
            let shows_through = place.shows_lent && matches!(entry, Entry::LentFile(_));
            if !shows_through && !is_git(name) && names.binary_search(name).is_err() {
                self.absent(name, &place);
            }
        }
        Ok(())
    }

    /// Adds to `place` what the folder itself says.
    fn enter(&self, dir: &Dir, names: &[OsString], place: &mut Place<'a>) {
        if let Some(listed) = place.listed {
            if listed.is_repository {
                place.start_ignores =
                    Ignores::default().with(&place.path, &self.compare.listing.base_ignores);
                place.end_ignores = place.start_ignores.clone();
            }
            place.start_ignores = place.start_ignores.with(&place.path, &listed.ignores);
            place.shows_lent = place.shows_lent && listed.lends() && !is_opaque(dir);
        }
        if names.iter().any(|name| name == IGNORE_FILE) {
            place.end_ignores = place.end_ignores.with(&place.path, &ignore_file(dir));
        }
    }

    fn entry(&self, dir: &Dir, name: &OsStr, place: &Place<'a>) -> io::Result<()> {
        let listed = place.listed.and_then(|folder| folder.entries.get(name));
        let metadata = dir.symlink_metadata(name)?;
        match (listed, kind_of(&metadata)) {
            (Some(Entry::File(file)), _) if self.is_untouched(file, &metadata) => Ok(()),
            (Some(Entry::LentFile(file)), _) if file.origin == Stamp::of(&metadata) => Ok(()),
            // The sandbox may have made a folder to mount on.
            (Some(Entry::LeftOut), _) if self.compare.side == Side::User || metadata.is_dir() => Ok(()),
            (_, Some(kind)) => self.file(dir, name, Found { kind, bytes: metadata.len(), listed }, place),
            _ if metadata.is_dir() => self.inner_folder(dir, name, listed, place),
            // A whiteout, a socket or a pipe is as good as no file.
            _ => {
                self.absent(name, place);
                Ok(())
            }
        }
    }

    fn is_untouched(&self, file: &File, metadata: &Metadata) -> bool {
        Stamp::of(metadata) == if self.compare.side == Side::Agent { file.copy } else { file.origin }
    }

    fn inner_folder(
        &self,
        dir: &Dir,
        name: &OsStr,
        listed: Option<&'a Entry>,
        outer: &Place<'a>,
    ) -> io::Result<()> {
        let mut place =
            Place { path: outer.path.join(name), listed: None, depth: outer.depth + 1, ..outer.clone() };
        let mut is_ignored = outer.ignores(&place.path, true);
        match listed {
            Some(Entry::Folder(folder)) => {
                place.listed = Some(folder);
                is_ignored |= folder.is_ignored;
            }
            Some(Entry::LentFolder) => is_ignored = true,
            Some(Entry::File(_) | Entry::LentFile(_)) => self.absent(name, outer),
            Some(Entry::LeftOut) | None => {}
        }
        if self.compare.side == Side::Agent {
            make_accessible(dir, name, 0o500)?;
        }
        let inner = dir.open_dir_nofollow(name)?;
        if place.listed.is_none() && !is_ignored {
            is_ignored = ignores_everything(&ignore_file(&inner));
        }
        if is_ignored && place.ignored_folder.is_none() {
            place.ignored_folder = Some(place.path.clone());
        }

        let has_sources = place.listed.is_some_and(|listed| !listed.is_ignored);
        if is_ignored && !has_sources && self.compare.side == Side::User {
            return Ok(());
        }
        if is_ignored && place.listed.is_none() && self.compare.include.is_empty() {
            // Nothing in it can count, and it may be all of `node_modules`.
            if inner.entries()?.next().is_some() {
                self.drop_ignored(&place.path, &place);
            }
            return Ok(());
        }
        if place.depth >= MAX_DEPTH {
            return Err(io::Error::other(format!("it is more than {MAX_DEPTH} folders deep")));
        }
        self.folder(&inner, place)
    }

    fn file(&self, dir: &Dir, name: &OsStr, found: Found<'a>, place: &Place<'a>) -> io::Result<()> {
        let path = place.path.join(name);
        if let Some(folder @ Entry::Folder(_)) = found.listed {
            self.removed(&path, folder);
        }
        let is_included = self.compare.is_included(&path);
        let before = match found.listed {
            Some(entry @ (Entry::File(_) | Entry::LentFile(_))) => self.original(&path, entry),
            _ if is_included => self.original_in_lent_folder(&path),
            _ => None,
        };
        let is_ignored = match found.listed {
            Some(Entry::File(file) | Entry::LentFile(file)) => file.role == Role::Ignored,
            Some(Entry::LeftOut) => true,
            _ => place.ignores(&path, false),
        };
        let counts = is_included || !is_ignored;
        self.found().was_touched |= counts;
        if self.compare.side == Side::Agent {
            make_accessible(dir, name, 0o400)?;
        }

        if let Some(before) = before.as_ref().filter(|before| before.kind == found.kind) {
            let now = read_file(dir, Path::new(name), found.kind)?;
            let then = Content::open(&before.source, before.kind).map_err(io::Error::other)?;
            if then.equals(now, self.compare.stop)? {
                return Ok(());
            }
        }
        if counts {
            self.found()
                .differences
                .insert(path, Difference { before, after: Some(found.kind), bytes: found.bytes });
        } else {
            self.drop_ignored(&path, place);
        }
        Ok(())
    }

    fn absent(&self, name: &OsStr, place: &Place<'_>) {
        if let Some(entry) = place.listed.and_then(|listed| listed.entries.get(name)) {
            self.removed(&place.path.join(name), entry);
        }
    }

    fn removed(&self, path: &Path, entry: &Entry) {
        if let Entry::Folder(folder) = entry {
            for (name, inner) in folder.entries.iter().filter(|(name, _)| !is_git(name)) {
                self.removed(&path.join(name), inner);
            }
        } else if let Some(before) = self.original(path, entry)
            && (before.role != Role::Ignored || self.compare.is_included(path))
        {
            let difference = Difference { before: Some(before), after: None, bytes: 0 };
            self.found().differences.insert(path.into(), difference);
        }
    }

    /// `None` also for a lent file that the user has changed since, whose start is then not to be had.
    fn original(&self, path: &Path, entry: &Entry) -> Option<Original> {
        match entry {
            Entry::File(file) => {
                Some(Original { source: self.compare.start.join(path), kind: file.kind, role: file.role })
            }
            Entry::LentFile(file) => {
                let source = self.compare.origin.root.join(path);
                let is_as_it_was = Stamp::of(&metadata_of(&source).ok()?) == file.origin;
                is_as_it_was.then_some(Original { source, kind: file.kind, role: file.role })
            }
            _ => None,
        }
    }

    fn original_in_lent_folder(&self, path: &Path) -> Option<Original> {
        let source = lent_source(self.compare.listing, self.compare.origin, path)?;
        let kind = kind_of(&metadata_of(&source).ok()?)?;
        Some(Original { source, kind, role: Role::Ignored })
    }

    fn drop_ignored(&self, path: &Path, place: &Place<'_>) {
        self.found().dropped.insert(place.ignored_folder.as_deref().unwrap_or(path).into());
    }

    fn unreadable(&self, path: &Path, error: &io::Error, place: &Place<'_>) {
        let has_sources = place.listed.is_some_and(|listed| !listed.is_ignored);
        if has_sources || !place.ignores(path, true) {
            self.found().unreadable.insert(path.into(), error.to_string());
        }
    }
}

/// A file or a link that the walk has met.
struct Found<'a> {
    kind: FileKind,
    bytes: u64,
    listed: Option<&'a Entry>,
}

impl Place<'_> {
    /// Whether a new file or folder at `path` is ignored, by the start's rules or by the end's.
    fn ignores(&self, path: &Path, is_folder: bool) -> bool {
        self.ignored_folder.is_some()
            || self.start_ignores.ignore(path, is_folder)
            || self.end_ignores.ignore(path, is_folder)
    }
}

/// The user's file at `path`, if that is in a lent folder. The agent chooses `path`, and a link in that folder
/// must not lead the runner to any other file of the user's.
pub(super) fn lent_source(listing: &Listing, origin: &Origin, path: &Path) -> Option<PathBuf> {
    let Entry::LentFolder = listing.top.nearest(path)? else { return None };
    let source = origin.root.join(path);
    let folder = source.parent()?;
    (folder.canonicalize().ok()? == folder && source.symlink_metadata().is_ok()).then_some(source)
}
