//! Debian's packages for either processor, unpacked into `target/tools` and never installed.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::arch::Arch;
use crate::shell::{CommandExt, root};
use crate::tools;

pub struct Apt {
    pub arch: Arch,
    options: Vec<String>,
}

impl Apt {
    /// Another processor's lists are kept apart from this machine's, and none of its packages counts as installed.
    pub fn new(arch: Arch) -> Result<Self> {
        if arch == Arch::HOST {
            return Ok(Self { arch, options: Vec::new() });
        }
        let name = arch.debian_name();
        let state = root().join(format!("target/apt-{name}"));
        fs::create_dir_all(state.join("lists/partial"))?;
        let options = vec![
            format!("APT::Architecture={name}"),
            format!("APT::Architectures={name}"),
            format!("Dir::State::Lists={}", state.join("lists").display()),
            format!("Dir::Cache={}", state.display()),
            "Dir::State::status=/dev/null".to_owned(),
        ];
        let apt = Self { arch, options };
        apt.command("apt-get").args(["update", "-qq"]).run()?;
        Ok(apt)
    }

    /// `apt-get` or `apt-cache`.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        for option in &self.options {
            command.args(["--option", option]);
        }
        command
    }

    /// Returns the folder that has the files of `packages`, which are separated by spaces.
    pub fn unpack(&self, name: &str, packages: &str) -> Result<PathBuf> {
        tools::install(name, packages, |dir| self.unpack_into(dir, packages))
    }

    /// The same, with those of their dependencies that are not installed.
    pub fn unpack_with_dependencies(&self, name: &str, packages: &[&str]) -> Result<PathBuf> {
        self.unpack(name, &self.with_dependencies(packages)?)
    }

    pub fn with_dependencies(&self, packages: &[&str]) -> Result<String> {
        let plan = self
            .command("apt-get")
            .args(["install", "--simulate", "-qq", "--no-install-recommends"])
            .args(packages)
            .read()?;
        let missing = plan.lines().filter_map(|line| line.strip_prefix("Inst ")?.split(' ').next());
        let all: BTreeSet<_> = missing.chain(packages.iter().copied()).collect();
        Ok(Vec::from_iter(all).join(" "))
    }

    pub fn unpack_into(&self, dir: &Path, packages: &str) -> Result<()> {
        let downloads = tempfile::tempdir()?;
        self.command("apt-get")
            .args(["download", "-qq"])
            .args(packages.split(' '))
            .current_dir(&downloads)
            .run()?;
        for package in fs::read_dir(&downloads)? {
            Command::new("dpkg-deb").arg("--extract").arg(package?.path()).arg(dir).run()?;
        }
        Ok(())
    }
}
