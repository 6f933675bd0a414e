//! The changes of a run's parts: where the earlier ones are kept, and how two compare.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use shotclock_store::{At, PrivateDir, Result, create_private_dir, open_regular, remove_tree, sync_tree};

use super::stored::{Change, FileChange, FileKind};

fn folder_of(private: &PrivateDir, index: usize) -> PathBuf {
    private.earlier_changes().join((index + 1).to_string())
}

impl Change {
    /// The stored change of the run's part at `index`.
    pub fn of_part(private: &PrivateDir, index: usize) -> Result<Option<Self>> {
        match Self::load(&folder_of(private, index))? {
            Some(change) => Ok(Some(change)),
            None => Ok(Self::load(&private.change())?.filter(|change| change.part.index == index)),
        }
    }

    /// Frees the place of the run's change for the part at `index`. The change of an earlier part is kept.
    pub fn make_way_for_part(private: &PrivateDir, index: usize) -> Result<()> {
        // One that cannot be read is of no use to anybody, and the agent's files are in the copy.
        let Some(earlier) =
            Self::load(&private.change()).ok().flatten().filter(|change| change.part.index < index)
        else {
            return remove_tree(&private.change());
        };
        create_private_dir(&private.earlier_changes())?;
        let folder = folder_of(private, earlier.part.index);
        fs::rename(&earlier.dir, &folder).at("write", &folder)?;
        sync_tree(&folder)
    }

    /// Whether `other` leaves the same files, branches and stashes.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.commits == other.commits && self.has_same_files_as(other)
    }

    pub fn has_same_files_as(&self, other: &Self) -> bool {
        self.files.len() == other.files.len()
            && self.files.iter().zip(&other.files).all(|(ours, theirs)| {
                ours.path == theirs.path
                    && is_same_side((ours.after, &self.after(ours)), (theirs.after, &other.after(theirs)))
            })
    }

    /// Whether `file` of this change does nothing but take back what `earlier` did to it.
    pub fn takes_back(&self, file: &FileChange, earlier: &Self) -> bool {
        earlier.file(&file.path).is_some_and(|done| {
            self.builds_on(file, earlier)
                && is_same_side((file.after, &self.after(file)), (done.before, &earlier.before(done)))
        })
    }

    /// Whether `file` of this change started as `earlier` had left it.
    pub fn builds_on(&self, file: &FileChange, earlier: &Self) -> bool {
        earlier.file(&file.path).is_some_and(|done| {
            is_same_side((file.before, &self.before(file)), (done.after, &earlier.after(done)))
        })
    }

    /// The change's paths that are no longer, in the user's folder, as they were at its start.
    pub fn paths_moved_since_start(&self) -> Vec<PathBuf> {
        let is_as_it_was = |file: &FileChange| {
            let now = self.root.join(&file.path);
            match file.before {
                None => !now.symlink_metadata().is_ok_and(|found| !found.is_dir()),
                Some(FileKind::Link) => now.read_link().is_ok_and(|target| {
                    fs::read(self.before(file)).is_ok_and(|before| before == target.as_os_str().as_bytes())
                }),
                Some(_) => has_same_bytes(&self.before(file), &now).unwrap_or(false),
            }
        };
        self.files.iter().filter(|file| !is_as_it_was(file)).map(|file| file.path.clone()).collect()
    }
}

fn is_same_side(one: (Option<FileKind>, &Path), other: (Option<FileKind>, &Path)) -> bool {
    one.0 == other.0 && (one.0.is_none() || has_same_bytes(one.1, other.1).unwrap_or(false))
}

fn has_same_bytes(one: &Path, other: &Path) -> io::Result<bool> {
    let (mut one, mut other) = (BufReader::new(File::open(one)?), BufReader::new(open_regular(other)?));
    loop {
        let (ours, theirs) = (one.fill_buf()?, other.fill_buf()?);
        let length = ours.len().min(theirs.len());
        if length == 0 || ours[..length] != theirs[..length] {
            return Ok(ours.is_empty() && theirs.is_empty());
        }
        one.consume(length);
        other.consume(length);
    }
}
