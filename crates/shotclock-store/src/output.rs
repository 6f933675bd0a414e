//! The agent's output folder, which is untrusted: no link is followed, and its size is bounded.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, OpenOptions, PermissionsExt};

use crate::files::create_private_dir;
use crate::hash::Hashing;
use crate::redact::{Redacting, Redactor};
use crate::{At, Error, Hash, Result, remove_tree};

const MAX_FILES: usize = 10_000;
const MAX_BYTES: u64 = 256 << 20;
const MAX_DEPTH: usize = 32;
const BUFFER_BYTES: usize = 64 << 10;

/// Why the output folder could not be copied.
#[derive(Debug, thiserror::Error)]
pub enum CopyError {
    /// The agent can mend this, and is sent the text as feedback.
    #[error("{0}")]
    Defect(String),
    #[error(transparent)]
    Storage(#[from] Error),
}

/// What [`copy`] did.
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
    let mut copier = Copier { to, redactor, files: 0, folders: 0, bytes: 0, copied: Copied::default() };
    match open_folder(from) {
        Ok(folder) => copier.copy_folder(&folder, Path::new(""))?,
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        Err(error) => return Err(unreadable(Path::new("."), &error)),
    }
    Ok(copier.copied)
}

/// Leaves an empty folder at `path`. The folder itself stays, since a shell may be standing in it.
pub fn empty(path: &Path) -> Result<()> {
    let Ok(folder) = open_folder(path) else {
        remove_tree(path)?;
        return create_private_dir(path);
    };
    for entry in folder.entries().at("empty", path)? {
        remove_tree(&path.join(entry.at("empty", path)?.file_name()))?;
    }
    Ok(())
}

/// Opens `path` unless it is a symbolic link.
fn open_folder(path: &Path) -> io::Result<Dir> {
    let parent = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    let name = path.file_name().ok_or(io::ErrorKind::InvalidInput)?;
    Dir::open_ambient_dir(parent, cap_std::ambient_authority())?.open_dir_nofollow(name)
}

/// One walk over the output folder, with its totals so far.
struct Copier<'a> {
    to: &'a Path,
    redactor: &'a Redactor,
    files: usize,
    folders: usize,
    bytes: u64,
    copied: Copied,
}

impl Copier<'_> {
    fn copy_folder(&mut self, folder: &Dir, relative: &Path) -> std::result::Result<(), CopyError> {
        for entry in folder.entries().map_err(|error| unreadable(relative, &error))? {
            let entry = entry.map_err(|error| unreadable(relative, &error))?;
            let path = relative.join(&*self.redactor.text(&entry.file_name().to_string_lossy()));
            let kind = entry.file_type().map_err(|error| unreadable(&path, &error))?;
            if kind.is_dir() {
                self.folders += 1;
            } else {
                self.files += 1;
            }
            if self.files.max(self.folders) > MAX_FILES || path.components().count() > MAX_DEPTH {
                return Err(too_large());
            }
            if kind.is_dir() {
                let inner =
                    folder.open_dir_nofollow(entry.file_name()).map_err(|error| unreadable(&path, &error))?;
                create_private_dir(&self.to.join(&path))?;
                self.copy_folder(&inner, &path)?;
            } else if kind.is_file() {
                // Without `nonblock`, a file that is swapped for a FIFO would hang the open.
                let file = entry
                    .open_with(OpenOptions::new().read(true).follow(FollowSymlinks::No).nonblock(true))
                    .map_err(|error| unreadable(&path, &error))?;
                self.copy_file(file, path)?;
            } else {
                self.copied.left_out.push(path);
            }
        }
        Ok(())
    }

    fn copy_file(
        &mut self,
        source: cap_std::fs::File,
        relative: PathBuf,
    ) -> std::result::Result<(), CopyError> {
        // The type is read from the open file, since the agent may have swapped it after it was listed.
        let metadata = source.metadata().map_err(|error| unreadable(&relative, &error))?;
        if !metadata.is_file() {
            self.copied.left_out.push(relative);
            return Ok(());
        }
        self.bytes = self.bytes.saturating_add(metadata.len());
        if self.bytes > MAX_BYTES {
            return Err(too_large());
        }
        let path = self.to.join(relative);
        let mode = 0o644 | (metadata.permissions().mode() & 0o111);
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
        let mut source = BufReader::with_capacity(BUFFER_BYTES, source.into_std().take(metadata.len()));
        io::copy(&mut source, &mut redacting).at("write", &path)?;
        redacting.finish().at("write", &path)?;
        self.copied.files.insert(path, hashing.finish());
        Ok(())
    }
}

fn unreadable(path: &Path, error: &io::Error) -> CopyError {
    CopyError::Defect(format!("{path:?} in the output folder cannot be read: {error}"))
}

fn too_large() -> CopyError {
    let mib = MAX_BYTES >> 20;
    CopyError::Defect(format!(
        "the output folder may hold at most {MAX_FILES} files and {mib} MiB, {MAX_DEPTH} folders deep"
    ))
}

/// Whether the agent has written something at `path`.
pub fn is_written(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|found| found.is_file() && found.len() > 0)
}
