//! Reading and copying the files of a git folder. No link is followed, and no pipe is waited for.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, OpenOptions};
use shotclock_store::{At, Result, copy_tree_where};

/// Opens the folder `path` below `base`, which is trusted.
pub(super) fn open_folder(base: &Path, path: &Path) -> io::Result<Dir> {
    descend(&Dir::open_ambient_dir(base, cap_std::ambient_authority())?, path)
}

fn descend(base: &Dir, path: &Path) -> io::Result<Dir> {
    let mut folder = base.try_clone()?;
    for name in path {
        folder = folder.open_dir_nofollow(name)?;
    }
    Ok(folder)
}

/// Opens the plain file `path` below `base`.
pub(super) fn open_file(base: &Dir, path: &Path) -> io::Result<File> {
    let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    let mut options = OpenOptions::new();
    options.read(true).follow(FollowSymlinks::No).nonblock(true);
    let file = descend(base, parent)?.open_with(name, &options)?.into_std();
    if !file.metadata()?.is_file() {
        return Err(io::Error::other(format!("{} is not a plain file", path.display())));
    }
    Ok(file)
}

/// `None` in place of the error that there is no such file.
pub(super) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Ok(found) => Ok(Some(found)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

/// Writes a file, and makes the folders that it lies in.
pub(super) fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    create_parent(path)?;
    fs::write(path, content).at("write", path)
}

pub(super) fn create_parent(path: &Path) -> Result<()> {
    let Some(parent) = path.parent() else { return Ok(()) };
    fs::create_dir_all(parent).at("create", parent)
}

/// Copies part of a git folder. The hooks that `git init` leaves never run, and are most of the files.
pub(super) fn copy_tree(from: &Path, to: &Path) -> Result<()> {
    copy_tree_where(from, to, |path| path.extension().is_none_or(|extension| extension != "sample"))
}

/// The way from the folder `from` to `to`. Both start from the same folder, and go only down.
pub(super) fn relative(from: &Path, to: &Path) -> PathBuf {
    let shared = from.iter().zip(to).take_while(|(one, other)| one == other).count();
    let mut way: PathBuf = from.iter().skip(shared).map(|_| "..").collect();
    way.extend(to.iter().skip(shared));
    way
}
