//! Runs tests on Debian's kernels in an emulated machine, which has cgroup v2 and systemd whatever this one has.
//!
//! The guest sees this machine's files read-only, under a disk of its own, and has no network device.

pub mod aarch64;
mod images;
mod packages;

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use self::packages::{Kernel, Qemu};
use crate::apt::Apt;
use crate::arch::Arch;
use crate::shell::{CommandExt, cargo_build, root};

/// Each kernel's version, and the package that depends on its latest build. The first is too old for `files`.
const KERNELS: [(&str, &str); 2] = [("6.1", "linux-image-amd64"), ("6.12", "linux-image-6.12-amd64")];
const TEST_TARGETS: [&str; 4] = ["guest", "keeper", "mounts", "runs"];
/// What the guest takes from this machine, beside what `cargo test` needs.
const HOST_FILES: [&str; 2] = ["/lib/systemd/systemd", "/usr/lib/systemd/user/dbus.socket"];

#[derive(clap::Args)]
pub struct Options {
    /// Boot only this kernel
    #[arg(long, value_parser = KERNELS.map(|(version, _)| version))]
    kernel: Option<String>,
    /// For each guest
    #[arg(long, default_value_t = 30)]
    timeout_minutes: u32,
    /// One suite in place of all: `root`, `user` or `delegated`, a test target, and its filters, as in `user runs limits::`
    suite: Vec<String>,
}

pub fn test(options: &Options) -> Result<()> {
    ensure!(cfg!(target_arch = "x86_64"), "the guest runs this machine's programs, and is an x86-64");
    for file in HOST_FILES {
        ensure!(
            Path::new(file).exists(),
            "{file} is needed: install it, as with `apt-get install systemd dbus-user-session`"
        );
    }
    let apt = Apt::new(Arch::X86_64)?;
    let qemu = packages::qemu(Arch::X86_64)?;
    let mut tests = Vec::new();
    for name in TEST_TARGETS {
        tests.push((name, cargo_build(&["--workspace", "--test"], name)?));
    }
    // Cargo has built it for `runs`, which knows it by this path.
    let shotclock = tests[0].1.ancestors().nth(2).context("a test is in no folder")?.join("shotclock");

    for (version, package) in KERNELS {
        if options.kernel.as_ref().is_some_and(|chosen| chosen != version) {
            continue;
        }
        let kernel = packages::kernel(&apt, package)?;
        let state = tempfile::tempdir_in(root().join("target"))?;
        images::make_initramfs(state.path(), &kernel, &apt, &root().join("xtask/tests/guest/init.sh"))?;
        images::make_disk(state.path(), &tests, &shotclock, &options.suite)?;
        eprintln!("booting Linux {}", kernel.release);
        boot(&qemu, &kernel, state.path(), options.timeout_minutes)
            .with_context(|| format!("on Linux {version}"))?;
    }
    Ok(())
}

/// A machine with no network device, which boots from the images in `state` and is stopped after `minutes`.
fn machine(qemu: &Qemu, kernel: &Kernel, state: &Path, minutes: u32) -> Command {
    let mut command = Command::new("timeout");
    command
        .args(["--foreground", "--kill-after=10s", &format!("{minutes}m")])
        .arg(&qemu.program)
        .envs(qemu.env.clone())
        .args(qemu.firmware.iter().flat_map(|folder| [Path::new("-L"), folder]))
        .args(["-nodefaults", "-no-user-config", "-no-reboot", "-display", "none", "-nic", "none"])
        .args(["-accel", "tcg,thread=multi", "-smp", "2", "-m", "3G"])
        .args(["-drive", &format!("file={},format=raw,if=virtio,cache=unsafe", images::DISK)])
        .args(["-initrd", images::INITRAMFS, "-kernel"])
        .arg(&kernel.image)
        .current_dir(state)
        .stdin(Stdio::null());
    command
}

/// The guest prints on its first serial port, and writes its verdict to the second.
fn boot(qemu: &Qemu, kernel: &Kernel, state: &Path, minutes: u32) -> Result<()> {
    machine(qemu, kernel, state, minutes)
        .args(["-cpu", "qemu64", "-serial", "stdio", "-serial", "file:verdict"])
        .args(["-virtfs", "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap"])
        .args(["-append", "console=ttyS0 loglevel=1 panic=-1 mitigations=off init_on_alloc=0 selinux=0"])
        .run()
        .with_context(|| format!("QEMU has failed, or the guest took more than {minutes} minutes"))?;
    let verdict = fs::read_to_string(state.join("verdict"))?;
    ensure!(!verdict.trim().is_empty(), "the guest died before its verdict");
    ensure!(verdict.trim() == "passed", "{}", verdict.trim());
    Ok(())
}
