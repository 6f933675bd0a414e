//! Bringing an index up to date with the workspace, by plumbing that runs no filter and enters no submodule.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::git::{Env, Git, GitError, GitRunner, path_input, path_of, records};

/// How deep new repositories may lie inside each other.
const MAX_NESTING: usize = 8;

/// The files that a baseline covers, and how git is run on them.
#[derive(Debug)]
pub(super) struct WorkTree {
    pub workspace: PathBuf,
    /// The way from the top of the repository to the workspace.
    pub prefix: PathBuf,
    pub env: Env,
    /// The pathspec that leaves out the folder of all runs, if that is inside the workspace.
    pub without_runs: Option<String>,
    pub has_filters: bool,
}

/// The paths that differ from an index. They start from the workspace.
#[derive(Default)]
pub(super) struct Unstaged {
    pub plain: Vec<PathBuf>,
    /// A filter is a program, which we do not run, and without it what git-crypt guards would be in the clear.
    pub filtered: Vec<PathBuf>,
    pub unreadable: Vec<PathBuf>,
}

impl Unstaged {
    pub fn is_empty(&self) -> bool {
        self.plain.is_empty() && self.filtered.is_empty() && self.unreadable.is_empty()
    }
}

/// One index file of our own git folder.
pub(super) struct Index<'a, R> {
    pub git: Git<'a, R>,
    runner: &'a R,
    env: Env,
    tree: &'a WorkTree,
}

impl<'a, R: GitRunner> Index<'a, R> {
    pub fn new(runner: &'a R, tree: &'a WorkTree, file: &Path) -> Self {
        let mut env = tree.env.clone();
        env.push(("GIT_INDEX_FILE".into(), file.into()));
        Self { git: Git::new(runner, env.clone(), &tree.workspace), runner, env, tree }
    }

    /// Lists what differs, also inside repositories that the index does not know.
    pub async fn unstaged(&self) -> Result<Unstaged, GitError> {
        let unfiltered = if self.tree.has_filters { ":(attr:!filter)" } else { "." };
        let mut changed = self.list_changed(unfiltered).await?;
        for _ in 0..MAX_NESTING {
            // Git looks into a new repository only if the index already has something from there. So it is given
            // a file that does not exist, which staging removes again.
            let repositories = changed.iter().filter(|path| path.as_os_str().as_bytes().ends_with(b"/"));
            let absent: Vec<_> = repositories.map(|folder| folder.join(".absent")).collect();
            if absent.is_empty() {
                break;
            }
            self.stage_names(&absent).await?;
            changed = self.list_changed(unfiltered).await?;
        }
        let mut filtered = Vec::new();
        if self.tree.has_filters {
            filtered = self.list_changed(":(exclude,attr:!filter)").await?;
        }

        let mut unreadable = Vec::new();
        for list in [&mut changed, &mut filtered] {
            unreadable.extend(list.extract_if(.., |path| is_unreadable(&self.tree.workspace.join(path))));
        }
        Ok(Unstaged { plain: changed, filtered, unreadable })
    }

    async fn list_changed(&self, pathspec: &str) -> Result<Vec<PathBuf>, GitError> {
        let mut args = vec!["ls-files", "-z", "--modified", "--others", "--exclude-standard", "--", pathspec];
        args.extend(self.tree.without_runs.as_deref());
        Ok(split(&self.git.output(&args, Vec::new()).await?).collect())
    }

    /// Does the work of `git add`, which would run git in each submodule, under that submodule's configuration.
    pub async fn stage(&self, paths: &[PathBuf]) -> Result<(), GitError> {
        self.update(&["--add", "--remove", "--replace"], paths).await
    }

    /// Stages files by their hashes, and keeps nothing of what they hold.
    pub async fn stage_hashes(&self, paths: &[PathBuf]) -> Result<(), GitError> {
        self.update(&["--add", "--remove", "--replace", "--info-only"], paths).await
    }

    /// Stages files as empty, without reading them.
    pub async fn stage_names(&self, paths: &[PathBuf]) -> Result<(), GitError> {
        if paths.is_empty() {
            return Ok(());
        }
        let empty = self.git.text(&["hash-object", "-w", "--stdin"]).await?;
        let mut entries = Vec::new();
        for path in paths {
            entries.extend(format!("100644 {empty}\t").as_bytes());
            entries.extend(path_input([&self.tree.prefix.join(path)]));
        }
        self.git.output(&["update-index", "-z", "--index-info"], entries).await?;
        Ok(())
    }

    async fn update(&self, options: &[&str], paths: &[PathBuf]) -> Result<(), GitError> {
        if !paths.is_empty() {
            self.git
                .output(&[&["update-index", "-z"], options, &["--stdin"]].concat(), path_input(paths))
                .await?;
        }
        Ok(())
    }

    /// Writes the index's `.gitignore` files into the empty folder `rules`.
    pub async fn check_out_ignore_rules(&self, rules: &Path) -> Result<(), GitError> {
        let git = self.git_in(rules);
        let files = git.output(&["ls-files", "-z", "--", ":(glob)**/.gitignore"], Vec::new()).await?;
        git.output(&["checkout-index", "-z", "--force", "--stdin"], files).await?;
        Ok(())
    }

    /// Takes out the files that the tree `start` lacks, and that the `.gitignore` files in `rules` ignore.
    pub async fn unstage_ignored(&self, start: &str, rules: &Path) -> Result<(), GitError> {
        let git = self.git_in(rules);
        let list_added = ["diff-index", "-z", "--cached", "--name-only", "--diff-filter=A", start, "--"];
        let added: BTreeSet<_> = split(&git.output(&list_added, Vec::new()).await?).collect();
        let list_ignored = ["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"];
        let ignored = git.output(&list_ignored, Vec::new()).await?;
        let both: Vec<_> = split(&ignored).filter(|path| added.contains(path)).collect();
        git.output(&["update-index", "-z", "--force-remove", "--stdin"], path_input(both)).await?;
        Ok(())
    }

    /// Git with this index, and `folder` for its work tree.
    fn git_in(&self, folder: &Path) -> Git<'a, R> {
        let mut env = self.env.clone();
        env.push(("GIT_WORK_TREE".into(), folder.into()));
        Git::new(self.runner, env, folder)
    }
}

/// This goes by the mode, since the runner may be root and confined git never is.
fn is_unreadable(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o444 == 0)
}

/// The paths in what git prints with `-z`.
pub(super) fn split(list: &[u8]) -> impl Iterator<Item = PathBuf> {
    records(list).map(|record| path_of(record).into())
}
