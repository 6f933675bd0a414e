//! Building the file system of `full`: an empty root, with only what is granted mounted in it.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use libc::MOUNT_ATTR_RDONLY;
use rustix::mount::{self, MountFlags, MountPropagationFlags, UnmountFlags};
use rustix::process::{chdir, pivot_root};

use super::access::Access;
use super::error::{Result, StepContext};
use super::layout::{Layout, Protection};
use super::mount::{CacheLayers, Mount, Source, Usage};
use super::overlay;
use super::trees::{NO_SUID_OR_DEVICES, Trees, attach, clone_mounts, make_parent};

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
/// Holds generated files and the layers of overlays. It is unmounted before the program starts.
const STAGING: &str = "/.staging";
const STAGED_CACHE_LAYERS: &str = "/.staging/caches";

/// Adds what `trees` lacks, while this process can still reach the host's files.
pub(super) fn open_trees(layout: &Layout, trees: &mut Trees) -> Result<()> {
    mount::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)
        .step("take over the mount namespace")?;
    let devices = devices().map(|path| Source { at: path, path, usage: Usage::ReadAsAnyone });
    for source in layout.sources().chain(devices) {
        trees.open(source, None).step(format_args!("bind {}", source.path.display()))?;
    }
    Ok(())
}

/// Those of [`DEVICES`] that this machine has.
fn devices<'a>() -> impl Iterator<Item = &'a Path> {
    DEVICES.into_iter().map(Path::new).filter(|path| path.exists())
}

/// Moves this process into a new root, and mounts `layout` there.
pub(super) fn build_root(layout: &Layout, mut trees: Trees) -> Result<()> {
    // The host's root goes first, so that no link in a granted folder can lead back to it.
    change_root()?;
    make_devices(&mut trees).step("make /dev")?;
    mount_tmpfs(Path::new(STAGING))?;
    if let Some(CacheLayers { base, .. }) = layout.cache_layers() {
        attach(&trees.take(base, base)?, Path::new(STAGED_CACHE_LAYERS)).step("attach the caches' layers")?;
    }

    // These folders stay writable until the mount points inside them have been made.
    let mut read_only_folders = vec![Path::new("/")];
    for (number, (path, access)) in layout.grants().enumerate() {
        // What is hidden on the host need not be among a mount's files, and a link there could lead anywhere.
        if *access == Access::Hidden && layout.is_below_mount(path) && !exists_without_links(path) {
            continue;
        }
        let staging = Path::new(STAGING).join(number.to_string());
        clear_the_way(path, layout)
            .and_then(|()| mount_grant(path, access, &mut trees, &staging))
            .step(format_args!("mount {}", path.display()))?;
        if *access == Access::Cache {
            make_writable(path, layout.cache_layers(), &staging);
        }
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

fn exists_without_links(path: &Path) -> bool {
    path.canonicalize().is_ok_and(|real| real == path)
}

/// Removes the links and files that an earlier program has left on the way to `path`. A link would move the mount
/// elsewhere, and so could part it from those that hide something in it.
fn clear_the_way(path: &Path, layout: &Layout) -> io::Result<()> {
    let mut steps: Vec<_> = path.ancestors().filter(|step| layout.is_below_kept(step)).collect();
    while let Some(step) = steps.pop() {
        if step.symlink_metadata().is_ok_and(|found| !found.is_dir()) {
            fs::remove_file(step)?;
        } else if step == path && matches!(layout.access(path), Some(Access::Link(_))) {
            _ = fs::remove_dir_all(path);
        }
    }
    Ok(())
}

/// Where the disk cannot hold a layer, memory does. Where the kernel refuses both, the cache stays read-only.
fn make_writable(cache: &Path, layers: Option<&CacheLayers>, staging: &Path) {
    let base = Path::new(STAGED_CACHE_LAYERS);
    if layers
        .is_none_or(|layers| overlay::add_layer_on_disk(cache, layers, base, &staging.join("disk")).is_err())
    {
        _ = overlay::add_layer_in_memory(cache, staging);
    }
}

/// `staging` is an unused path for this grant alone.
fn mount_grant(path: &Path, access: &Access, trees: &mut Trees, staging: &Path) -> io::Result<()> {
    match access {
        Access::System | Access::Read | Access::Cache | Access::Write => {
            attach(&trees.take(path, path)?, path)
        }
        Access::Kept(source) | Access::Mount(Mount::Read(source) | Mount::Write(source)) => {
            attach(&trees.take(path, source)?, path)
        }
        Access::Mount(Mount::Overlay(layers)) => overlay::mount_overlay(path, layers, trees, staging),
        Access::Link(target) => {
            make_parent(path)?;
            symlink(target, path)
        }
        Access::Text(text) => mount_text(path, staging, text, 0o444),
        Access::Hidden if !path.is_dir() => mount_text(path, staging, "", 0),
        Access::Hidden | Access::Scratch => mount_tmpfs(path),
    }
}

/// Mounts each protected path over itself, since a mount point cannot be renamed or removed.
fn protect_paths(layout: &Layout) -> Result<()> {
    for (path, protection) in layout.protected() {
        let attributes = match protection {
            Protection::Pinned => 0,
            Protection::Locked => MOUNT_ATTR_RDONLY,
        };
        // The path may have gone since, or be missing from the files of a mount.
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
        if let Ok(tree) = trees.take(path, path) {
            attach(&tree, path)?;
        }
    }
    for (link, target) in DEVICE_LINKS {
        symlink(target, link)?;
    }
    Ok(())
}

/// By default each could take half of the host's memory.
fn mount_tmpfs(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path)?;
    Ok(mount::mount("tmpfs", path, "tmpfs", NO_SUID_OR_DEVICES, c"mode=755,size=1g,nr_inodes=200k")?)
}

/// Mounts a read-only file that holds `text` at `path`.
fn mount_text(path: &Path, staging: &Path, text: &str, mode: u32) -> io::Result<()> {
    fs::write(staging, text)?;
    fs::set_permissions(staging, Permissions::from_mode(mode))?;
    attach(&clone_mounts(staging, MOUNT_ATTR_RDONLY, None)?, path)
}
