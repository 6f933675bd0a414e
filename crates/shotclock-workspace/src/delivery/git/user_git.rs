//! Git's plumbing in the user's repository, with no hook or monitor.

use std::os::unix::fs::{MetadataExt, lchown};
use std::path::{Path, PathBuf};

use shotclock_core::job::{Mode, Sandbox};
use shotclock_core::outcome::Exit;
use shotclock_store::At;

use crate::change::Head;
use crate::delivery::error::{Conflict, DeliveryError, Result};
use crate::git::{Env, GitCommand, GitFailure, GitRunner};
use crate::repository::Repository;

/// What `git -c` sets. In a sparse index, `update-index` would add a second entry for a path in a hidden folder.
const SETTINGS: &str =
    "'core.hooksPath=/dev/null' 'core.fsmonitor=false' 'pack.writeReverseIndex=false' 'index.sparse=false'";

/// The repository whose top is `root`.
pub(in crate::delivery) fn repository_at(root: &Path) -> Option<Repository> {
    // No sandbox is given these folders, so it does not matter where they are.
    let no_sandbox = Sandbox { mode: Mode::None, ..Sandbox::default() };
    Repository::around(root, &no_sandbox).ok()?.filter(|repository| repository.top == root)
}

pub(in crate::delivery) struct UserGit<'a, R> {
    runner: &'a R,
    pub(super) repository: &'a Repository,
    env: Env,
}

impl<'a, R: GitRunner> UserGit<'a, R> {
    pub fn new(runner: &'a R, repository: &'a Repository) -> Self {
        let mut env = runner.host_env();
        env.extend([
            ("GIT_DIR".into(), repository.own.clone().into()),
            ("GIT_WORK_TREE".into(), repository.top.clone().into()),
            ("GIT_INDEX_FILE".into(), repository.own.join("index").into()),
            ("GIT_CONFIG_PARAMETERS".into(), SETTINGS.into()),
            ("GIT_NO_REPLACE_OBJECTS".into(), "1".into()),
            ("GIT_NO_LAZY_FETCH".into(), "1".into()),
            ("LC_ALL".into(), "C".into()),
        ]);
        Self { runner, repository, env }
    }

    /// The same git, with another index.
    pub(super) fn with_index(&self, index: &Path) -> Self {
        let mut env = self.env.clone();
        env.push(("GIT_INDEX_FILE".into(), index.into()));
        Self { env, ..*self }
    }

    pub(super) async fn output(&self, args: &[&str], stdin: Vec<u8>) -> Result<Vec<u8>> {
        let mut output = Vec::new();
        let command = GitCommand { args, env: &self.env, dir: &self.repository.top, stdin };
        match self.runner.run(command, |bytes| output.extend_from_slice(bytes)).await {
            Ok(()) => Ok(output),
            Err(failure) => Err(DeliveryError::Git { subcommand: args[0].into(), failure }),
        }
    }

    pub(super) async fn text(&self, args: &[&str]) -> Result<String> {
        let output = self.output(args, Vec::new()).await?;
        Ok(String::from_utf8_lossy(&output).trim_end().to_owned())
    }

    /// For the commands that say no with the exit code 1.
    pub(super) async fn ask(&self, args: &[&str]) -> Result<Option<String>> {
        match self.text(args).await {
            Err(DeliveryError::Git { failure: GitFailure::Exited { exit: Exit::Code(1), .. }, .. }) => {
                Ok(None)
            }
            answer => answer.map(Some),
        }
    }

    /// Refuses a work tree that is on another branch than at the start, or in the middle of something.
    pub async fn check_head(&self, start: &Head) -> Result<()> {
        let top = &self.repository.top;
        if let Some(operation) = self.repository.operation_under_way() {
            return Err(Conflict::UnderWay(operation).at(top));
        }
        let branch = self.current_branch().await?;
        if branch == start.branch {
            return Ok(());
        }
        let describe = |branch: &Option<String>| describe_ref(branch.as_deref().unwrap_or("HEAD"));
        Err(Conflict::OtherBranch { expected: describe(&start.branch), found: describe(&branch) }.at(top))
    }

    pub(super) async fn current_branch(&self) -> Result<Option<String>> {
        let path = self.repository.own.join("HEAD");
        if path.is_symlink() || self.repository.common.join("reftable").exists() {
            return self.ask(&["symbolic-ref", "--quiet", "HEAD"]).await;
        }
        let head = std::fs::read(&path).at("read", &path)?;
        Ok(String::from_utf8_lossy(&head).strip_prefix("ref:").map(|name| name.trim().to_owned()))
    }

    /// Gives what root has made at `paths`, and the folders above them, to the owner of the git folder.
    pub fn hand_over(&self, paths: impl IntoIterator<Item = PathBuf>) {
        let common = &self.repository.common;
        let Ok(owner) = common.metadata() else { return };
        if !rustix::process::geteuid().is_root() || owner.uid() == 0 {
            return;
        }
        for path in paths {
            for path in path.ancestors().take_while(|path| path.starts_with(common)) {
                if path.symlink_metadata().is_ok_and(|found| found.uid() == 0) {
                    // It fails only where owners cannot be changed at all.
                    _ = lchown(path, Some(owner.uid()), Some(owner.gid()));
                }
            }
        }
    }
}

/// A ref as a message names it.
pub(super) fn describe_ref(name: &str) -> String {
    let description = if let Some(branch) = name.strip_prefix("refs/heads/") {
        format!("branch {branch}")
    } else if let Some(tag) = name.strip_prefix("refs/tags/") {
        format!("tag {tag}")
    } else if name == "HEAD" {
        "a detached HEAD".into()
    } else {
        name.into()
    };
    shotclock_core::text::spell_out_hidden(&description)
}

/// The paths in `folder`, which need not exist.
pub(super) fn paths_in(folder: &Path) -> Vec<PathBuf> {
    let Ok(entries) = folder.read_dir() else { return Vec::new() };
    entries.flatten().map(|entry| entry.path()).collect()
}
