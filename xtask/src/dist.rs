//! The release archive: a static binary, with its man pages and completions.

mod cross;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::arch::Arch;
use crate::shell::{CommandExt, build_with, cargo, cargo_build, root};

const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "share/bash-completion/completions/shotclock"),
    ("fish", "share/fish/vendor_completions.d/shotclock.fish"),
    ("zsh", "share/zsh/site-functions/_shotclock"),
];

pub fn static_binary(arch: Arch) -> Result<PathBuf> {
    // Naming the target keeps the flags from build scripts and macros, which cannot be static.
    let target = arch.rust_target();
    let mut cargo = cargo();
    if arch != Arch::HOST {
        cross::set_up(&mut cargo, arch)?;
    }
    // Each keeper starts the binary anew, and reads its relocations. Packing them takes glibc 2.36 to build.
    cargo.env("RUSTFLAGS", "-C target-feature=+crt-static -C link-arg=-Wl,-z,pack-relative-relocs");
    build_with(
        cargo,
        &["--release", "--locked", "--target", &target, "--package", "shotclock", "--bin"],
        "shotclock",
    )
}

/// Returns the archive, which has a `.sha256` beside it.
pub fn archive(arch: Arch) -> Result<PathBuf> {
    let binary = static_binary(arch)?;
    // The man pages and completions are the same for each processor, and come from a binary that runs here.
    let runnable = if arch == Arch::HOST {
        binary.clone()
    } else {
        cargo_build(&["--workspace", "--bin"], "shotclock")?
    };
    let dist = root().join("target/dist");
    let name = format!("shotclock-{}-{arch}-linux", env!("CARGO_PKG_VERSION"));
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
        fs::write(place(path)?, Command::new(&runnable).args(["completions", shell]).read()?)?;
    }
    Command::new(&runnable)
        .arg("manual")
        .arg(place("share/man/man1/shotclock.1")?.with_file_name(""))
        .run()?;
    Command::new("tar")
        .args(["--create", "--gzip", "--owner=0", "--group=0", "--sort=name", "--file", &archive, &name])
        .current_dir(&dist)
        .run()?;
    let checksum = Command::new("sha256sum").arg(&archive).current_dir(&dist).read()?;
    fs::write(dist.join(format!("{archive}.sha256")), checksum)?;
    Ok(dist.join(archive))
}
