//! The system's folders, the workspace, and what must stay out of sight.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use shotclock_sandbox::{Access, Layout, Walls};

use super::Sandbox;
use crate::context::Context;
use crate::git::Repository;

#[rustfmt::skip]
const SYSTEM: [&str; 17] = [
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/nix/store", "/run/current-system",
    "/var/lib/ca-certificates", "/etc/resolv.conf", "/etc/localtime",
    // Runtimes size their thread pools and heaps by these.
    "/sys/devices/system/cpu", "/sys/fs/cgroup", "/sys/kernel/mm/transparent_hugepage",
];

pub(super) fn of_the_system(walls: Walls) -> Layout {
    let mut layout = Layout::default();
    SYSTEM.iter().for_each(|path| layout.grant(Path::new(path), Access::System));
    if walls == Walls::Full {
        ["/tmp", "/var/tmp"].iter().for_each(|path| layout.grant(Path::new(path), Access::Scratch));
    }
    layout
}

pub(super) fn real_home() -> Option<&'static Path> {
    static HOME: LazyLock<Option<PathBuf>> =
        LazyLock::new(|| std::env::home_dir()?.canonicalize().ok().filter(|home| home.parent().is_some()));
    HOME.as_deref()
}

/// Whether sharing `folder` would share the whole home.
pub(super) fn holds_the_home(folder: &Path) -> bool {
    folder.parent().is_none() || real_home().is_some_and(|home| home.starts_with(folder))
}

impl Sandbox {
    pub(super) fn add_workspace(&mut self, context: &Context, repository: Option<&Repository>) {
        let (wanted, layout) = (&context.plan.job.sandbox, &mut self.layout);
        let access = if wanted.read_only_workspace { Access::Read } else { Access::Write };
        layout.grant(&context.workspace, access.clone());
        // A repository of dotfiles is around every folder in the home, and belongs to none of them.
        if let Some(repository @ Repository { top, common, .. }) =
            repository.filter(|found| !holds_the_home(&found.top))
        {
            repository.borrowed_objects().iter().for_each(|objects| layout.grant(objects, Access::Read));
            let filtered = if self.walls == Walls::Full { repository.config_files() } else { Vec::new() };
            for file in filtered {
                if let Some(text) = file.without_credentials() {
                    layout.grant(&file.path, Access::Text(text));
                }
            }
            layout.grant(top, Access::Read);
            layout.grant(common, access);
            if !wanted.read_only_workspace {
                // Only what exists can be made read-only.
                _ = std::fs::create_dir(common.join("hooks"));
            }
        }
        wanted.read.iter().for_each(|path| layout.grant(path, Access::Read));
        wanted.write.iter().for_each(|path| layout.grant(path, Access::Write));
    }

    /// These may lie inside something that is shared.
    pub(super) fn hide_the_rest(&mut self, context: &Context) {
        let home = real_home().map(PathBuf::from);
        for folder in context.home.folders().iter().chain(&home) {
            self.layout.grant(folder, Access::Hidden);
        }
        let wanted = &context.plan.job.sandbox;
        let is_named = wanted.read.iter().chain(&wanted.write).any(|path| path.canonicalize().ok() == home);
        if home.as_ref() == Some(&context.workspace) && !is_named {
            context.warn("the workspace is your home, so its dot files are hidden, toolchains included; work in a folder inside it");
            let entries = context.workspace.read_dir().into_iter().flatten().flatten();
            for entry in entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b".")) {
                self.layout.grant(&entry.path(), Access::Hidden);
                self.layout.lock(&entry.path());
            }
        }
    }
}

/// What the agent has and its check does not.
pub(super) fn add_agents_own(layout: &mut Layout, context: &Context) {
    let Context { desk, plan, .. } = context;
    [desk.output(), desk.task_logs()].iter().for_each(|folder| layout.grant(folder, Access::Write));
    if let Some(file) = plan.login_file() {
        // The agent takes locks in the folder and beside it before it renews the token.
        for around in file.ancestors().skip(1).take(2).filter(|around| around.parent().is_some()) {
            if !layout.is_readable(around) {
                layout.grant(around, Access::Scratch);
            }
        }
        layout.grant(&file, Access::Write);
    }
}
