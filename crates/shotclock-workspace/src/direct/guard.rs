//! Keeping the agent from leaving git a program to run on the host.
//!
//! This serves the user's own folders that the agent can write to: the workspace of a direct run, and
//! `sandbox.write`. Every file there from which git takes a program is listed before and after. In a sandbox,
//! what is unsafe in a change is taken back.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use shotclock_core::job::{Isolation, Mode, Sandbox};
use shotclock_core::text::list_some;
use shotclock_store::PrivateDir;

use super::git_digest::GitDigest;
use super::mend::{Mended, mend};
use super::refs::Refs;
use super::survey::{Area, Survey};
use crate::repository::Repository;
use crate::settings::GitSettings;

/// Git's files as they were before the agent started.
#[derive(Debug)]
pub struct GitGuard {
    workspace: PathBuf,
    area: Area,
    before: Survey,
    /// By git folder, for those that had any.
    refs: BTreeMap<PathBuf, Refs>,
}

/// What a look at git's files has found, after mending what could be mended.
#[derive(Debug, Default)]
pub struct GuardReport {
    /// Names each change and what was done about it, and the refs that have vanished.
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
        let roots = writable_folders(workspace, sandbox, repository);
        if roots.is_empty() {
            return None;
        }
        let mut named = repository.map(|repository| settings.controls(repository)).unwrap_or_default();
        named.retain(|path| roots.iter().any(|root| path.starts_with(root)));
        let area = Area { roots, skipped: runs_home.into(), named, may_mend: sandbox.mode != Mode::None };
        let before = area.survey();
        let mut refs: BTreeMap<_, _> =
            before.git_folders.iter().map(|folder| (folder.clone(), Refs::read(folder))).collect();
        refs.retain(|_, refs| !refs.is_empty());
        Some(Self { workspace: workspace.into(), area, before, refs })
    }

    /// Lets a later process tell whether git is safe to run, if this one dies. Without a sandbox nothing is promised.
    pub fn leave_digest(&self, private: &PrivateDir) -> shotclock_store::Result<()> {
        if self.area.may_mend { GitDigest::save(&self.area, &self.before, private) } else { Ok(()) }
    }

    /// Finds what has changed, and mends it.
    pub fn check(&self) -> GuardReport {
        let now = self.area.survey();
        let mut changes = Vec::new();
        let mut unmended = None;
        for path in self.changed_paths(&now) {
            let shown = self.show(path);
            match self.review(path, &now) {
                Ok(None) => {}
                Ok(Some(Mended { action, copy: None })) => changes.push(format!("{shown} ({action})")),
                Ok(Some(Mended { action, copy: Some(copy) })) => {
                    changes.push(format!("{shown} ({action}; a copy is {})", self.show(&copy)));
                }
                Err(error) => {
                    let description = format!("{shown} (cannot be put right: {error})");
                    unmended.get_or_insert_with(|| description.clone());
                    changes.push(description);
                }
            }
        }

        let mut findings = Vec::new();
        if !changes.is_empty() {
            findings.push(format!("git's hooks or configuration changed: {}", list_some(changes)));
        }
        let vanished = self.vanished_refs();
        if !vanished.is_empty() {
            findings.push(format!("refs have vanished from git: {}", list_some(vanished)));
        }
        GuardReport { warning: (!findings.is_empty()).then(|| findings.join("; ")), unmended }
    }

    /// A folder comes before what is in it, so a link that has taken its place is gone by then.
    fn changed_paths<'a>(&'a self, now: &'a Survey) -> BTreeSet<&'a Path> {
        let mut paths = BTreeSet::new();
        for (path, content) in &now.controls {
            if self.before.controls.get(path) != Some(content) {
                paths.insert(path.as_path());
            }
        }
        // A file that went with its repository, or with the end of a rebase, is not missed.
        for path in self.before.controls.keys() {
            if !now.controls.contains_key(path)
                && now.is_in_git_folder(path)
                && !path.ends_with("git-rebase-todo")
            {
                paths.insert(path);
            }
        }
        paths
    }

    /// Deals with one changed file. `None` if it is not worth a word.
    fn review(&self, path: &Path, now: &Survey) -> io::Result<Option<Mended>> {
        let before = self.before.controls.get(path);
        let is_harmless = now.is_harmless(path, before);
        if is_harmless && before.is_none() {
            return Ok(None);
        }
        // It may well be the user's own change, such as a new remote.
        if is_harmless || !self.area.may_mend {
            return Ok(Some(Mended { action: "left as it is", copy: None }));
        }
        let root = self.area.roots.iter().find(|root| path.starts_with(root));
        mend(root.ok_or(io::ErrorKind::NotFound)?, path, before, now).map(Some)
    }

    fn vanished_refs(&self) -> Vec<String> {
        let mut vanished = Vec::new();
        for (folder, before) in &self.refs {
            for missing in before.missing_from(&Refs::read(folder)) {
                vanished.push(format!("{missing} in {}", self.show(folder)));
            }
        }
        vanished
    }

    fn show<'a>(&self, path: &'a Path) -> std::path::Display<'a> {
        path.strip_prefix(&self.workspace).unwrap_or(path).display()
    }
}

/// The user's folders that are to be searched.
fn writable_folders(workspace: &Path, sandbox: &Sandbox, repository: Option<&Repository>) -> Vec<PathBuf> {
    // With no sandbox there is nothing to gain from searching more than the git folder.
    let is_confined = sandbox.mode != Mode::None;
    let mut folders = Vec::new();
    if sandbox.workspace != Some(Isolation::Private) && !sandbox.read_only_workspace {
        if is_confined {
            folders.push(workspace.to_owned());
        }
        if let Some(repository) = repository {
            folders.push(repository.common.clone());
        }
        folders.dedup_by(|inner, outer| inner.starts_with(outer));
    }
    if is_confined {
        folders.extend(sandbox.write.iter().flat_map(|path| path.canonicalize()));
    }
    folders
}
