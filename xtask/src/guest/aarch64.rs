//! Runs the aarch64 archive in an emulated machine, on Debian's kernel and programs for that processor.
//!
//! The emulator of a single program would not do: it has no seccomp, and no namespaces of its own.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::{images, packages};
use crate::apt::Apt;
use crate::arch::Arch;
use crate::dist;
use crate::packages::{lay_out_release, lookup_modules};
use crate::shell::{CommandExt, root};

const KERNEL: &str = "linux-image-6.12-arm64";
/// What the scripts of `xtask/tests/aarch64` call.
#[rustfmt::skip]
const PROGRAMS: [&str; 16] = [
    "bash", "coreutils", "curl", "dash", "findutils", "git", "grep", "gzip", "iproute2", "jq", "keyutils", "libc-bin",
    "mount", "procps", "tar", "util-linux",
];
const PASSED: &str = "every check has passed";

#[derive(clap::Args)]
pub struct Options {
    /// Test this archive, which has its `.sha256` beside it, and build none
    #[arg(long)]
    archive: Option<PathBuf>,
    #[arg(long, default_value_t = 30)]
    timeout_minutes: u32,
}

pub fn test(options: &Options) -> Result<()> {
    let archive = match &options.archive {
        Some(archive) => archive.clone(),
        None => dist::archive(Arch::Aarch64)?,
    };
    let apt = Apt::new(Arch::Aarch64)?;
    let qemu = packages::qemu(Arch::Aarch64)?;
    let kernel = packages::kernel(&apt, KERNEL)?;
    let state = tempfile::tempdir_in(root().join("target"))?;
    let scripts = root().join("xtask/tests/aarch64");
    images::make_initramfs(state.path(), &kernel, &apt, &scripts.join("init.sh"))?;
    make_disk(state.path(), &apt, &scripts, &archive)?;

    eprintln!("booting Linux {}", kernel.release);
    let mut machine = super::machine(&qemu, &kernel, state.path(), options.timeout_minutes);
    machine
        .args(["-machine", "virt", "-cpu", "neoverse-n1"])
        .args(["-chardev", "stdio,id=console,logfile=console", "-serial", "chardev:console"])
        .args(["-append", "console=ttyAMA0 loglevel=1 panic=-1 mitigations=off"])
        .run()
        .with_context(|| {
            format!("QEMU has failed, or the guest took more than {} minutes", options.timeout_minutes)
        })?;
    let console = fs::read(state.path().join("console"))?;
    ensure!(String::from_utf8_lossy(&console).contains(PASSED), "a check has failed in the guest: see above");
    Ok(())
}

/// Debian's programs, and in `/guest` the scripts and the release.
fn make_disk(state: &Path, apt: &Apt, scripts: &Path, archive: &Path) -> Result<()> {
    let tree = state.join("disk");
    let guest = tree.join("guest");
    let copy = |from: &Path, to: &Path| Command::new("cp").arg("-a").arg(from).arg(to).run();
    copy(&apt.unpack_with_dependencies("aarch64-programs", &PROGRAMS)?, &tree)?;
    copy(scripts, &guest)?;
    copy(&root().join("action/install.sh"), &guest)?;
    copy(&root().join("xtask/tests/packages/lookups.sh"), &guest)?;
    copy(&lookup_modules(apt)?, &guest.join("modules"))?;
    lay_out_release(&guest, archive)?;
    images::pack_disk(state, &tree)
}
