//! The compilers for a processor other than this machine's.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::apt::Apt;
use crate::arch::Arch;
use crate::shell::CommandExt;
use crate::tools;

/// Debian 12's recent Rust, and its standard library.
const COMPILER: &str = "rustc-web";
const LIBRARY: &str = "libstd-rust-web-dev";

/// Makes `cargo` able to build for `arch`. It uses Debian's Rust unless `rustup target add` has been run.
pub fn set_up(cargo: &mut Command, arch: Arch) -> Result<()> {
    let gcc = format!("{arch}-linux-gnu-gcc");
    which::which(&gcc).with_context(|| {
        let package = format!("gcc-{arch}-linux-gnu").replace('_', "-");
        let libc = format!("libc6-dev-{}-cross", arch.debian_name());
        format!("{gcc} is needed: install it, as with `apt-get install {package} {libc}`")
    })?;
    let target = arch.rust_target();
    cargo.env(format!("CARGO_TARGET_{}_LINKER", target.to_uppercase().replace('-', "_")), gcc);

    let library = Command::new("rustc").args(["--print", "target-libdir", "--target", &target]).read()?;
    if !Path::new(library.trim()).exists() {
        let rust = debians_rust(arch).with_context(|| {
            format!("there is no standard library for {arch}: run `rustup target add {target}`")
        })?;
        cargo.env("RUSTC", rust.join("usr/bin/rustc"));
        cargo.env("LD_LIBRARY_PATH", rust.join(format!("usr/lib/{}-linux-gnu", Arch::HOST)));
    }
    Ok(())
}

fn debians_rust(arch: Arch) -> Result<PathBuf> {
    let host = Apt::new(Arch::HOST)?;
    let packages = host.with_dependencies(&[COMPILER, LIBRARY])?;
    tools::install(&format!("rust-for-{arch}"), &packages, |dir| {
        host.unpack_into(dir, &packages)?;
        Apt::new(arch)?.unpack_into(dir, LIBRARY)
    })
}
