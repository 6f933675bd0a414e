//! The workspace, the paths that the job shares, and what must stay out of sight.

use std::path::Path;

use shotclock_sandbox::{Access, Layout};
use shotclock_workspace::{GitSettings, Repository};

use super::contents::{Contents, holds_the_home, real_home};
use crate::environment::host::Environment;

/// For a run that works in the user's own folder.
pub(super) fn add_workspace(
    contents: &mut Contents,
    environment: &Environment,
    repository: Option<&Repository>,
) {
    let wanted = &environment.plan.job.sandbox;
    let access = if wanted.read_only_workspace { Access::Read } else { Access::Write };
    contents.layout.grant(&environment.workspace, access.clone());
    // A repository of dotfiles is around every folder in the home, and belongs to none of them.
    if let Some(repository) = repository
        && !holds_the_home(&repository.top)
    {
        add_repository(contents, repository, access);
    }
}

pub(super) fn add_shared(contents: &mut Contents, environment: &Environment) {
    let wanted = &environment.plan.job.sandbox;
    for path in &wanted.read {
        contents.layout.grant(path, Access::Read);
    }
    for path in &wanted.write {
        contents.layout.grant(path, Access::Write);
    }
}

fn add_repository(contents: &mut Contents, repository: &Repository, access: Access) {
    let layout = &mut contents.layout;
    if let Some(objects) = repository.borrowed_objects() {
        layout.grant(&objects, Access::Read);
    }
    if contents.kind.has_own_mounts() {
        for file in repository.config_files() {
            if let Some(text) = file.without_credentials() {
                layout.grant(&file.path, Access::Text(text));
            }
        }
    }
    layout.grant(&repository.top, Access::Read);
    layout.grant(&repository.common, access);
}

/// Without mounts, a file cannot be hidden but only refused, and git gives up at a file that it may not read.
pub(super) fn warn_of_unreadable_include(contents: &Contents, settings: &GitSettings) -> Option<String> {
    if contents.kind.has_own_mounts() || contents.copied.is_some() {
        return None;
    }
    let file = settings
        .included_files()
        .into_iter()
        .find(|file| file.exists() && !contents.layout.is_readable(file))?;
    Some(format!(
        "git will fail in the sandbox, since its configuration includes {}, which may hold credentials; \
         set sandbox.workspace = \"private\", where git needs no such file",
        file.display()
    ))
}

/// Hides the runs and the user's home, which may lie inside something that is shared. Returns a warning.
pub(super) fn hide_the_rest(layout: &mut Layout, environment: &Environment) -> Option<String> {
    for folder in environment.home.folders() {
        layout.grant(&folder, Access::Hidden);
    }
    hide_credentials(layout, environment);
    let home = real_home()?;
    layout.grant(home, Access::Hidden);

    let wanted = &environment.plan.job.sandbox;
    let mut shared = wanted.read.iter().chain(&wanted.write);
    if home != environment.workspace || shared.any(|path| path.canonicalize().is_ok_and(|real| real == home))
    {
        return None;
    }
    // A private copy never has them.
    if !environment.plan.job.is_private() {
        hide_dot_files(layout, home);
    }
    Some(
        "the workspace is your home, so its dot files are hidden, toolchains included; work in a folder inside it"
            .into(),
    )
}

/// Credentials may lie where programs can read, as in `/etc` or a shared folder. A job can still share one by its name.
fn hide_credentials(layout: &mut Layout, environment: &Environment) {
    let plan = &environment.plan;
    for file in &plan.credential_files {
        if !plan.job.sandbox.read.contains(file)
            && file.canonicalize().is_ok_and(|real| layout.is_readable(&real))
        {
            layout.grant(file, Access::Hidden);
        }
    }
}

fn hide_dot_files(layout: &mut Layout, folder: &Path) {
    let Ok(entries) = folder.read_dir() else { return };
    for entry in entries.flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(b".") {
            layout.grant(&entry.path(), Access::Hidden);
            layout.lock(&entry.path());
        }
    }
}

/// Adds what the agent has and its check does not.
pub(super) fn add_for_agent(layout: &mut Layout, environment: &Environment) {
    layout.grant(&environment.folder.private.agent_home(), Access::Write);
    layout.grant(&environment.folder.private.output(), Access::Write);
    layout.grant(&environment.folder.private.task_logs(), Access::Write);
    let Some(file) = environment.plan.shared_login() else { return };
    // The agent takes locks in the login's folder, and beside that, before it renews the token.
    for around in file.ancestors().skip(1).take(2) {
        if around.parent().is_some() && !layout.is_readable(around) {
            layout.grant(around, Access::Scratch);
        }
    }
    layout.grant(file, Access::Write);
}
