//! Installs shotclock in each way that users can, away from the checkout, and has it do its main job.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::apt::Apt;
use crate::arch::Arch;
use crate::dist;
use crate::shell::{CommandExt, cargo, root};

const VERSION: &str = env!("CARGO_PKG_VERSION");

pub fn test() -> Result<()> {
    for (source, install) in [
        ("the archive", from_the_archive as fn(&Path) -> Result<()>),
        ("the crates", from_the_crates),
        ("git", from_git),
    ] {
        eprintln!("installing from {source}");
        let scratch = tempfile::tempdir()?;
        install(scratch.path())
            .and_then(|()| does_its_job(scratch.path()))
            .with_context(|| format!("installed from {source}"))?;
    }
    Ok(())
}

/// Makes `site` stand in for GitHub, with `archive` as this version's release of `owner/shotclock`.
pub fn lay_out_release(site: &Path, archive: &Path) -> Result<()> {
    let release = site.join(format!("owner/shotclock/releases/download/v{VERSION}"));
    fs::create_dir_all(&release)?;
    Command::new("cp").arg(archive).arg(archive.with_added_extension("sha256")).arg(release).run()
}

/// The folder with the modules for `nsswitch.conf` that `lookups.sh` needs.
pub fn lookup_modules(apt: &Apt) -> Result<PathBuf> {
    let dir = apt.unpack(&format!("nss-modules-{}", apt.arch), "libnss-myhostname libnss-systemd")?;
    Ok(dir.join(format!("usr/lib/{}-linux-gnu", apt.arch)))
}

/// By the action's own script.
fn from_the_archive(scratch: &Path) -> Result<()> {
    lay_out_release(scratch, &dist::archive(Arch::HOST)?)?;
    Command::new(root().join("action/install.sh"))
        .envs([("ACTION_REPOSITORY", "owner/shotclock"), ("ACTION_REF", &format!("v{VERSION}"))])
        .envs([("RUNNER_TEMP", scratch), ("GITHUB_PATH", &scratch.join("path"))])
        .env("GITHUB_SERVER_URL", format!("file://{}", scratch.display()))
        // The test must not change this machine's settings.
        .env("BASH_FUNC_sudo%%", "() { false; }")
        .run()?;
    let prefix = scratch.join("shotclock");
    let added = fs::read_to_string(scratch.join("path"))?;
    ensure!(added.trim() == prefix.join("bin").to_string_lossy(), "the action did not add to PATH");
    let man_page = fs::read_to_string(prefix.join("share/man/man1/shotclock-run.1"))?;
    ensure!(man_page.contains("timeout"), "the man page lacks a flag");
    let dynamic = Command::new("readelf").arg("--dynamic").arg(prefix.join("bin/shotclock")).read()?;
    ensure!(!dynamic.contains("NEEDED"), "the binary is not static");
    Command::new(root().join("xtask/tests/packages/lookups.sh"))
        .arg(prefix.join("bin/shotclock"))
        .arg(lookup_modules(&Apt::new(Arch::HOST)?)?)
        .run()
}

/// Unoptimised, and with one target folder for both ways, since only the packaging is under test.
fn cargo_install(scratch: &Path) -> Command {
    let mut cargo = cargo();
    cargo
        .args(["install", "--quiet", "--debug", "--root"])
        .arg(scratch.join("shotclock"))
        .current_dir(scratch);
    cargo.arg("--target-dir").arg(root().join("target/installs"));
    cargo
}

fn from_the_crates(scratch: &Path) -> Result<()> {
    let packed = scratch.join("packed");
    // Installing them below builds them, which is all that verifying would do.
    cargo()
        .args([
            "package",
            "--quiet",
            "--workspace",
            "--exclude=xtask",
            "--exclude=shotclock-fuzz",
            "--exclude=shotclock-testkit",
            "--no-verify",
            "--allow-dirty",
            "--target-dir",
        ])
        .arg(&packed)
        .run()?;
    let mut install = cargo_install(scratch);
    for file in fs::read_dir(packed.join("package"))? {
        let name = file?.file_name().to_string_lossy().into_owned();
        let Some(package) = name.strip_suffix(&format!("-{VERSION}.crate")) else { continue };
        Command::new("tar")
            .args(["--extract", "--touch", "--file"])
            .arg(packed.join("package").join(&name))
            .current_dir(scratch)
            .run()?;
        // The patch stands in for the registry, which does not have this version yet.
        let patch = format!(
            "--config=patch.crates-io.{package}.path={:?}",
            scratch.join(format!("{package}-{VERSION}"))
        );
        if package != "shotclock" {
            install.arg(patch);
        }
    }
    install.arg("--path").arg(scratch.join(format!("shotclock-{VERSION}"))).run()
}

/// What is committed, not what is in the checkout.
fn from_git(scratch: &Path) -> Result<()> {
    let clone = scratch.join("source.git");
    Command::new("git").args(["clone", "--quiet", "--bare"]).arg(root()).arg(&clone).run()?;
    cargo_install(scratch)
        .args(["--locked", "--git", &format!("file://{}", clone.display()), "shotclock"])
        .run()
}

fn does_its_job(scratch: &Path) -> Result<()> {
    Command::new("cp").arg("-R").arg(root().join("examples/fix-the-test")).arg(scratch).run()?;
    let shotclock = |args: &[&str]| {
        Command::new(scratch.join("shotclock/bin/shotclock"))
            .args(args)
            .env("SHOTCLOCK_HOME", scratch.join("state"))
            .current_dir(scratch)
            .read()
    };
    let record: serde_json::Value =
        serde_json::from_str(&shotclock(&["run", "fix-the-test/job.toml", "--json"])?)?;
    ensure!(record["outcome"] == "succeeded" && record["iterations"] == 2, "the example ended so: {record}");
    shotclock(&["show", "last", "--html", "run.html"])?;
    ensure!(fs::read_to_string(scratch.join("run.html"))?.contains("Timeline"), "the page has no timeline");
    Ok(())
}
