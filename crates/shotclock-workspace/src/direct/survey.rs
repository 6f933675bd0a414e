//! Finding the files from which git takes programs to run, in every repository below some folders.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use shotclock_store::open_regular;

use super::plain_config;
use crate::repository::{is_git_folder, pointed_at};

/// A larger file cannot be put back.
const KEPT_BYTES: u64 = 1 << 20;
/// The files of a git folder that name programs to run, or other folders to take them from.
#[rustfmt::skip]
const CONTROLS: [&str; 6] =
    ["config", "config.worktree", "commondir", "hooks", "objects/info/alternates", "rebase-merge/git-rebase-todo"];

/// Where to look.
#[derive(Debug)]
pub(super) struct Area {
    /// The folders that the agent can write to, and that are searched.
    pub roots: Vec<PathBuf>,
    pub skipped: PathBuf,
    /// What the configuration names, such as `core.hooksPath`.
    pub named: Vec<PathBuf>,
    /// Whether files and modes there may be changed. Without a sandbox, changes are only reported.
    pub may_mend: bool,
}

/// What an [`Area`] held at one time.
#[derive(Debug, Default)]
pub(super) struct Survey {
    pub git_folders: BTreeSet<PathBuf>,
    pub controls: BTreeMap<PathBuf, Content>,
}

#[derive(Debug, PartialEq)]
pub(super) enum Content {
    File { start: Vec<u8>, bytes: u64, mode: u32 },
    Link(PathBuf),
    Other,
}

struct Entry {
    name: OsString,
    is_folder: bool,
}

impl Area {
    pub fn survey(&self) -> Survey {
        let mut survey = Survey::default();
        let mut controls = self.named.clone();
        let mut folders = self.roots.clone();
        while let Some(folder) = folders.pop() {
            let entries = self.entries(&folder);
            for Entry { name, is_folder } in &entries {
                if *is_folder {
                    folders.extend(Some(folder.join(name)).filter(|inner| *inner != self.skipped));
                } else if name.eq_ignore_ascii_case(".git") {
                    controls.push(folder.join(name));
                }
            }
            if is_git_folder(|name| entries.iter().any(|entry| entry.name == name)) {
                controls.extend(CONTROLS.map(|name| folder.join(name)));
                survey.git_folders.insert(folder);
            }
        }
        while let Some(path) = controls.pop() {
            if path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
                controls.extend(self.entries(&path).into_iter().map(|entry| path.join(entry.name)));
            } else if !path.to_string_lossy().ends_with(".sample")
                && let Some(content) = Content::of(&path)
            {
                survey.controls.insert(path, content);
            }
        }
        survey
    }

    fn entries(&self, folder: &Path) -> Vec<Entry> {
        let Ok(listing) = self.open(folder) else { return Vec::new() };
        let mut entries = Vec::new();
        for entry in listing.flatten() {
            let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
            entries.push(Entry { name: entry.file_name(), is_folder });
        }
        entries
    }

    /// A closed folder would hide what is in it only until someone opens it, so it is opened now.
    fn open(&self, folder: &Path) -> io::Result<fs::ReadDir> {
        // Opening `dir/.` needs search permission on `dir`, so it fails for a folder that can only be listed.
        folder.join(".").read_dir().or_else(|error| {
            let mode = folder.symlink_metadata()?.permissions().mode();
            if !self.may_mend || mode & 0o500 == 0o500 {
                return Err(error);
            }
            fs::set_permissions(folder, Permissions::from_mode(mode | 0o500))?;
            folder.read_dir()
        })
    }
}

impl Survey {
    /// Whether `path` is the configuration of a git folder.
    pub fn is_config(&self, path: &Path) -> bool {
        (path.ends_with("config") || path.ends_with("config.worktree"))
            && path.parent().is_some_and(|folder| self.git_folders.contains(folder))
    }

    /// Whether `path` is directly in a git folder, or in its hooks.
    pub fn is_in_git_folder(&self, path: &Path) -> bool {
        path.ancestors().skip(1).take(2).any(|folder| self.git_folders.contains(folder))
    }

    /// Whether a file is as everyday commands leave it, such as `git clone` or `git worktree add`.
    pub fn is_harmless(&self, path: &Path, before: Option<&Content>) -> bool {
        let Some(text) = self.controls.get(path).and_then(Content::text) else { return false };
        if self.is_config(path) {
            let before = before.map_or(Some(""), Content::text);
            return before.is_some_and(|before| plain_config::differ_harmlessly(before, text));
        }
        let leads_to_a_surveyed_folder = |label: &str| {
            let target = text.strip_prefix(label).and_then(|rest| rest.strip_suffix('\n'));
            target.is_some_and(|target| target == target.trim() && !target.contains('\n'))
                && pointed_at(path, label).is_some_and(|target| self.git_folders.contains(&target))
        };
        match path.file_name().and_then(|name| name.to_str()) {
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
        let metadata = path.symlink_metadata().ok()?;
        if let Ok(target) = path.read_link() {
            return Some(Self::Link(target));
        }
        let mut start = Vec::new();
        if open_regular(path).and_then(|file| file.take(KEPT_BYTES).read_to_end(&mut start)).is_err() {
            return Some(Self::Other);
        }
        Some(Self::File { start, bytes: metadata.len(), mode: metadata.permissions().mode() & 0o777 })
    }

    /// What a file holds, if all of it was kept.
    pub fn whole(&self) -> Option<&[u8]> {
        let Self::File { start, bytes: ..=KEPT_BYTES, .. } = self else { return None };
        Some(start)
    }

    pub fn text(&self) -> Option<&str> {
        str::from_utf8(self.whole()?).ok()
    }
}
