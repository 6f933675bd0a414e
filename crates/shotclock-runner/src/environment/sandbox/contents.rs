//! The paths and variables that every program in a sandbox has.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use shotclock_agents::Content;
use shotclock_core::job::Mode;
use shotclock_sandbox::{Access, Layout, SandboxKind};

use crate::environment::variables::Defaults;

#[rustfmt::skip]
const SYSTEM: [&str; 18] = [
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/nix/store", "/run/current-system",
    "/var/lib/ca-certificates", "/var/lib/gems", "/etc/resolv.conf", "/etc/localtime",
    // Runtimes size their thread pools and heaps by these.
    "/sys/devices/system/cpu", "/sys/fs/cgroup", "/sys/kernel/mm/transparent_hugepage",
];

/// They are settled before the agent starts, so no link of the agent's is followed.
#[derive(Clone, Debug)]
pub(super) struct Contents {
    pub kind: SandboxKind,
    pub layout: Layout,
    /// The user's folder that the agent has a copy of. An earlier agent's change may have been applied there.
    pub copied: Option<PathBuf>,
    pub variables: Defaults,
    /// What a home has before any program has used it.
    pub home_files: Vec<(PathBuf, Content)>,
    /// The variables that name a path in the program's own home, with that path.
    pub home_variables: Vec<(&'static str, &'static str)>,
}

pub(super) fn kind_of(mode: Mode) -> Option<SandboxKind> {
    match mode {
        Mode::Full => Some(SandboxKind::Full),
        Mode::Files => Some(SandboxKind::Files),
        Mode::None => None,
    }
}

impl Contents {
    /// The system's own folders, and nothing else. `None` for the mode that has no sandbox.
    pub fn of_the_system(mode: Mode) -> Option<Self> {
        let kind = kind_of(mode)?;
        let mut layout = Layout::default();
        for path in SYSTEM {
            layout.grant(Path::new(path), Access::System);
        }
        if kind.has_own_mounts() {
            layout.grant(Path::new("/tmp"), Access::Scratch);
            layout.grant(Path::new("/var/tmp"), Access::Scratch);
        }
        Some(Self {
            kind,
            layout,
            copied: None,
            variables: Vec::new(),
            home_files: Vec::new(),
            home_variables: Vec::new(),
        })
    }

    pub fn set_variable(&mut self, name: &'static str, value: impl Into<String>) {
        self.variables.push((name, value.into()));
    }

    pub fn set_path(&mut self, name: &'static str, path: &Path) {
        self.set_variable(name, path.display().to_string());
    }
}

/// The user's home on the host, unless that is `/`.
pub(super) fn real_home() -> Option<&'static Path> {
    static HOME: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
        let home = std::env::home_dir()?.canonicalize().ok()?;
        home.parent().is_some().then_some(home)
    });
    HOME.as_deref()
}

/// Whether sharing `folder` would share the whole home.
pub(super) fn holds_the_home(folder: &Path) -> bool {
    folder.parent().is_none() || real_home().is_some_and(|home| home.starts_with(folder))
}
