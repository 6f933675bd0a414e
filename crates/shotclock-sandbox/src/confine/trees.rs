//! Copies of the host's mounts, which are opened while the host is in sight and attached when it is not.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use libc::{MOUNT_ATTR_NODEV, MOUNT_ATTR_NOSUID, MOUNT_ATTR_RDONLY};
use rustix::fs::{CWD, FileType};
use rustix::mount::{self, MountFlags, MoveMountFlags, OpenTreeFlags};

use super::mount::{Source, Usage};
use crate::sys;

pub(super) const NO_SUID_OR_DEVICES: MountFlags = MountFlags::NOSUID.union(MountFlags::NODEV);

/// Copies of the host's mounts that are attached nowhere yet.
#[derive(Default)]
pub(super) struct Trees(BTreeMap<TreeKey, OwnedFd>);

/// One grant can have two sources, and two grants the same one.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct TreeKey {
    at: PathBuf,
    source: PathBuf,
}

impl Trees {
    /// Copies the host's mounts at `source` with the attributes that its usage calls for, unless that is done.
    pub fn open(&mut self, source: Source<'_>, id_mapping: Option<BorrowedFd<'_>>) -> io::Result<()> {
        let key = TreeKey { at: source.at.into(), source: source.path.into() };
        if self.0.contains_key(&key) {
            return Ok(());
        }
        let read_only = if source.usage == Usage::Write { 0 } else { MOUNT_ATTR_RDONLY };
        let no_devices = if source.at.starts_with("/dev") { 0 } else { MOUNT_ATTR_NODEV };
        let tree = clone_mounts(source.path, read_only | no_devices | MOUNT_ATTR_NOSUID, id_mapping)?;
        self.0.insert(key, tree);
        Ok(())
    }

    /// The tree that was opened at `source` for the grant at `at`.
    pub fn take(&mut self, at: &Path, source: &Path) -> io::Result<OwnedFd> {
        let key = TreeKey { at: at.into(), source: source.into() };
        self.0.remove(&key).ok_or_else(|| io::ErrorKind::NotFound.into())
    }
}

pub(super) fn clone_mounts(
    path: &Path,
    attributes: u64,
    id_mapping: Option<BorrowedFd<'_>>,
) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE
        | OpenTreeFlags::AT_SYMLINK_NOFOLLOW;
    let tree = mount::open_tree(CWD, path, flags)?;
    sys::restrict_mounts(tree.as_fd(), attributes, id_mapping)?;
    Ok(tree)
}

/// Mounts `tree` at `path`, making the mount point if there is none.
pub(super) fn attach(tree: &OwnedFd, path: &Path) -> io::Result<()> {
    if FileType::from_raw_mode(rustix::fs::fstat(tree)?.st_mode).is_dir() {
        fs::create_dir_all(path)?;
    } else if path.symlink_metadata().is_err() {
        make_parent(path)?;
        File::create_new(path)?;
    }
    Ok(mount::move_mount(tree, "", CWD, path, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
}

pub(super) fn make_parent(path: &Path) -> io::Result<()> {
    match path.parent() {
        Some(parent) => fs::create_dir_all(parent),
        None => Ok(()),
    }
}
