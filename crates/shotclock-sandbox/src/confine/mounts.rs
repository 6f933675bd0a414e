//! Building the file system of `full`: an empty root, with only what is granted mounted in it.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use libc::{MOUNT_ATTR_NODEV, MOUNT_ATTR_NOSUID, MOUNT_ATTR_RDONLY};
use rustix::fs::{CWD, FileType};
use rustix::mount::{self, MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags};
use rustix::process::{chdir, pivot_root};

use super::{Access, Layout, Step};
use crate::sys;

pub(super) const DEVICES: [&str; 6] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
];
/// Holds made-up files and the caches' writable layers. It is unmounted before the program starts.
const BACKSTAGE: &str = "/.backstage";
const INERT: MountFlags = MountFlags::NOSUID.union(MountFlags::NODEV);

/// Copies of the host's mounts that are attached nowhere yet.
pub(super) type Trees = BTreeMap<PathBuf, OwnedFd>;

pub(super) fn open_tree(
    path: &Path,
    access: &Access,
    mapping: Option<BorrowedFd<'_>>,
) -> io::Result<OwnedFd> {
    let read_only = if *access == Access::Write { 0 } else { MOUNT_ATTR_RDONLY };
    let no_devices = if path.starts_with("/dev") { 0 } else { MOUNT_ATTR_NODEV };
    copy_of(path, read_only | no_devices | MOUNT_ATTR_NOSUID, mapping)
}

fn copy_of(path: &Path, attributes: u64, mapping: Option<BorrowedFd<'_>>) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE
        | OpenTreeFlags::AT_SYMLINK_NOFOLLOW;
    let tree = mount::open_tree(CWD, path, flags)?;
    sys::restrict_mounts(tree.as_fd(), attributes, mapping)?;
    Ok(tree)
}

/// Adds what `trees` lacks, while this process can still reach the host's files.
pub(super) fn open_trees(layout: &Layout, trees: &mut Trees) -> io::Result<()> {
    mount::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)
        .to("take over the mount namespace")?;
    for (path, access) in layout.grants().filter(|(_, access)| access.shows_host()) {
        if !trees.contains_key(path) {
            trees.insert(
                path.into(),
                open_tree(path, access, None).to(format_args!("bind {}", path.display()))?,
            );
        }
    }
    for device in DEVICES.map(Path::new).into_iter().filter(|device| device.exists()) {
        let tree = copy_of(device, MOUNT_ATTR_RDONLY, None).to(format_args!("bind {}", device.display()))?;
        trees.insert(device.into(), tree);
    }
    Ok(())
}

/// Leaves the host's root behind first, so that no link in a granted folder can lead back to it.
pub(super) fn build_root(layout: &Layout, mut trees: Trees) -> io::Result<()> {
    change_root()?;
    make_devices(&mut trees).to("make /dev")?;
    memory(Path::new(BACKSTAGE))?;
    let mut empty_folders = vec![Path::new("/")];
    for (number, (path, access)) in layout.grants().enumerate() {
        let spare = Path::new(BACKSTAGE).join(number.to_string());
        match (access, trees.remove(path)) {
            (Access::Cache, Some(tree)) => attach(&tree, path).map(|()| _ = add_layer(path, &spare)),
            (_, Some(tree)) => attach(&tree, path),
            (Access::Link(target), _) => make_parent(path).and_then(|()| symlink(target, path)),
            (Access::Text(text), _) => made_up_file(path, &spare, text, 0o444),
            (Access::Hidden, _) if !path.is_dir() => made_up_file(path, &spare, "", 0),
            (Access::Hidden, _) => memory(path).map(|()| empty_folders.push(path)),
            _ => memory(path),
        }
        .to(format_args!("mount {}", path.display()))?;
    }
    for (path, read_only) in layout.held() {
        // What is not there, or has been moved, is left to the comparison afterwards.
        if let Ok(tree) = copy_of(path, if read_only { MOUNT_ATTR_RDONLY } else { 0 }, None) {
            attach(&tree, path).to(format_args!("protect {}", path.display()))?;
        }
    }
    chdir("/")?;
    mount::unmount(BACKSTAGE, UnmountFlags::DETACH)?;
    fs::remove_dir(BACKSTAGE)?;
    for folder in empty_folders {
        mount::mount_remount(folder, MountFlags::BIND | MountFlags::RDONLY | INERT, "")
            .to(format_args!("make {} read-only", folder.display()))?;
    }
    Ok(())
}

fn change_root() -> io::Result<()> {
    // Any folder would do as a place to start. Every machine has this one.
    memory(Path::new("/dev")).to("mount a root in memory")?;
    chdir("/dev")?;
    fs::create_dir("proc")?;
    // The kernel allows a new one only while the host's is in sight, and not covered as in a container.
    mount::mount("proc", "proc", "proc", INERT | MountFlags::NOEXEC | MountFlags::RDONLY, None)
        .to("mount /proc")?;
    pivot_root(".", ".").and_then(|()| mount::unmount(".", UnmountFlags::DETACH)).to("change the root")?;
    Ok(chdir("/")?)
}

/// With terminals of its own, so that the caller's is not among them.
fn make_devices(trees: &mut Trees) -> io::Result<()> {
    fs::create_dir_all("/dev/pts")?;
    mount::mount("devpts", "/dev/pts", "devpts", MountFlags::NOSUID, c"newinstance,ptmxmode=0666,mode=620")?;
    memory(Path::new("/dev/shm"))?;
    for (path, tree) in DEVICES.map(Path::new).into_iter().filter_map(|path| trees.remove_entry(path)) {
        attach(&tree, &path)?;
    }
    DEVICE_LINKS.into_iter().try_for_each(|(link, target)| symlink(target, link))
}

fn make_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}

fn memory(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path)?;
    Ok(mount::mount("tmpfs", path, "tmpfs", INERT, c"mode=755")?)
}

fn attach(tree: &OwnedFd, path: &Path) -> io::Result<()> {
    if FileType::from_raw_mode(rustix::fs::fstat(tree)?.st_mode).is_dir() {
        fs::create_dir_all(path)?;
    } else if path.symlink_metadata().is_err() {
        make_parent(path)?;
        File::create_new(path)?;
    }
    Ok(mount::move_mount(tree, "", CWD, path, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
}

fn made_up_file(path: &Path, spare: &Path, text: &str, mode: u32) -> io::Result<()> {
    fs::write(spare, text)?;
    fs::set_permissions(spare, Permissions::from_mode(mode))?;
    attach(&copy_of(spare, MOUNT_ATTR_RDONLY, None)?, path)
}

/// Lays a writable layer over a read-only folder. Where the kernel refuses, it stays read-only.
fn add_layer(path: &Path, spare: &Path) -> io::Result<()> {
    ["upper", "work"].into_iter().try_for_each(|part| fs::create_dir_all(spare.join(part)))?;
    // As `.`, since a comma or a colon in the path would be taken for syntax.
    chdir(path)?;
    let options = format!("lowerdir=.,upperdir={0}/upper,workdir={0}/work,userxattr", spare.display());
    Ok(mount::mount("overlay", path, "overlay", INERT, std::ffi::CString::new(options)?.as_c_str())?)
}
