//! The release archive: a static binary, with its man pages and completions.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use anyhow::Result;

use crate::shell::{CommandExt, build_with, cargo, root};

const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "share/bash-completion/completions/shotclock"),
    ("fish", "share/fish/vendor_completions.d/shotclock.fish"),
    ("zsh", "share/zsh/site-functions/_shotclock"),
];

pub fn static_binary() -> Result<PathBuf> {
    // Naming the target keeps the flags from build scripts and macros, which cannot be static.
    let target = format!("{}-unknown-linux-gnu", env::consts::ARCH);
    let mut cargo = cargo();
    // Each keeper starts the binary anew, and reads its relocations. Packing them takes glibc 2.36 to build.
    cargo.env("RUSTFLAGS", "-C target-feature=+crt-static -C link-arg=-Wl,-z,pack-relative-relocs");
    build_with(
        cargo,
        &["--release", "--locked", "--target", &target, "--package", "shotclock", "--bin"],
        "shotclock",
    )
}

/// Returns the archive, which has a `.sha256` beside it.
pub fn archive() -> Result<PathBuf> {
    let binary = static_binary()?;
    let dist = root().join("target/dist");
    let name = format!("shotclock-{}-{}-linux", env!("CARGO_PKG_VERSION"), env::consts::ARCH);
    let prefix = dist.join(&name);
    let archive = format!("{name}.tar.gz");
    _ = fs::remove_dir_all(&prefix);
    let place = |path: &str| -> Result<PathBuf> {
        let path = prefix.join(path);
        if let Some(parent) = path.parent() {
            fs::create_dir_all(parent)?;
        }
        Ok(path)
    };
    fs::copy(&binary, place("bin/shotclock")?)?;
    for file in ["README.md", "LICENSE", "CHANGELOG.md"] {
        fs::copy(root().join(file), place(&format!("share/doc/shotclock/{file}"))?)?;
    }
    for (shell, path) in COMPLETIONS {
        fs::write(place(path)?, Command::new(&binary).args(["completions", shell]).read()?)?;
    }
    Command::new(&binary).arg("manual").arg(place("share/man/man1/shotclock.1")?.with_file_name("")).run()?;
    Command::new("tar")
        .args(["--create", "--gzip", "--owner=0", "--group=0", "--sort=name", "--file", &archive, &name])
        .current_dir(&dist)
        .run()?;
    let checksum = Command::new("sha256sum").arg(&archive).current_dir(&dist).read()?;
    fs::write(dist.join(format!("{archive}.sha256")), checksum)?;
    Ok(dist.join(archive))
}
