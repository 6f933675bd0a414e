//! Fixing the change: copying what differs out of the agent's reach.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytesize::ByteSize;
use cap_std::fs::Dir;
use rayon::prelude::*;
use shotclock_core::change::{Globs, is_cache};
use shotclock_sandbox::platform;
use shotclock_store::{At, create_private_dir, remove_tree};
use tempfile::TempDir;

use super::compare::{Compare, Comparison, Difference, Side, lent_source};
use super::error::{CopyError, Result};
use super::files::{Content, kind_of};
use super::git_folders::git_folders_in;
use super::handles::{make_accessible, open_tree, read_file};
use super::listing::{Entry, Role};
use super::private_copy::PrivateCopy;
use super::workers::{Stop, in_parallel};
use crate::change::{Change, FileChange};

/// A longer path might not fit below the folder of a clean copy.
const MAX_PATH_BYTES: usize = 3072;
/// The change, the clean copy, a script's workspace, the undo and the user's folder may each hold a file.
const COPIES_OF_A_FILE: u64 = 5;
/// How much a file may have grown since the room for it was checked.
const MAX_GROWTH_BYTES: u64 = 64 << 20;

/// A change that has been fixed, with what was left out of it.
#[derive(Clone, Debug, Default)]
pub struct Fixed {
    /// It has no commits yet.
    pub change: Change,
    /// The ignored files that the agent wrote, by folder.
    pub dropped: Vec<PathBuf>,
    /// The files that the agent changed elsewhere in the repository than in the workspace.
    pub outside: Vec<PathBuf>,
    /// Each path that counts and could not be kept, with the reason.
    pub unkept: Vec<String>,
    /// Removes the change's folder with the last clone, unless that has been moved.
    _folder: Option<Arc<TempDir>>,
}

impl From<Change> for Fixed {
    fn from(change: Change) -> Self {
        Self { change, ..Self::default() }
    }
}

impl PrivateCopy {
    /// Fixes the agent's files as they are now, in a folder of their own. `include` is `deliver.include`.
    pub fn fix(&self, include: &Globs, stop: &Stop) -> Result<Fixed> {
        let compare = Compare {
            tree: &self.dir.work(),
            side: Side::Agent,
            start: &self.dir.start(),
            listing: &self.listing,
            origin: &self.origin,
            include,
            stop,
        };
        let Comparison { differences, dropped, unreadable, .. } = compare.run()?;
        let (inside, outside): (Vec<_>, Vec<_>) =
            differences.into_iter().partition(|(path, _)| path.starts_with(&self.origin.prefix));
        let folder = self.dir.new_temporary()?;
        let mut fixed = Fixed {
            change: Change { dir: folder.path().into(), root: self.origin.root.clone(), ..Change::default() },
            dropped: self.without_installed(dropped.into_iter().collect())?,
            outside: outside.into_iter().map(|(path, _)| path).collect(),
            unkept: unreadable.iter().map(|(path, why)| unkept(path, why)).collect(),
            _folder: Some(Arc::new(folder)),
        };
        self.keep(&mut fixed, inside, |path| compare.is_included(path), stop)?;
        Ok(fixed)
    }

    /// Adds the new files that are ignored, and that the agent has made git track even so.
    pub fn add_forced(&self, fixed: &mut Fixed, tracked_by_agent: Vec<PathBuf>, stop: &Stop) -> Result<()> {
        let work = open_tree(&self.dir.work())?;
        let mut forced = Vec::new();
        for path in tracked_by_agent {
            let is_dropped = path
                .ancestors()
                .any(|above| fixed.dropped.binary_search_by(|one| one.as_path().cmp(above)).is_ok());
            if is_dropped
                && self.may_be_forced(&work, &path)
                && fixed.change.file(&path).is_none()
                && let Ok(metadata) = work.symlink_metadata(&path)
                && let Some(kind) = kind_of(&metadata)
            {
                _ = make_accessible(&work, &path, 0o400);
                forced.push((path, Difference { before: None, after: Some(kind), bytes: metadata.len() }));
            }
        }
        forced.sort_by(|(one, _), (other, _)| one.cmp(other));
        forced.dedup_by(|(one, _), (other, _)| one == other);
        fixed.dropped.retain(|dropped| forced.binary_search_by(|(path, _)| path.cmp(dropped)).is_err());
        self.keep(fixed, forced, |_| false, stop)
    }

    /// The agent wrote the index that names `path`, so it may be anything.
    fn may_be_forced(&self, work: &Dir, path: &Path) -> bool {
        let is_new = match self.listing.top.nearest(path) {
            Some(Entry::LentFolder) => lent_source(&self.listing, &self.origin, path).is_none(),
            Some(_) => false,
            None => true,
        };
        let is_a_folder = |above: &Path| {
            above.as_os_str().is_empty()
                || work.symlink_metadata(above).is_ok_and(|metadata| metadata.is_dir())
        };
        // A repository that the agent has cloned into an ignored folder tracks all of its own files.
        let is_a_new_repository = |above: &Path| {
            let was_one = matches!(self.listing.top.nearest(above), Some(Entry::Folder(folder)) if folder.is_repository);
            !above.as_os_str().is_empty() && !was_one && work.symlink_metadata(above.join(".git")).is_ok()
        };
        is_new
            && !path.ancestors().skip(1).any(is_a_new_repository)
            && path.starts_with(&self.origin.prefix)
            && !is_cache(path)
            && path.ancestors().skip(1).all(is_a_folder)
    }

    /// Copies both sides of each difference into the change.
    fn keep(
        &self,
        fixed: &mut Fixed,
        mut differences: Vec<(PathBuf, Difference)>,
        is_included: impl Fn(&Path) -> bool + Sync,
        stop: &Stop,
    ) -> Result<()> {
        let too_long = differences.extract_if(.., |(path, _)| path.as_os_str().len() > MAX_PATH_BYTES);
        fixed.unkept.extend(too_long.map(|(path, _)| unkept(&path, "its path is too long")));
        fixed.unkept.extend(leave_out_what_cannot_fit(&mut differences, &fixed.change.dir));
        let work = open_tree(&self.dir.work())?;
        let change = &fixed.change;
        let first_number = change.files.iter().map(|file| file.number + 1).max().unwrap_or(0);
        let keep_one = |(index, (path, difference)): (usize, &(PathBuf, Difference))| {
            let was_untracked =
                difference.before.as_ref().is_some_and(|before| before.role == Role::Untracked);
            let file = FileChange {
                path: path.clone(),
                number: first_number + index,
                before: difference.before.as_ref().map(|before| before.kind),
                after: difference.after,
                is_included: is_included(path),
                discards_work: self.origin.is_repository && was_untracked && difference.after.is_none(),
            };
            store_sides(&work, change, file, difference, stop).map_err(|error| (path.clone(), error))
        };
        let kept: Vec<_> = in_parallel(|| differences.par_iter().enumerate().map(keep_one).collect());

        for file in kept {
            match file {
                Ok(file) => fixed.change.files.extend(file),
                Err((_, CopyError::Stopped)) => return Err(CopyError::Stopped),
                Err((path, error)) => fixed.unkept.push(unkept(&path, error)),
            }
        }
        fixed.change.files.sort_by(|one, other| one.path.cmp(&other.path));
        for folder in git_folders_in(&fixed.change) {
            fixed.change.files.retain(|file| !file.path.starts_with(&folder));
            fixed.unkept.push(unkept(&Path::new(".").join(folder), "git would take it for a git folder"));
        }
        Ok(())
    }

    /// Moves the ignored files that the agent wrote to `folder`. No agent may be running.
    pub fn keep_dropped(&self, dropped: &[PathBuf], folder: &Path) -> Result<()> {
        remove_tree(folder)?;
        create_private_dir(folder)?;
        let work = open_tree(&self.dir.work())?;
        let kept = open_tree(folder)?;
        for path in dropped {
            kept.create_dir_all(Path::new(".").join(path).with_file_name("")).at("fill", folder)?;
            // A process that outlived the judgement may have removed it.
            _ = work.rename(path, &kept, path);
        }
        Ok(())
    }
}

/// `None` if the file is new and has gone again meanwhile.
fn store_sides(
    work: &Dir,
    change: &Change,
    mut file: FileChange,
    difference: &Difference,
    stop: &Stop,
) -> Result<Option<FileChange>> {
    stop.check()?;
    if let Some(kind) = file.after {
        match read_file(work, &file.path, kind) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => file.after = None,
            content => {
                let stored = change.after(&file);
                content
                    .and_then(|content| content.at_most(difference.bytes + MAX_GROWTH_BYTES))
                    .at("read", &file.path)?
                    .store(&stored, stop)
                    .inspect_err(|_| _ = fs::remove_file(&stored))?;
            }
        }
    }
    let Some(before) = &difference.before else { return Ok(file.after.is_some().then_some(file)) };
    Content::open(&before.source, before.kind)
        .at("read", &before.source)?
        .store(&change.before(&file), stop)?;
    Ok(Some(file))
}

/// Takes the largest files out until the rest fit on the disk, and names them. A sparse file costs an agent nothing.
fn leave_out_what_cannot_fit(differences: &mut Vec<(PathBuf, Difference)>, dir: &Path) -> Vec<String> {
    let Some(free) = platform::free_disk_bytes(dir) else { return Vec::new() };
    differences.sort_by_key(|(_, difference)| difference.bytes);
    let mut total = 0u64;
    let fitting = differences.iter().take_while(|(_, difference)| {
        total = total.saturating_add(difference.bytes);
        total <= free / COPIES_OF_A_FILE
    });
    let too_large = differences.split_off(fitting.count());
    let why = |bytes| format!("its {} do not fit on the disk", ByteSize(bytes));
    too_large.iter().rev().map(|(path, difference)| unkept(path, why(difference.bytes))).collect()
}

fn unkept(path: &Path, why: impl std::fmt::Display) -> String {
    format!("{} ({why})", shotclock_core::text::cut_middle(&path.to_string_lossy(), 200))
}
