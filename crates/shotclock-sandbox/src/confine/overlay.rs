//! Mounting overlays.
//!
//! The kernel takes a comma or a colon in a layer's path for syntax, so layers are named by short relative paths.

use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::{fs, io};

use rustix::process::chdir;

use super::mount::{CacheLayers, Overlay};
use super::trees::{NO_SUID_OR_DEVICES, Trees, attach};

/// Lays a writable layer in memory over a read-only folder. `staging` is an unused path.
pub(super) fn add_layer_in_memory(path: &Path, staging: &Path) -> io::Result<()> {
    fs::create_dir_all(staging.join("upper"))?;
    fs::create_dir_all(staging.join("work"))?;
    chdir(path)?;
    mount(path, format!("lowerdir=.,upperdir={0}/upper,workdir={0}/work,userxattr", staging.display()))
}

/// Lays a writable layer on the disk over a read-only folder. `base` is where the layers' base is attached.
pub(super) fn add_layer_on_disk(
    path: &Path,
    layers: &CacheLayers,
    base: &Path,
    staging: &Path,
) -> io::Result<()> {
    let in_layer = |layer: &Path| base.join(layer).join(path.strip_prefix("/").unwrap_or(path));
    fs::create_dir_all(staging)?;
    chdir(staging)?;
    for (name, layer) in [("upper", &layers.upper), ("work", &layers.work)] {
        fs::create_dir_all(in_layer(layer))?;
        symlink(in_layer(layer), name)?;
    }
    symlink(in_layer(&layers.earlier), "earlier")?;
    symlink(path, "host")?;
    mount_layers(path, if Path::new("earlier").is_dir() { "earlier:host" } else { "host" })
}

/// Mounts `overlay` at `path`. Its sources are attached in `staging`, and it needs them there no longer.
pub(super) fn mount_overlay(
    path: &Path,
    overlay: &Overlay,
    trees: &mut Trees,
    staging: &Path,
) -> io::Result<()> {
    let base = staging.join("base");
    attach(&trees.take(path, &overlay.base)?, &base)?;
    chdir(staging)?;
    symlink(base.join(&overlay.upper), "upper")?;
    symlink(base.join(&overlay.work), "work")?;

    let mut lowers = Vec::new();
    for (number, lower) in overlay.lowers.iter().enumerate() {
        let name = format!("lower{number}");
        symlink(base.join(lower), &name)?;
        lowers.push(name);
    }
    if let Some(live) = &overlay.live {
        let staged = staging.join("live");
        attach(&trees.take(path, live)?, &staged)?;
        // An overlay does not cross mounts. The kernel refuses this to an ordinary user, but would show root
        // whatever lies underneath.
        if has_mount_inside(&staged)? {
            return Err(io::Error::other(format!("something is mounted inside {}", live.display())));
        }
        lowers.push("live".into());
    }

    fs::create_dir_all(path)?;
    mount_layers(path, &lowers.join(":"))
}

/// The current folder has `upper`, `work` and each of `lowers`.
fn mount_layers(path: &Path, lowers: &str) -> io::Result<()> {
    // Without `volatile`, unmounting syncs the whole file system. An index, which some kernels keep by default,
    // would tie the upper layer to the lower ones that it was first mounted with.
    mount(path, format!("lowerdir={lowers},upperdir=upper,workdir=work,userxattr,volatile,index=off"))
}

fn mount(path: &Path, options: String) -> io::Result<()> {
    let options = CString::new(options)?;
    Ok(rustix::mount::mount("overlay", path, "overlay", NO_SUID_OR_DEVICES, options.as_c_str())?)
}

/// `folder` must have no character in it that the table of mounts escapes.
fn has_mount_inside(folder: &Path) -> io::Result<bool> {
    let prefix = [folder.as_os_str().as_bytes(), b"/"].concat();
    for line in fs::read("/proc/self/mountinfo")?.split(|byte| *byte == b'\n') {
        let mount_point = line.split(|byte| *byte == b' ').nth(4);
        if mount_point.is_some_and(|mount_point| mount_point.starts_with(&prefix)) {
            return Ok(true);
        }
    }
    Ok(false)
}
