//! The agent's output folder, which is read as the hostile thing that it may be.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, OpenOptions, PermissionsExt};

use crate::files::create_private_dir;
use crate::journal::chain::Hashing;
use crate::redact::{Redacting, Redactor};
use crate::{At, Error, Hash, Result, remove_tree};

const MOST_FILES: usize = 10_000;
const MOST_BYTES: u64 = 256 << 20;
const MOST_DEPTH: usize = 32;

#[derive(Debug)]
pub enum CopyError {
    /// The agent can mend this.
    Defect(String),
    Storage(Error),
}

impl From<Error> for CopyError {
    fn from(error: Error) -> Self {
        Self::Storage(error)
    }
}

#[derive(Debug, Default)]
pub struct Copied {
    /// The hash of each copy, by its path.
    pub files: BTreeMap<PathBuf, Hash>,
    /// What was not a regular file.
    pub left_out: Vec<PathBuf>,
}

/// Copies the regular files of `from`, redacted, into a new folder `to`.
pub fn copy(from: &Path, to: &Path, redactor: &Redactor) -> std::result::Result<Copied, CopyError> {
    remove_tree(to)?;
    create_private_dir(to)?;
    let mut copy = Copy { to, redactor, files: 0, folders: 0, bytes: 0, done: Copied::default() };
    match open_folder(from) {
        Ok(folder) => copy.folder(&folder, Path::new(""))?,
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        Err(error) => return Err(unreadable(Path::new("."), &error)),
    }
    Ok(copy.done)
}

/// Leaves an empty folder at `path`. The folder itself stays, since a shell may be standing in it.
pub fn empty(path: &Path) -> Result<()> {
    let Ok(folder) = open_folder(path) else {
        remove_tree(path)?;
        return create_private_dir(path);
    };
    folder
        .entries()
        .at("empty", path)?
        .try_for_each(|entry| remove_tree(&path.join(entry.at("empty", path)?.file_name())))
}

fn open_folder(path: &Path) -> io::Result<Dir> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    Dir::open_ambient_dir(parent, cap_std::ambient_authority())?.open_dir_nofollow(name)
}

struct Copy<'a> {
    to: &'a Path,
    redactor: &'a Redactor,
    files: usize,
    folders: usize,
    bytes: u64,
    done: Copied,
}

impl Copy<'_> {
    fn folder(&mut self, folder: &Dir, relative: &Path) -> std::result::Result<(), CopyError> {
        for entry in folder.entries().map_err(|error| unreadable(relative, &error))? {
            let entry = entry.map_err(|error| unreadable(relative, &error))?;
            let path = relative.join(&*self.redactor.text(&entry.file_name().to_string_lossy()));
            let kind = entry.file_type().map_err(|error| unreadable(&path, &error))?;
            *(if kind.is_dir() { &mut self.folders } else { &mut self.files }) += 1;
            if self.files.max(self.folders) > MOST_FILES || path.components().count() > MOST_DEPTH {
                return Err(too_much());
            }
            if kind.is_dir() {
                let inner =
                    folder.open_dir_nofollow(entry.file_name()).map_err(|error| unreadable(&path, &error))?;
                create_private_dir(&self.to.join(&path))?;
                self.folder(&inner, &path)?;
            } else if kind.is_file() {
                let file =
                    entry.open_with(OpenOptions::new().read(true).follow(FollowSymlinks::No).nonblock(true));
                self.file(file.map_err(|error| unreadable(&path, &error))?, path)?;
            } else {
                self.done.left_out.push(path);
            }
        }
        Ok(())
    }

    fn file(&mut self, source: cap_std::fs::File, relative: PathBuf) -> std::result::Result<(), CopyError> {
        // Asked of the open file, since the agent may have swapped it after it was listed.
        let metadata = source.metadata().map_err(|error| unreadable(&relative, &error))?;
        if !metadata.is_file() {
            self.done.left_out.push(relative);
            return Ok(());
        }
        self.bytes = self.bytes.saturating_add(metadata.len());
        if self.bytes > MOST_BYTES {
            return Err(too_much());
        }
        let (path, mode) = (self.to.join(relative), 0o644 | (metadata.permissions().mode() & 0o111));
        let target = match File::options().write(true).create_new(true).mode(mode).open(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                return Err(CopyError::Defect(format!(
                    "two files in the output folder would both be stored as {path:?}"
                )));
            }
            target => target.at("create", &path)?,
        };
        let mut hashing = Hashing::new(target);
        let mut redacting = Redacting::new(self.redactor, &mut hashing);
        let mut source = BufReader::with_capacity(64 << 10, source.into_std().take(metadata.len()));
        io::copy(&mut source, &mut redacting).and_then(|_| redacting.finish()).at("write", &path)?;
        self.done.files.insert(path, hashing.finish());
        Ok(())
    }
}

fn unreadable(path: &Path, error: &io::Error) -> CopyError {
    CopyError::Defect(format!("{path:?} in the output folder cannot be read: {error}"))
}

fn too_much() -> CopyError {
    let mib = MOST_BYTES >> 20;
    CopyError::Defect(format!(
        "the output folder may hold at most {MOST_FILES} files and {mib} MiB, {MOST_DEPTH} folders deep"
    ))
}

/// Whether the agent has written something at `path`.
pub fn is_written(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|found| found.is_file() && found.len() > 0)
}
