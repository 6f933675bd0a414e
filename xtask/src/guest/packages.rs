//! QEMU, the kernels and BusyBox, unpacked from Debian's packages.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::apt::Apt;
use crate::arch::Arch;
use crate::shell::CommandExt;

pub struct Qemu {
    pub program: PathBuf,
    pub env: [(&'static str, OsString); 2],
    pub firmware: [PathBuf; 2],
}

pub struct Kernel {
    /// As `uname -r` prints it.
    pub release: String,
    pub image: PathBuf,
    pub modules: PathBuf,
}

/// With those of its libraries that this machine lacks.
pub fn qemu(guest: Arch) -> Result<Qemu> {
    let mut packages = vec!["qemu-system-common", "qemu-system-data"];
    match guest {
        Arch::X86_64 => packages.extend(["qemu-system-x86", "seabios"]),
        Arch::Aarch64 => packages.push("qemu-system-arm"),
    }
    let dir = Apt::new(Arch::HOST)?.unpack_with_dependencies(&format!("qemu-{guest}"), &packages)?;
    let libraries = ["usr/lib", "lib"].map(|folder| dir.join(format!("{folder}/{}-linux-gnu", Arch::HOST)));
    Ok(Qemu {
        program: dir.join(format!("usr/bin/qemu-system-{guest}")),
        env: [
            ("LD_LIBRARY_PATH", std::env::join_paths(&libraries)?),
            ("QEMU_MODULE_DIR", libraries[0].join("qemu").into()),
        ],
        firmware: ["usr/share/qemu", "usr/share/seabios"].map(|folder| dir.join(folder)),
    })
}

pub fn busybox(apt: &Apt) -> Result<PathBuf> {
    Ok(apt.unpack(&format!("busybox-{}", apt.arch), "busybox-static")?.join("bin/busybox"))
}

/// The kernel that `metapackage` depends on.
pub fn kernel(apt: &Apt, metapackage: &str) -> Result<Kernel> {
    let depends = apt.command("apt-cache").args(["depends", metapackage]).read()?;
    let release = depends
        .lines()
        .find_map(|line| line.trim().strip_prefix("Depends: linux-image-"))
        .with_context(|| format!("apt knows no {metapackage}: run `apt-get update` on Debian 12"))?;
    let dir = apt.unpack(metapackage, &format!("linux-image-{release}"))?;
    let modules = ["lib/modules", "usr/lib/modules"]
        .into_iter()
        .map(|folder| dir.join(folder).join(release))
        .find(|folder| folder.is_dir())
        .with_context(|| format!("{} has no modules", dir.display()))?;
    Ok(Kernel { release: release.into(), image: dir.join(format!("boot/vmlinuz-{release}")), modules })
}
