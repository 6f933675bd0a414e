//! Which folder of the user's a private run copies.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use shotclock_core::change::CACHES;
use shotclock_store::{Home, open_regular};

use super::ignore::{IGNORE_FILE, Ignores, read_ignores};
use crate::repository::Repository;
use crate::settings::GitSettings;

/// The user's folder, and the workspace in it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Origin {
    /// The folder that is copied: the top of the repository, or else the workspace.
    pub root: PathBuf,
    /// The way from `root` to the workspace.
    pub prefix: PathBuf,
    /// Whether `root` is the top of a repository.
    pub is_repository: bool,
}

impl Origin {
    /// `repository` is the one around `workspace`, and `tracked` its files.
    ///
    /// A repository that ignores the workspace has no part in the run, and nor has one of dotfiles, which is
    /// around every folder in the home.
    pub fn of(
        workspace: &Path,
        repository: Option<&Repository>,
        settings: &GitSettings,
        tracked: &[PathBuf],
    ) -> Self {
        let alone = Self { root: workspace.into(), prefix: PathBuf::new(), is_repository: false };
        let Some(repository) = repository else { return alone };
        let Ok(prefix) = workspace.strip_prefix(&repository.top) else { return alone };
        let inside = Self { root: repository.top.clone(), prefix: prefix.into(), is_repository: true };
        if inside.holds_the_home() {
            return alone;
        }
        let is_tracked = tracked.iter().any(|path| path.starts_with(prefix));
        if !is_tracked && inside.ignores_workspace(&base_ignores(Some(repository), settings)) {
            return alone;
        }
        inside
    }

    pub fn workspace(&self) -> PathBuf {
        self.workspace_in(&self.root)
    }

    /// The workspace's place in `tree`, which is a copy of the root.
    pub fn workspace_in(&self, tree: &Path) -> PathBuf {
        tree.join(&self.prefix).components().collect()
    }

    fn holds_the_home(&self) -> bool {
        self.root.parent().is_none() || users_home().is_some_and(|home| home.starts_with(&self.root))
    }

    fn ignores_workspace(&self, base: &[u8]) -> bool {
        let mut path = PathBuf::new();
        let mut ignores = Ignores::default().with(&path, base);
        for name in &self.prefix {
            let text = read_ignores(open_regular(&self.root.join(&path).join(IGNORE_FILE)));
            ignores = ignores.with(&path, &text);
            path.push(name);
            if ignores.ignore(&path, true) {
                return true;
            }
        }
        false
    }

    /// The paths below the root that no agent may see: the runs, and the dot files in the user's home.
    pub(super) fn secret_paths(&self, runs: &Home) -> Vec<PathBuf> {
        let mut paths = Vec::from(runs.folders());
        if let Some(home) = users_home() {
            if home != self.root {
                paths.push(home);
            } else if let Ok(entries) = home.read_dir() {
                let hidden =
                    entries.flatten().filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"."));
                paths.extend(hidden.map(|entry| entry.path()));
            }
        }
        paths.iter().filter_map(|path| path.strip_prefix(&self.root).ok()).map(Into::into).collect()
    }
}

fn users_home() -> Option<PathBuf> {
    std::env::home_dir()?.canonicalize().ok()
}

/// The ignore rules that are in no folder, the weakest first.
pub(super) fn base_ignores(repository: Option<&Repository>, settings: &GitSettings) -> Vec<u8> {
    let mut texts: Vec<Vec<u8>> = CACHES.iter().map(|folder| format!("{folder}/").into()).collect();
    texts.push(settings.global_ignores());
    if let Some(repository) = repository {
        texts.push(fs::read(repository.common.join("info/exclude")).unwrap_or_default());
    }
    texts.join(&b'\n')
}
