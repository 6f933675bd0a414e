//! Building the file system of `full`: an empty root, with only what is granted mounted in it.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use libc::{MOUNT_ATTR_NODEV, MOUNT_ATTR_NOSUID, MOUNT_ATTR_RDONLY};
use rustix::fs::{CWD, FileType};
use rustix::mount::{self, MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags};
use rustix::process::{chdir, pivot_root};

use super::error::{Result, StepContext};
use super::layout::{Access, Layout, Protection};
use crate::sys;

/// The host's devices that every sandbox has.
pub(super) const DEVICES: [&str; 6] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];
/// The usual links in `/dev`, each with its target.
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
];
/// Holds generated files and the caches' writable layers. It is unmounted before the program starts.
const STAGING: &str = "/.staging";
const NO_SUID_OR_DEVICES: MountFlags = MountFlags::NOSUID.union(MountFlags::NODEV);

/// Copies of the host's mounts that are attached nowhere yet.
pub(super) type Trees = BTreeMap<PathBuf, OwnedFd>;

/// Copies the host's mounts at `path`, with the attributes that `access` calls for.
pub(super) fn open_tree(
    path: &Path,
    access: &Access,
    id_mapping: Option<BorrowedFd<'_>>,
) -> io::Result<OwnedFd> {
    let read_only = if *access == Access::Write { 0 } else { MOUNT_ATTR_RDONLY };
    let no_devices = if path.starts_with("/dev") { 0 } else { MOUNT_ATTR_NODEV };
    clone_mounts(path, read_only | no_devices | MOUNT_ATTR_NOSUID, id_mapping)
}

fn clone_mounts(path: &Path, attributes: u64, id_mapping: Option<BorrowedFd<'_>>) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE
        | OpenTreeFlags::AT_SYMLINK_NOFOLLOW;
    let tree = mount::open_tree(CWD, path, flags)?;
    sys::restrict_mounts(tree.as_fd(), attributes, id_mapping)?;
    Ok(tree)
}

/// Adds what `trees` lacks, while this process can still reach the host's files.
pub(super) fn open_trees(layout: &Layout, trees: &mut Trees) -> Result<()> {
    mount::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)
        .step("take over the mount namespace")?;
    for (path, access) in layout.grants() {
        if access.shows_host() && !trees.contains_key(path) {
            let tree = open_tree(path, access, None).step(format_args!("bind {}", path.display()))?;
            trees.insert(path.into(), tree);
        }
    }
    for device in DEVICES {
        let path = Path::new(device);
        if path.exists() {
            let tree = clone_mounts(path, MOUNT_ATTR_RDONLY, None).step(format_args!("bind {device}"))?;
            trees.insert(path.into(), tree);
        }
    }
    Ok(())
}

/// Moves this process into a new root, and mounts `layout` there.
pub(super) fn build_root(layout: &Layout, mut trees: Trees) -> Result<()> {
    // The host's root goes first, so that no link in a granted folder can lead back to it.
    change_root()?;
    make_devices(&mut trees).step("make /dev")?;
    mount_tmpfs(Path::new(STAGING))?;

    // These folders stay writable until the mount points inside them have been made.
    let mut read_only_folders = vec![Path::new("/")];
    for (number, (path, access)) in layout.grants().enumerate() {
        let staging = Path::new(STAGING).join(number.to_string());
        mount_grant(path, access, trees.remove(path), &staging)
            .step(format_args!("mount {}", path.display()))?;
        if *access == Access::Hidden && path.is_dir() {
            read_only_folders.push(path);
        }
    }
    protect_paths(layout)?;

    chdir("/")?;
    mount::unmount(STAGING, UnmountFlags::DETACH)?;
    fs::remove_dir(STAGING)?;
    for folder in read_only_folders {
        mount::mount_remount(folder, MountFlags::BIND | MountFlags::RDONLY | NO_SUID_OR_DEVICES, "")
            .step(format_args!("make {} read-only", folder.display()))?;
    }
    Ok(())
}

/// `tree` is the host's files, if the grant shows them. `staging` is an unused path for this grant alone.
fn mount_grant(path: &Path, access: &Access, tree: Option<OwnedFd>, staging: &Path) -> io::Result<()> {
    if let Some(tree) = tree {
        attach(&tree, path)?;
        if *access == Access::Cache {
            // Where the kernel refuses an overlay, the cache stays read-only.
            _ = add_writable_layer(path, staging);
        }
        return Ok(());
    }
    match access {
        Access::Link(target) => {
            make_parent(path)?;
            symlink(target, path)
        }
        Access::Text(text) => mount_text(path, staging, text, 0o444),
        Access::Hidden if !path.is_dir() => mount_text(path, staging, "", 0),
        _ => mount_tmpfs(path),
    }
}

/// Mounts each protected path over itself, since a mount point cannot be renamed or removed.
fn protect_paths(layout: &Layout) -> Result<()> {
    for (path, protection) in layout.protected() {
        let attributes = match protection {
            Protection::Pinned => 0,
            Protection::Locked => MOUNT_ATTR_RDONLY,
        };
        // A path that is absent or has been moved is left to the runner's comparison afterwards.
        if let Ok(tree) = clone_mounts(path, attributes, None) {
            attach(&tree, path).step(format_args!("protect {}", path.display()))?;
        }
    }
    Ok(())
}

fn change_root() -> Result<()> {
    // Any folder would do as the new root's mount point, and every machine has `/dev`.
    mount_tmpfs(Path::new("/dev")).step("mount a root in memory")?;
    chdir("/dev")?;
    fs::create_dir("proc")?;
    // The kernel allows a new `/proc` only while the host's is in sight, and not covered as in a container.
    mount::mount("proc", "proc", "proc", NO_SUID_OR_DEVICES | MountFlags::NOEXEC | MountFlags::RDONLY, None)
        .step("mount /proc")?;
    // This stacks the old root on the new one, from where it can be detached.
    pivot_root(".", ".").step("change the root")?;
    mount::unmount(".", UnmountFlags::DETACH).step("change the root")?;
    Ok(chdir("/")?)
}

/// Makes `/dev`. It has terminals of its own, so that the caller's is not among them.
fn make_devices(trees: &mut Trees) -> io::Result<()> {
    fs::create_dir_all("/dev/pts")?;
    mount::mount("devpts", "/dev/pts", "devpts", MountFlags::NOSUID, c"newinstance,ptmxmode=0666,mode=620")?;
    mount_tmpfs(Path::new("/dev/shm"))?;
    for device in DEVICES {
        let path = Path::new(device);
        if let Some(tree) = trees.remove(path) {
            attach(&tree, path)?;
        }
    }
    for (link, target) in DEVICE_LINKS {
        symlink(target, link)?;
    }
    Ok(())
}

fn make_parent(path: &Path) -> io::Result<()> {
    match path.parent() {
        Some(parent) => fs::create_dir_all(parent),
        None => Ok(()),
    }
}

fn mount_tmpfs(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path)?;
    Ok(mount::mount("tmpfs", path, "tmpfs", NO_SUID_OR_DEVICES, c"mode=755")?)
}

/// Mounts `tree` at `path`, making the mount point if there is none.
fn attach(tree: &OwnedFd, path: &Path) -> io::Result<()> {
    if FileType::from_raw_mode(rustix::fs::fstat(tree)?.st_mode).is_dir() {
        fs::create_dir_all(path)?;
    } else if path.symlink_metadata().is_err() {
        make_parent(path)?;
        File::create_new(path)?;
    }
    Ok(mount::move_mount(tree, "", CWD, path, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
}

/// Mounts a read-only file that holds `text` at `path`.
fn mount_text(path: &Path, staging: &Path, text: &str, mode: u32) -> io::Result<()> {
    fs::write(staging, text)?;
    fs::set_permissions(staging, Permissions::from_mode(mode))?;
    attach(&clone_mounts(staging, MOUNT_ATTR_RDONLY, None)?, path)
}

/// Lays a writable layer in memory over a read-only folder.
fn add_writable_layer(path: &Path, staging: &Path) -> io::Result<()> {
    fs::create_dir_all(staging.join("upper"))?;
    fs::create_dir_all(staging.join("work"))?;
    // The lower folder is named as `.`, since a comma or a colon in its path would be taken for syntax.
    chdir(path)?;
    let options = format!("lowerdir=.,upperdir={0}/upper,workdir={0}/work,userxattr", staging.display());
    Ok(mount::mount("overlay", path, "overlay", NO_SUID_OR_DEVICES, CString::new(options)?.as_c_str())?)
}
