//! What a guest boots from.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use walkdir::WalkDir;

use super::packages::{self, Kernel};
use crate::apt::Apt;
use crate::arch::Arch;
use crate::shell::{CommandExt, root};

pub const INITRAMFS: &str = "initramfs.cpio";
pub const DISK: &str = "disk.ext4";

/// In the order of loading. One that a kernel has no file for is built in, or is not needed there.
const MODULES: &str = "virtio_ring virtio virtio_pci_legacy_dev virtio_pci_modern_dev virtio_pci virtio_blk \
                       netfs fscache 9pnet 9pnet_virtio 9p crc16 crc32c_generic mbcache jbd2 ext4 overlay";

fn sources() -> PathBuf {
    root().join("xtask/tests/guest")
}

/// `apt` is that of the guest's processor.
pub fn make_initramfs(state: &Path, kernel: &Kernel, apt: &Apt, init: &Path) -> Result<()> {
    let tree = state.join("initramfs");
    for folder in ["bin", "modules"] {
        fs::create_dir_all(tree.join(folder))?;
    }
    fs::copy(packages::busybox(apt)?, tree.join("bin/busybox"))?;
    fs::copy(init, tree.join("init"))?;
    for entry in WalkDir::new(&kernel.modules) {
        let entry = entry?;
        let file = entry.file_name().to_string_lossy();
        let Some((name, _compression)) = file.split_once(".ko") else { continue };
        if let Some(place) = MODULES.split(' ').position(|module| module == name) {
            fs::copy(entry.path(), tree.join(format!("modules/{place:02}-{file}")))?;
        }
    }
    Command::new("sh")
        .args(["-c", &format!("find . | \"$0\" cpio -o -H newc > ../{INITRAMFS}")])
        .arg(packages::busybox(&Apt::new(Arch::HOST)?)?)
        .current_dir(tree)
        .run()
}

/// The disk's folder `root` is laid over this machine's files. Programs start far sooner from there.
pub fn make_disk(state: &Path, tests: &[(&str, PathBuf)], shotclock: &Path, suite: &[String]) -> Result<()> {
    let tree = state.join("disk");
    let guest = tree.join("root/guest");
    fs::create_dir_all(guest.join("tests"))?;
    for (name, executable) in tests {
        strip(executable, &guest.join("tests").join(name))?;
    }
    strip(shotclock, &guest.join("shotclock"))?;
    fs::write(guest.join("shotclock-path"), shotclock.as_os_str().as_encoded_bytes())?;
    fs::write(guest.join("suite"), suite.join(" "))?;
    Command::new("cp").arg("-r").args(["units", "suites.sh"]).arg(&guest).current_dir(sources()).run()?;
    pack_disk(state, &tree)
}

pub fn pack_disk(state: &Path, tree: &Path) -> Result<()> {
    Command::new("/sbin/mke2fs")
        .args(["-q", "-t", "ext4", "-O", "^has_journal", "-d"])
        .arg(tree)
        .args([DISK, "4G"])
        .current_dir(state)
        .read()?;
    Ok(())
}

fn strip(executable: &Path, copy: &Path) -> Result<()> {
    Command::new("strip").arg("-o").arg(copy).arg(executable).run()
}
