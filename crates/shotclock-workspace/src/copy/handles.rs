//! Reading a tree in which an agent's processes may still be at work, through handles that no link leads out of.

use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use cap_fs_ext::{FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, OpenOptions, Permissions, PermissionsExt};
use shotclock_store::{At, Result};

use super::files::Content;
use super::ignore::{IGNORE_FILE, read_ignores};
use crate::change::FileKind;

/// The attribute of a folder in an overlay's upper layer that was removed and made again.
const OPAQUE: &str = "user.overlay.opaque";

pub(super) fn open_tree(tree: &Path) -> Result<Dir> {
    Dir::open_ambient_dir(tree, cap_std::ambient_authority()).at("read", tree)
}

/// Opens what is at `path` below `dir`, which was of this `kind` a moment ago.
pub(super) fn read_file(dir: &Dir, path: &Path, kind: FileKind) -> io::Result<Content> {
    if kind == FileKind::Link {
        return Ok(Content::Link(dir.read_link_contents(path)?.into_os_string().into_vec()));
    }
    Ok(Content::File(open_plain(dir, path)?))
}

pub(super) fn open_plain(dir: &Dir, path: &Path) -> io::Result<std::fs::File> {
    let file =
        dir.open_with(path, OpenOptions::new().read(true).follow(FollowSymlinks::No).nonblock(true))?;
    if file.metadata()?.is_file() {
        Ok(file.into_std())
    } else {
        Err(io::Error::other("it is not a plain file"))
    }
}

/// An agent may leave what even its owner cannot read.
pub(super) fn make_accessible(dir: &Dir, path: impl AsRef<Path>, needed: u32) -> io::Result<()> {
    let mode = dir.symlink_metadata(&path)?.permissions().mode();
    if mode & needed == needed {
        return Ok(());
    }
    dir.set_permissions(path, Permissions::from_mode(mode | needed))
}

pub(super) fn ignore_file(dir: &Dir) -> Vec<u8> {
    read_ignores(open_plain(dir, Path::new(IGNORE_FILE)))
}

/// Whether the folder hides what the layers below it have at its path.
pub(super) fn is_opaque(dir: &Dir) -> bool {
    let mut value = [0];
    dir.open(".").is_ok_and(|folder| rustix::fs::fgetxattr(&folder, OPAQUE, &mut value[..]).is_ok())
        && value == *b"y"
}
