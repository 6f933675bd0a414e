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

use cap_std::fs::{Dir, MetadataExt, OpenOptions, OpenOptionsExt};
use shotclock_core::job::{Mode, Sandbox};
use shotclock_core::text::list_some;
use shotclock_store::open_regular;

use super::plain_config;
use crate::repository::{Repository, is_git_folder, pointed_at};
use crate::settings::GitSettings;

const KEPT_BYTES: u64 = 1 << 20;
/// The files of a git folder that name programs to run, or other folders to take them from.
#[rustfmt::skip]
const CONTROLS: [&str; 6] =
    ["config", "config.worktree", "commondir", "hooks", "objects/info/alternates", "rebase-merge/git-rebase-todo"];

/// Git's files as they were before the agent started.
#[derive(Debug)]
pub struct GitGuard {
    workspace: PathBuf,
    /// The folders that the agent can write to, and that are searched.
    roots: Vec<PathBuf>,
    skipped: PathBuf,
    /// What the configuration names, such as `core.hooksPath`.
    named: Vec<PathBuf>,
    /// Folders that are read-only to the agent, so that a change in them is the user's own.
    locked: Vec<PathBuf>,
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

/// What a look at git's files has found, after mending what could be mended.
#[derive(Debug, Default)]
pub struct GuardReport {
    /// Names each change, and what was done about it.
    pub warning: Option<String>,
    /// Names a change that could not be put right.
    pub unmended: Option<String>,
}

impl GitGuard {
    /// Lists git's files as they are before the agent starts. `None` if the agent can write to none.
    ///
    /// `runs_home` is where runs are kept, which may be inside the workspace.
    pub fn arm(
        workspace: &Path,
        sandbox: &Sandbox,
        repository: Option<&Repository>,
        settings: &GitSettings,
        runs_home: &Path,
    ) -> Option<Self> {
        let mends = sandbox.mode != Mode::None;
        let mut roots = Vec::new();
        if !sandbox.read_only_workspace {
            // With no sandbox there is nothing to gain from searching the whole workspace.
            if mends {
                roots.push(workspace.to_owned());
            }
            if let Some(repository) = repository {
                roots.push(repository.common.clone());
            }
            roots.dedup_by(|inner, outer| inner.starts_with(outer));
        }
        if mends {
            roots.extend(sandbox.write.iter().flat_map(|path| path.canonicalize()));
        }
        if roots.is_empty() {
            return None;
        }
        let mut named = repository.map(|repository| settings.controls(repository)).unwrap_or_default();
        named.retain(|path| roots.iter().any(|root| path.starts_with(root)));
        let is_locked = |path: &&PathBuf| sandbox.mode == Mode::Full && path.is_dir() && !path.is_symlink();
        let locked = named.iter().filter(is_locked).cloned().collect();
        let mut guard = Self {
            workspace: workspace.into(),
            roots,
            skipped: runs_home.into(),
            named,
            locked,
            mends,
            before: BTreeMap::new(),
        };
        guard.before = guard.survey().controls;
        Some(guard)
    }

    /// Finds what has changed, and mends it.
    pub fn check(&self) -> GuardReport {
        let mut described = Vec::new();
        let mut unmended = None;
        for (path, outcome) in self.review() {
            let path = path.strip_prefix(&self.workspace).unwrap_or(&path).display();
            match outcome {
                Ok(done) => described.push(format!("{path} ({done})")),
                Err(error) => {
                    let description = format!("{path} (cannot be put right: {error})");
                    unmended.get_or_insert_with(|| description.clone());
                    described.push(description);
                }
            }
        }
        if described.is_empty() {
            return GuardReport::default();
        }
        let warning = format!("git's hooks or configuration changed: {}", list_some(described));
        GuardReport { warning: Some(warning), unmended }
    }

    fn survey(&self) -> Survey {
        let (mut survey, mut folders, mut controls) =
            (Survey::default(), self.roots.clone(), self.named.clone());
        while let Some(folder) = folders.pop() {
            let entries = self.entries(&folder);
            for (name, is_folder) in &entries {
                if *is_folder {
                    folders.extend(Some(folder.join(name)).filter(|inner| *inner != self.skipped));
                } else if name.eq_ignore_ascii_case(".git") {
                    controls.push(folder.join(name));
                }
            }
            if is_git_folder(|name| entries.iter().any(|(entry, _)| entry == name)) {
                controls.extend(CONTROLS.map(|name| folder.join(name)));
                survey.git_folders.insert(folder);
            }
        }
        controls.retain(|path| !self.locked.contains(path));
        while let Some(path) = controls.pop() {
            if path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
                controls.extend(self.entries(&path).into_iter().map(|(name, _)| path.join(name)));
            } else if !path.to_string_lossy().ends_with(".sample") {
                survey.controls.extend(Content::of(&path).map(|content| (path, content)));
            }
        }
        survey
    }

    /// Each name, and whether it is a folder.
    fn entries(&self, folder: &Path) -> Vec<(OsString, bool)> {
        // A closed folder would hide what is in it only until someone opens it. Opening `dir/.` needs search
        // permission on `dir`, so this also fails for a folder that can be listed but not entered.
        let entries = folder.join(".").read_dir().or_else(|error| {
            let mode = folder.symlink_metadata()?.permissions().mode();
            if !self.mends || mode & 0o500 == 0o500 {
                return Err(error);
            }
            fs::set_permissions(folder, Permissions::from_mode(mode | 0o500))?;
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
        let removed = removed.filter(|path| !path.ends_with("git-rebase-todo")).map(|path| (path, None));
        let present = now.controls.iter().map(|(path, content)| (path, Some(content)));
        let review = |(path, content): (&PathBuf, Option<&Content>)| {
            let before = self.before.get(path);
            let is_harmless = || content.is_some_and(|content| now.is_harmless(path, before, content));
            let outcome = match before {
                _ if before == content => return None,
                None if is_harmless() => return None,
                // It may well be the user's own, such as a new remote.
                _ if !self.mends || is_harmless() => Ok("left as it is"),
                _ => self.mend(path, content),
            };
            Some((path.clone(), outcome))
        };
        present.chain(removed).filter_map(review).collect()
    }

    /// Through a handle on the root, since a live agent could turn any folder on the way into a link.
    fn mend(&self, path: &Path, now: Option<&Content>) -> io::Result<&'static str> {
        let within = self.roots.iter().find_map(|root| Some((root, path.strip_prefix(root).ok()?)));
        let (root, inside) = within.ok_or(io::ErrorKind::NotFound)?;
        let root = Dir::open_ambient_dir(root, cap_std::ambient_authority())?;
        let folder = Path::new(".").join(inside).with_file_name("");
        root.create_dir_all(&folder)?;
        let writable = Permissions::from_mode(root.metadata(&folder)?.mode() | 0o700);
        root.set_permissions(&folder, cap_std::fs::Permissions::from_std(writable))?;
        // Git takes a hook with this ending for one that is switched off.
        let set_aside = match root.rename(inside, &root, inside.with_added_extension("disabled.sample")) {
            // The agent may have put a folder there.
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                root.remove_file(inside).map(|()| "removed")?
            }
            _ => "renamed to *.disabled.sample",
        };
        let create =
            |mode| root.open_with(inside, OpenOptions::new().write(true).create_new(true).mode(mode));
        match (self.before.get(path), now.and_then(Content::text)) {
            (Some(Content::File { start, bytes: ..=KEPT_BYTES, mode }), _) => {
                create(*mode)?.write_all(start)?
            }
            (Some(Content::Link(target)), _) => root.symlink_contents(target, inside)?,
            (None, Some(text)) if path.ends_with("config") => {
                create(0o644)?.write_all(plain_config::harmless_part(text).as_bytes())?;
                return Ok("cut down to its plain settings");
            }
            _ => return Ok(set_aside),
        }
        Ok("put back")
    }
}

impl Survey {
    /// Whether a file is as everyday commands leave it, such as `git clone` or `git worktree add`.
    fn is_harmless(&self, path: &Path, before: Option<&Content>, now: &Content) -> bool {
        let (Some(text), Some(folder)) = (now.text(), path.parent()) else { return false };
        let leads_to_a_surveyed_folder = |label: &str| {
            let target = text.strip_prefix(label).and_then(|rest| rest.strip_suffix('\n'));
            target.is_some_and(|target| target == target.trim() && !target.contains('\n'))
                && pointed_at(path, label).is_some_and(|target| self.git_folders.contains(&target))
        };
        match path.file_name().and_then(|name| name.to_str()) {
            Some("config") if self.git_folders.contains(folder) => before
                .map_or(Some(""), Content::text)
                .is_some_and(|before| plain_config::differ_harmlessly(before, text)),
            Some("git-rebase-todo") => {
                !text.lines().any(|line| matches!(line.split_whitespace().next(), Some("exec" | "x")))
            }
            Some("commondir") => before.is_none() && text == "../..\n" && leads_to_a_surveyed_folder(""),
            Some(".git") => before.is_none() && leads_to_a_surveyed_folder("gitdir: "),
            _ => false,
        }
    }
}

impl Content {
    fn of(path: &Path) -> Option<Self> {
        let (found, mut start) = (path.symlink_metadata().ok()?, Vec::new());
        if let Ok(target) = path.read_link() {
            return Some(Self::Link(target));
        }
        Some(match open_regular(path).and_then(|file| file.take(KEPT_BYTES).read_to_end(&mut start)) {
            Ok(_) => Self::File { start, bytes: found.len(), mode: found.permissions().mode() & 0o777 },
            Err(_) => Self::Other,
        })
    }

    fn text(&self) -> Option<&str> {
        let Self::File { start, bytes: ..=KEPT_BYTES, .. } = self else { return None };
        str::from_utf8(start).ok()
    }
}
