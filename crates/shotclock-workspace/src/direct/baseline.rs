//! What a direct run has changed: the workspace as it was, and how it differs now.

use std::path::{Path, PathBuf};
use std::{fs, io};

use bytesize::ByteSize;
use shotclock_core::change::{ChangedPath, Status};
use shotclock_core::job::Job;
use shotclock_store::{Hash, remove_tree};

use super::index::{Index, Unstaged, WorkTree, split};
use super::own_git;
use crate::git::{GitError, GitRunner};
use crate::repository::Repository;
use crate::settings::GitSettings;

/// The file that names the tree of the start, once that has been written. It holds even where `index` differs.
const TREE_FILE: &str = "baseline";
/// The folder for what one comparison needs.
const SCRATCH: &str = "comparison";

#[derive(Debug, thiserror::Error)]
pub enum PatchError {
    #[error("could not set up {}: {cause}", folder.display())]
    SetUp { folder: PathBuf, cause: io::Error },
    #[error("it is larger than {0} (limits.output)")]
    TooLarge(ByteSize),
    #[error(transparent)]
    Git(#[from] GitError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// The workspace as it was before the agent started, uncommitted changes included. It is kept as the
/// index of our own git folder, and serves one comparison at a time.
#[derive(Debug)]
pub struct Baseline {
    git_folder: PathBuf,
    tree: WorkTree,
}

/// The tree of the start, and a scratch index in which the plain files are as they are now.
pub(super) struct Comparison<'a, R> {
    pub start: String,
    pub index: Index<'a, R>,
    pub unstaged: Unstaged,
}

impl Baseline {
    /// Whether the job's rules call for a baseline outside git, where taking one copies every file.
    ///
    /// Existing paths of `validate.protect` need none, since [`GuardedPaths`](super::GuardedPaths) has them.
    pub fn is_needed_outside_git(job: &Job, workspace: &Path) -> bool {
        let validate = &job.validate;
        let has_globs =
            validate.protect.iter().any(|entry| workspace.join(entry).symlink_metadata().is_err());
        has_globs || !validate.only.is_empty() || validate.require_change
    }

    /// The baseline that is kept in `git_folder`. [`Self::take`] fills that folder, once for each run.
    pub fn new(
        runner: &impl GitRunner,
        git_folder: PathBuf,
        workspace: &Path,
        repository: Option<&Repository>,
        settings: &GitSettings,
        runs_home: &Path,
    ) -> Self {
        let top = repository.map_or(workspace, |repository| &repository.top);
        let mut env = runner.host_env();
        env.retain(|(name, _)| name == "PATH");
        env.push(("GIT_DIR".into(), git_folder.clone().into()));
        env.push(("GIT_WORK_TREE".into(), top.into()));
        env.push(("GIT_CONFIG_GLOBAL".into(), "/dev/null".into()));
        env.push(("GIT_CONFIG_NOSYSTEM".into(), "1".into()));

        let runs_inside = runs_home.strip_prefix(workspace).ok();
        let tree = WorkTree {
            workspace: workspace.into(),
            prefix: workspace.strip_prefix(top).unwrap_or(Path::new("")).into(),
            env,
            without_runs: runs_inside.map(|path| format!(":(exclude,literal){}", path.display())),
            has_filters: settings.has_filters(),
        };
        Self { git_folder, tree }
    }

    pub fn git_folder(&self) -> &Path {
        &self.git_folder
    }

    /// Notes the workspace as it is now.
    pub async fn take(
        &self,
        runner: &impl GitRunner,
        repository: Option<&Repository>,
        settings: &GitSettings,
    ) -> Result<(), PatchError> {
        _ = remove_tree(&self.git_folder);
        own_git::create(&self.git_folder, repository, settings).map_err(|cause| self.not_set_up(cause))?;
        let index = Index::new(runner, &self.tree, &self.git_folder.join("index"));
        let unstaged = index.unstaged().await?;
        index.stage(&unstaged.plain).await?;
        index.stage_hashes(&unstaged.filtered).await?;
        Ok(index.stage_names(&unstaged.unreadable).await?)
    }

    /// The files and links that differ from the start, by their paths from the workspace.
    pub async fn changed_paths(&self, runner: &impl GitRunner) -> Result<Vec<ChangedPath>, PatchError> {
        let listed = self.list_changes(runner, "--name-status").await?;
        let mut fields = split(&listed);
        let mut paths = Vec::new();
        while let (Some(letter), Some(path)) = (fields.next(), fields.next()) {
            let status = match letter.to_str() {
                Some("A") => Status::Added,
                Some("D") => Status::Removed,
                _ => Status::Changed,
            };
            paths.push(ChangedPath { path, status });
        }
        Ok(paths)
    }

    /// A text that is the same for as long as the files that count have the same names, kinds and content.
    pub async fn fingerprint(&self, runner: &impl GitRunner) -> Result<String, PatchError> {
        Ok(Hash::of(&self.list_changes(runner, "--raw").await?).to_string())
    }

    /// Paths from the workspace, as a patch has them.
    pub(super) fn paths_from_top(&self, paths: &[PathBuf]) -> Vec<PathBuf> {
        paths.iter().map(|path| self.tree.prefix.join(path)).collect()
    }

    /// All that differs from the start, in one of git's formats that need no file's content.
    async fn list_changes(&self, runner: &impl GitRunner, format: &str) -> Result<Vec<u8>, PatchError> {
        let Some(Comparison { start, index, unstaged }) = self.compare(runner).await? else {
            return Ok(Vec::new());
        };
        index.stage_hashes(&unstaged.filtered).await?;
        index.stage_names(&unstaged.unreadable).await?;
        let args = ["diff-index", "-z", "--cached", "--relative", format, &start, "--"];
        Ok(index.git.output(&args, Vec::new()).await?)
    }

    /// `None` if it is plain at a glance that nothing has changed.
    ///
    /// Each comparison begins from the start's index, so none depends on what an earlier one saw.
    pub(super) async fn compare<'a, R: GitRunner>(
        &'a self,
        runner: &'a R,
    ) -> Result<Option<Comparison<'a, R>>, PatchError> {
        let scratch = self.git_folder.join(SCRATCH);
        self.clear_scratch(&scratch).map_err(|cause| self.not_set_up(cause))?;
        let index = Index::new(runner, &self.tree, &scratch.join("index"));
        let unstaged = index.unstaged().await?;

        let start_index = Index::new(runner, &self.tree, &scratch.join("start"));
        let tree_file = self.git_folder.join(TREE_FILE);
        let start = match fs::read_to_string(&tree_file) {
            Ok(tree) => tree,
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(self.not_set_up(error)),
            Err(_) if unstaged.is_empty() => return Ok(None),
            Err(_) => {
                let tree = start_index.git.text(&["write-tree", "--missing-ok"]).await?;
                fs::write(scratch.join(TREE_FILE), &tree)?;
                fs::rename(scratch.join(TREE_FILE), &tree_file)?;
                tree
            }
        };
        index.stage(&unstaged.plain).await?;

        // What the start's rules ignore, such as a file of secrets, is not made the agent's work by a new rule.
        if unstaged.plain.iter().chain(&unstaged.unreadable).any(|path| path.ends_with(".gitignore")) {
            let rules = scratch.join("rules");
            fs::create_dir(&rules)?;
            start_index.check_out_ignore_rules(&rules).await?;
            index.unstage_ignored(&start, &rules).await?;
        }
        Ok(Some(Comparison { start, index, unstaged }))
    }

    /// Leaves two copies of the start's index in `scratch`, since git locks an index even to write its tree.
    fn clear_scratch(&self, scratch: &Path) -> io::Result<()> {
        _ = remove_tree(scratch);
        fs::create_dir(scratch)?;
        let index = self.git_folder.join("index");
        // Git takes a missing index for an empty one.
        if index.exists() {
            own_git::copy_index(&index, &scratch.join("index"))?;
            own_git::copy_index(&index, &scratch.join("start"))?;
        }
        Ok(())
    }

    fn not_set_up(&self, cause: io::Error) -> PatchError {
        PatchError::SetUp { folder: self.git_folder.clone(), cause }
    }
}
