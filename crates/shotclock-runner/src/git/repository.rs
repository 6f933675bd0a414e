//! Where the workspace's repository keeps its files, and how git is set up for it.

use std::fs;
use std::path::{Path, PathBuf};

use shotclock_core::job::{Mode, Sandbox};

use super::Git;
use crate::context::Context;
use crate::protect::with_targets;
use shotclock_store::text_file;

#[derive(Debug)]
pub(crate) struct Repository {
    pub top: PathBuf,
    /// The git folder of this work tree, and the one that all its work trees share.
    pub own: PathBuf,
    pub common: PathBuf,
}

impl Repository {
    /// A sandbox is given these folders, and an earlier agent may have written the files that name them.
    /// So a git folder elsewhere counts only if it names this work tree in turn, or the job shares it.
    /// The error is one that does neither.
    pub fn around(workspace: &Path, sandbox: &Sandbox) -> Result<Option<Self>, PathBuf> {
        let Some(top) = workspace.ancestors().find(|folder| folder.join(".git").exists()) else {
            return Ok(None);
        };
        let entry = top.join(".git");
        let own = if entry.is_dir() { entry.canonicalize().ok() } else { pointed_at(&entry, "gitdir:") };
        let Some(own) = own.filter(|own| own.join("HEAD").is_file()) else { return Ok(None) };
        let of_worktrees = own.parent().filter(|all| all.ends_with("worktrees")).and_then(Path::parent);
        let common = of_worktrees.unwrap_or(&own).to_owned();
        let mut shared = sandbox.write.iter().chain(&sandbox.read).flat_map(|path| path.canonicalize());
        let is_vouched_for = sandbox.mode == Mode::None
            || common.starts_with(top)
            || shared.any(|path| common.starts_with(path))
            || (!entry.is_symlink() && pointed_at(&own.join("gitdir"), "") == Some(entry))
            || pointed_at(&own.join("config"), "worktree =").as_deref() == Some(top);
        if is_vouched_for { Ok(Some(Self { top: top.into(), own, common })) } else { Err(common) }
    }

    /// The objects of the repository that this one was cloned from with `--shared` or `--reference`.
    pub fn borrowed_objects(&self) -> Option<PathBuf> {
        let file = self.common.join("objects/info/alternates");
        pointed_at(&file, "")
            .filter(|folder| folder.ends_with("objects") && folder.with_file_name("HEAD").is_file())
    }
}

/// `has` says whether the folder holds a name.
pub(super) fn is_git_folder(has: impl Fn(&str) -> bool) -> bool {
    has("HEAD") && (has("objects") || has("commondir"))
}

/// Only of a plain file, since a pipe would hold the runner up.
pub(super) fn text_of(file: &Path) -> Option<String> {
    text_file::read(file.is_file().then_some(file)?, text_file::JOB_BYTES).ok()
}

/// The path that follows `label` on a line of `file`.
pub(super) fn pointed_at(file: &Path, label: &str) -> Option<PathBuf> {
    let text = text_of(file)?;
    let path = text.lines().find_map(|line| line.trim_start().strip_prefix(label))?;
    file.parent()?.join(path.trim()).canonicalize().ok()
}

/// The configuration that git has in the workspace before the agent starts.
#[derive(Debug, Default)]
pub(crate) struct Settings(Vec<Setting>);

#[derive(Debug)]
struct Setting {
    file: PathBuf,
    key: String,
    value: String,
}

impl Settings {
    /// Empty on a machine without git.
    pub async fn read(context: &Context, repository: Option<&Repository>) -> Self {
        if repository.is_none() && context.plan.job.sandbox.mode == Mode::None {
            return Self::default();
        }
        let top = repository.map_or(&context.workspace, |repository| &repository.top);
        let listed = Git::of_the_host(context, top).text(&["config", "--list", "--show-origin", "-z"]).await;
        let fields: Vec<_> = listed.iter().flat_map(|listed| listed.split('\0')).collect();
        let settings = fields.as_chunks().0.iter().filter_map(|[origin, setting]| {
            let (key, value) = setting.split_once('\n')?;
            Some(Setting {
                file: top.join(origin.trim_start_matches("file:")),
                key: key.into(),
                value: value.into(),
            })
        });
        Self(settings.collect())
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        Some(&self.0.iter().rfind(|setting| setting.key == key)?.value)
    }

    pub fn has_filters(&self) -> bool {
        self.0.iter().any(|setting| setting.key.starts_with("filter."))
    }

    /// The user's own list of files to ignore.
    pub fn ignored_everywhere(&self) -> Vec<u8> {
        let usual = || match std::env::var_os("XDG_CONFIG_HOME") {
            Some(folder) => Path::new(&folder).join("git/ignore"),
            None => expanded("~/.config/git/ignore"),
        };
        // A repository's own setting could name any file of the user's.
        let named = self
            .0
            .iter()
            .rfind(|setting| setting.key == "core.excludesfile" && !setting.file.ends_with(".git/config"));
        fs::read(named.map_or_else(usual, |setting| expanded(&setting.value))).unwrap_or_default()
    }

    /// The files and folders from which git takes programs to run in `repository`, whether or not they exist.
    pub fn controls(&self, repository: &Repository) -> Vec<PathBuf> {
        let Repository { top, own, common } = repository;
        let hooks = common.join("hooks");
        let mut paths = vec![common.join("config"), own.join("config.worktree"), hooks.clone()];
        paths.extend(Some(top.join(".git")).filter(|_| *own != top.join(".git")));
        paths.extend(self.get("core.hookspath").map(|path| top.join(expanded(path))));
        let links = hooks.read_dir().into_iter().flatten().flatten().map(|hook| hook.path());
        paths.extend(links.filter(|hook| hook.is_symlink()));
        for Setting { file, key, value } in &self.0 {
            if key.starts_with("include") && key.ends_with(".path") {
                let path = file.with_file_name(expanded(value));
                let folder = path.parent().and_then(|folder| folder.canonicalize().ok());
                paths.extend(folder.zip(path.file_name()).map(|(folder, name)| folder.join(name)));
            }
        }
        with_targets(paths.into_iter()).collect()
    }
}

fn expanded(path: &str) -> PathBuf {
    crate::plan::with_home(Path::new(path))
}
