//! Git's configuration, as git itself lists it.

use std::fs;
use std::path::{Path, PathBuf};

use crate::git::{Git, GitRunner};
use crate::paths::{with_home, with_targets};
use crate::repository::Repository;

/// The configuration that git has in the workspace before the agent starts.
#[derive(Clone, Debug, Default)]
pub struct GitSettings(Vec<Setting>);

#[derive(Clone, Debug)]
struct Setting {
    file: PathBuf,
    key: String,
    value: String,
}

impl GitSettings {
    /// Lists the settings that hold in `dir`. There are none on a machine without git.
    pub async fn read(runner: &impl GitRunner, dir: &Path) -> Self {
        let git = Git::as_the_user(runner, dir);
        let Ok(listed) = git.text(&["config", "--list", "--show-origin", "-z"]).await else {
            return Self::default();
        };
        let mut settings = Vec::new();
        let mut fields = listed.split('\0');
        while let (Some(origin), Some(setting)) = (fields.next(), fields.next()) {
            if let Some((key, value)) = setting.split_once('\n') {
                let file = dir.join(origin.trim_start_matches("file:"));
                settings.push(Setting { file, key: key.into(), value: value.into() });
            }
        }
        Self(settings)
    }

    /// The value that holds for `key`, which is in lower case.
    pub fn get(&self, key: &str) -> Option<&str> {
        let setting = self.0.iter().rfind(|setting| setting.key == key)?;
        Some(&setting.value)
    }

    pub(crate) fn has_filters(&self) -> bool {
        self.0.iter().any(|setting| setting.key.starts_with("filter."))
    }

    /// The user's own list of files to ignore in every repository.
    pub fn global_ignores(&self) -> Vec<u8> {
        // A repository's own setting could name any file of the user's, so it does not count.
        let is_the_users =
            |setting: &&Setting| setting.key == "core.excludesfile" && !setting.file.ends_with(".git/config");
        let file = if let Some(setting) = self.0.iter().rfind(is_the_users) {
            expanded(&setting.value)
        } else if let Some(folder) = std::env::var_os("XDG_CONFIG_HOME") {
            Path::new(&folder).join("git/ignore")
        } else {
            expanded("~/.config/git/ignore")
        };
        fs::read(file).unwrap_or_default()
    }

    /// The files and folders from which git takes programs to run in `repository`, whether or not they exist.
    pub fn controls(&self, repository: &Repository) -> Vec<PathBuf> {
        let Repository { top, own, common } = repository;
        let hooks = common.join("hooks");
        let mut paths = vec![common.join("config"), own.join("config.worktree"), hooks.clone()];
        if *own != top.join(".git") {
            paths.push(top.join(".git"));
        }
        if let Some(path) = self.get("core.hookspath") {
            paths.push(top.join(expanded(path)));
        }
        if let Ok(entries) = hooks.read_dir() {
            paths.extend(entries.flatten().map(|hook| hook.path()).filter(|hook| hook.is_symlink()));
        }
        paths.extend(self.0.iter().filter_map(Setting::included_file));
        with_targets(paths)
    }
}

impl Setting {
    /// The file that an `include.path` or an `includeIf.*.path` names.
    fn included_file(&self) -> Option<PathBuf> {
        if !(self.key.starts_with("include") && self.key.ends_with(".path")) {
            return None;
        }
        let path = self.file.with_file_name(expanded(&self.value));
        Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
    }
}

fn expanded(path: &str) -> PathBuf {
    with_home(Path::new(path))
}
