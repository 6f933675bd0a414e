//! Keeping the agent from leaving git a program to run on the host.
//!
//! Mounts can protect only files that exist, and only in `full`. A new repository that is added as a
//! submodule, a `commondir` file or a replaced `.git` gets past them. So every such file is listed before
//! and after. In a sandbox, what was changed is put back and what was planted is renamed.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use shotclock_core::job::Mode;
use shotclock_core::text::list_some;
use shotclock_store::open_regular;

use super::repository::pointed_at;
use super::{Repository, Settings};
use crate::context::{Context, off_thread};

const KEPT_BYTES: u64 = 1 << 20;
/// All that `git init`, `git clone` and setting a name write. None of it names a program.
#[rustfmt::skip]
const HARMLESS_KEYS: [&str; 16] = [
    "repositoryformatversion", "filemode", "bare", "logallrefupdates", "ignorecase", "symlinks", "objectformat",
    "refstorage", "name", "email", "gpgsign", "autocrlf", "url", "fetch", "remote", "merge",
];
const HARMLESS_SECTIONS: [&str; 6] = ["core", "extensions", "user", "commit", "remote", "branch"];

#[derive(Debug)]
pub(crate) struct Guard {
    /// The folders that the agent can write to, and that are searched.
    roots: Vec<PathBuf>,
    skipped: PathBuf,
    /// What the configuration names, such as `core.hooksPath`.
    named: Vec<PathBuf>,
    mends: bool,
    before: BTreeMap<PathBuf, Content>,
}

#[derive(Debug, PartialEq)]
enum Content {
    File { start: Vec<u8>, bytes: u64, mode: u32 },
    Link(PathBuf),
    Other,
}

#[derive(Default)]
struct Survey {
    git_folders: BTreeSet<PathBuf>,
    controls: BTreeMap<PathBuf, Content>,
}

/// Lists git's files as they are before the agent starts.
pub(crate) async fn arm(context: &Context, repository: Option<&Repository>, settings: &Settings) {
    let sandbox = &context.plan.job.sandbox;
    let mends = sandbox.mode != Mode::None;
    // With no sandbox there is nothing to gain from searching the whole workspace.
    let mut roots = Vec::from_iter(mends.then(|| context.workspace.clone()));
    roots.extend(repository.map(|repository| repository.common.clone()));
    roots.dedup_by(|inner, outer| inner.starts_with(outer));
    if roots.is_empty() || sandbox.read_only_workspace {
        return;
    }
    let mut named = repository.map(|repository| settings.controls(repository)).unwrap_or_default();
    named.retain(|path| roots.iter().any(|root| path.starts_with(root)));
    let guard = Guard { roots, skipped: context.home.path().into(), named, mends, before: BTreeMap::new() };
    _ = context
        .git_guard
        .set(Arc::new(off_thread(|| Guard { before: guard.survey().controls, ..guard }).await));
}

/// Reports what has changed, and mends it. Fails with what could not be mended.
pub(crate) async fn disarm(context: &Context) -> Result<(), String> {
    let Some(guard) = context.git_guard.get().cloned() else { return Ok(()) };
    let changes = off_thread(move || guard.review()).await;
    let describe = |(path, outcome): &(PathBuf, io::Result<&str>)| {
        let path = path.strip_prefix(&context.workspace).unwrap_or(path).display();
        outcome.as_ref().map_or_else(
            |error| format!("{path} (cannot be put right: {error})"),
            |done| format!("{path} ({done})"),
        )
    };
    if !changes.is_empty() {
        context.warn(format!(
            "git's hooks or configuration changed: {}",
            list_some(changes.iter().map(describe))
        ));
    }
    changes.iter().find(|(_, outcome)| outcome.is_err()).map(describe).map_or(Ok(()), Err)
}

impl Guard {
    fn survey(&self) -> Survey {
        let (mut survey, mut folders, mut controls) =
            (Survey::default(), self.roots.clone(), self.named.clone());
        while let Some(folder) = folders.pop() {
            let entries = self.entries(&folder);
            let has = |name: &str| entries.iter().any(|(entry, _)| entry == name);
            let is_git_folder = has("HEAD") && (has("objects") || has("commondir"));
            for (name, is_folder) in &entries {
                if *is_folder && !(is_git_folder && name == "objects") {
                    folders.extend(Some(folder.join(name)).filter(|inner| *inner != self.skipped));
                } else if name.eq_ignore_ascii_case(".git") {
                    controls.push(folder.join(name));
                }
            }
            if is_git_folder {
                controls.extend(
                    ["config", "config.worktree", "commondir", "hooks"].map(|name| folder.join(name)),
                );
                survey.git_folders.insert(folder);
            }
        }
        for path in controls {
            let paths = match path.symlink_metadata() {
                Ok(found) if found.is_dir() => {
                    self.entries(&path).into_iter().map(|(name, _)| path.join(name)).collect()
                }
                _ => vec![path],
            };
            let live = paths
                .into_iter()
                .filter(|path| path.extension().is_none_or(|extension| extension != "sample"));
            survey.controls.extend(live.filter_map(|path| Content::of(&path).map(|content| (path, content))));
        }
        survey
    }

    /// Each name, and whether it is a folder.
    fn entries(&self, folder: &Path) -> Vec<(OsString, bool)> {
        // Git can enter a folder that cannot be listed.
        let entries = folder.read_dir().or_else(|error| {
            let mode = folder.symlink_metadata()?.permissions().mode();
            if !self.mends || mode & 0o500 != 0o100 {
                return Err(error);
            }
            fs::set_permissions(folder, Permissions::from_mode(mode | 0o400))?;
            folder.read_dir()
        });
        let entries = entries.into_iter().flatten().flatten();
        entries.map(|entry| (entry.file_name(), entry.file_type().is_ok_and(|kind| kind.is_dir()))).collect()
    }

    /// Each change, and what was done about it.
    fn review(&self) -> Vec<(PathBuf, io::Result<&'static str>)> {
        let now = self.survey();
        let is_in_use =
            |path: &Path| path.ancestors().skip(1).take(2).any(|folder| now.git_folders.contains(folder));
        let removed = self.before.keys().filter(|path| !now.controls.contains_key(*path) && is_in_use(path));
        let altered = now.controls.iter().filter(|(path, content)| match self.before.get(*path) {
            Some(before) => before != *content,
            None => !now.is_harmless(path, content),
        });
        let changes = altered.map(|(path, _)| path).chain(removed);
        changes
            .map(|path| (path.clone(), if self.mends { self.mend(path) } else { Ok("left as it is") }))
            .collect()
    }

    /// Through a handle on the root, since a live agent could turn any folder on the way into a link.
    fn mend(&self, path: &Path) -> io::Result<&'static str> {
        let (root, inside) = self
            .roots
            .iter()
            .find_map(|root| Some((root, path.strip_prefix(root).ok()?)))
            .ok_or(io::ErrorKind::NotFound)?;
        let (root, folder) = (
            Dir::open_ambient_dir(root, cap_std::ambient_authority())?,
            Path::new(".").join(inside).with_file_name(""),
        );
        root.create_dir_all(&folder)?;
        root.set_permissions(
            &folder,
            cap_std::fs::Permissions::from_std(Permissions::from_mode(
                root.metadata(&folder).map(|found| cap_std::fs::MetadataExt::mode(&found))? | 0o700,
            )),
        )?;
        // Git takes a hook with this ending for one that is switched off.
        match root.rename(inside, &root, inside.with_added_extension("disabled.sample")) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
        match self.before.get(path) {
            Some(Content::File { start, bytes, mode }) if *bytes <= KEPT_BYTES => {
                root.open_with(inside, OpenOptions::new().write(true).create_new(true).mode(*mode))?
                    .write_all(start)?;
            }
            Some(Content::Link(target)) => root.symlink_contents(target, inside)?,
            _ => return Ok("renamed to *.disabled.sample"),
        }
        Ok("put back")
    }
}

impl Survey {
    /// Whether a new file is one that a plain `git init`, `git clone` or `git worktree add` makes.
    fn is_harmless(&self, path: &Path, content: &Content) -> bool {
        let Content::File { start, bytes: ..=KEPT_BYTES, .. } = content else { return false };
        let (text, folder) = (String::from_utf8_lossy(start), path.parent().unwrap_or(path));
        let leads_to_a_surveyed_folder = |label: &str| {
            text.starts_with(label)
                && text.trim().lines().count() == 1
                && text.split_whitespace().count() == 1 + usize::from(!label.is_empty())
                && pointed_at(path, label).is_some_and(|target| self.git_folders.contains(&target))
        };
        match path.file_name().and_then(|name| name.to_str()) {
            Some("config") => self.git_folders.contains(folder) && text.lines().all(is_harmless_setting),
            Some("commondir") => text == "../..\n" && leads_to_a_surveyed_folder(""),
            Some(".git") => leads_to_a_surveyed_folder("gitdir: "),
            _ => false,
        }
    }
}

/// Stricter than git, which also takes a setting on the line of its section.
fn is_harmless_setting(line: &str) -> bool {
    let line = line.trim();
    let is_plain = !line.contains(|c: char| c == '\\' || c.is_control());
    is_plain
        && match line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            Some((section, rest)) => {
                rest.is_empty() && HARMLESS_SECTIONS.contains(&section.split(' ').next().unwrap_or_default())
            }
            None => line.split_once(" = ").map_or(line.is_empty(), |(key, value)| {
                HARMLESS_KEYS.contains(&key.to_ascii_lowercase().as_str()) && !value.contains("::")
            }),
        }
}

impl Content {
    fn of(path: &Path) -> Option<Self> {
        let found = path.symlink_metadata().ok()?;
        let mut start = Vec::new();
        Some(
            match (
                path.read_link(),
                open_regular(path).and_then(|file| file.take(KEPT_BYTES).read_to_end(&mut start)),
            ) {
                (Ok(target), _) => Self::Link(target),
                (_, Ok(_)) => {
                    Self::File { start, bytes: found.len(), mode: found.permissions().mode() & 0o777 }
                }
                _ => Self::Other,
            },
        )
    }
}

#[cfg(test)]
mod tests {
    use super::is_harmless_setting;

    #[test]
    fn only_plain_settings_that_name_no_program_are_harmless() {
        for line in ["[core]", "\tbare = false", "[remote \"origin\"]", "\turl = https://example.com/x", ""] {
            assert!(is_harmless_setting(line), "{line}");
        }
        for line in [
            "[core] fsmonitor = x",
            "fsmonitor = x",
            "[include]",
            "url = ext::sh",
            "name = a\\",
            "name = a\rpager = x",
        ] {
            assert!(!is_harmless_setting(line), "{line}");
        }
    }
}
