//! `changes.patch`.
//!
//! The agent can write to the repository's configuration, and git runs programs that are named there. So
//! the patch is made with a git folder of our own, which borrows the repository's objects and nothing
//! else, and with plumbing that never enters a submodule.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use shotclock_core::text::list_some;
use shotclock_store::redact::{Redacting, Redactor};

use crate::git::{Env, Git, GitError, GitRunner};
use crate::repository::Repository;
use crate::settings::GitSettings;

/// The file that names the tree of the start, once the index has moved on from it.
const TREE_FILE: &str = "baseline";
/// How deep new repositories may lie inside each other.
const MAX_NESTING: usize = 8;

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

/// Where the patch goes, and what it may hold.
#[derive(Debug)]
pub struct PatchOptions<'a> {
    pub path: &'a Path,
    pub max_size: ByteSize,
    pub redactor: &'a Redactor,
}

/// The workspace as it was before the agent started, uncommitted changes included. It is kept as the
/// index of our own git folder.
#[derive(Debug)]
pub struct Baseline {
    git_folder: PathBuf,
    workspace: PathBuf,
    env: Env,
    /// The way from the top of the repository to the workspace.
    prefix: String,
    /// The pathspec that leaves out the folder of all runs, if that is inside the workspace.
    without_runs: Option<String>,
    has_filters: bool,
    /// An object id of the right length, for an entry that is only passing through the index.
    any_id: String,
}

impl Baseline {
    /// The baseline that is kept in `git_folder`. [`Self::take`] fills that folder, once for each run.
    pub fn new(
        runner: &impl GitRunner,
        git_folder: PathBuf,
        workspace: &Path,
        repository: &Repository,
        settings: &GitSettings,
        runs_home: &Path,
    ) -> Self {
        let mut env = runner.host_env();
        env.retain(|(name, _)| name == "PATH");
        env.push(("GIT_DIR".into(), git_folder.clone().into()));
        env.push(("GIT_WORK_TREE".into(), repository.top.clone().into()));
        env.push(("GIT_CONFIG_GLOBAL".into(), "/dev/null".into()));
        env.push(("GIT_CONFIG_NOSYSTEM".into(), "1".into()));

        let mut prefix = String::new();
        for part in workspace.strip_prefix(&repository.top).unwrap_or(Path::new("")) {
            prefix += &format!("{}/", part.display());
        }
        let runs_inside = runs_home.strip_prefix(workspace).ok();
        let id_length = if settings.get("extensions.objectformat") == Some("sha256") { 64 } else { 40 };
        Self {
            git_folder,
            workspace: workspace.into(),
            env,
            prefix,
            without_runs: runs_inside.map(|path| format!(":(exclude,literal){}", path.display())),
            has_filters: settings.has_filters(),
            any_id: "1".repeat(id_length),
        }
    }

    pub fn git_folder(&self) -> &Path {
        &self.git_folder
    }

    /// Notes the workspace as it is now.
    pub async fn take(
        &self,
        runner: &impl GitRunner,
        repository: &Repository,
        settings: &GitSettings,
    ) -> Result<(), PatchError> {
        _ = shotclock_store::remove_tree(&self.git_folder);
        borrow_repository(&self.git_folder, repository, settings)
            .map_err(|cause| PatchError::SetUp { folder: self.git_folder.clone(), cause })?;
        let git = self.git(runner);
        let changed = self.changed_files(&git, self.unfiltered()).await?;
        Ok(self.stage(&git, changed).await?)
    }

    /// Writes the patch, and returns warnings. Call it once the agent's processes are gone.
    pub async fn write_patch(
        &self,
        runner: &impl GitRunner,
        options: &PatchOptions<'_>,
    ) -> Result<Vec<String>, PatchError> {
        let git = self.git(runner);
        let mut warnings = Vec::new();
        if self.has_filters {
            let filtered = self.changed_files(&git, ":(exclude,attr:!filter)").await?;
            if !filtered.is_empty() {
                let names =
                    list_some(String::from_utf8_lossy(&filtered).split_terminator('\0').map(String::from));
                warnings
                    .push(format!("changes.patch leaves out files that git filters, as with LFS: {names}"));
            }
        }

        let changed = self.changed_files(&git, self.unfiltered()).await?;
        let tree_file = self.git_folder.join(TREE_FILE);
        let start = match fs::read_to_string(&tree_file) {
            Ok(tree) => tree,
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                return Err(PatchError::SetUp { folder: tree_file, cause: error });
            }
            Err(_) if changed.is_empty() => {
                fs::write(options.path, "")?;
                return Ok(warnings);
            }
            Err(_) => {
                let tree = git.text(&["write-tree", "--missing-ok"]).await?;
                fs::write(&tree_file, &tree)?;
                tree
            }
        };
        self.stage(&git, changed).await?;

        // Part of a patch would apply without a word, so a failure leaves no file.
        let was_redacted =
            write_diff(&git, &start, options).await.inspect_err(|_| _ = fs::remove_file(options.path))?;
        if was_redacted {
            warnings.push(
                "a secret was redacted from changes.patch, so it differs from the workspace and may not apply".into(),
            );
        }
        Ok(warnings)
    }

    fn git<'a, R: GitRunner>(&self, runner: &'a R) -> Git<'a, R> {
        Git::new(runner, self.env.clone(), &self.workspace)
    }

    /// The pathspec of the files that have no filter. A filter is a program, which we do not run, and
    /// without it what git-crypt guards would be in the clear.
    fn unfiltered(&self) -> &'static str {
        if self.has_filters { ":(attr:!filter)" } else { "." }
    }

    /// The paths that differ from the index, each ending in a NUL.
    async fn changed_files(
        &self,
        git: &Git<'_, impl GitRunner>,
        pathspec: &str,
    ) -> Result<Vec<u8>, GitError> {
        let mut args = vec!["ls-files", "-z", "--modified", "--others", "--exclude-standard", "--", pathspec];
        args.extend(self.without_runs.as_deref());
        git.output(&args, Vec::new()).await
    }

    /// Does the work of `git add`, which would run git in each submodule, under that submodule's configuration.
    async fn stage(&self, git: &Git<'_, impl GitRunner>, mut changed: Vec<u8>) -> Result<(), GitError> {
        for _ in 0..MAX_NESTING {
            let entries = self.entries_in_new_repositories(&changed);
            if entries.is_empty() {
                break;
            }
            git.output(&["update-index", "-z", "--index-info"], entries).await?;
            changed = self.changed_files(git, self.unfiltered()).await?;
        }
        if !changed.is_empty() {
            git.output(&["update-index", "-z", "--add", "--remove", "--replace", "--stdin"], changed).await?;
        }
        Ok(())
    }

    /// Git looks into a new repository only if the index already has something from there. These are
    /// index entries for a file in each that does not exist.
    fn entries_in_new_repositories(&self, changed: &[u8]) -> Vec<u8> {
        let mut entries = Vec::new();
        for folder in changed.split(|byte| *byte == 0).filter(|path| path.ends_with(b"/")) {
            entries.extend(format!("100644 {}\t{}", self.any_id, self.prefix).as_bytes());
            entries.extend(folder);
            entries.extend(b".absent\0");
        }
        entries
    }
}

/// Writes the difference between the tree `start` and the index. Returns whether a secret was redacted.
async fn write_diff(
    git: &Git<'_, impl GitRunner>,
    start: &str,
    options: &PatchOptions<'_>,
) -> Result<bool, PatchError> {
    let mut patch = Redacting::new(options.redactor, File::create(options.path)?);
    let mut size = 0;
    let mut written = Ok(());
    let write = |piece: &[u8]| {
        size += piece.len() as u64;
        if written.is_err() {
            return;
        }
        written = if size > options.max_size.0 {
            Err(PatchError::TooLarge(options.max_size))
        } else {
            patch.write_all(piece).map_err(PatchError::Io)
        };
    };
    let options = ["--cached", "--patch", "--binary", "--find-renames", "--no-ext-diff", "--no-textconv"];
    git.stream(&[&["diff-index"], &options[..], &[start, "--"]].concat(), Vec::new(), write).await?;
    written?;
    Ok(patch.finish()?)
}

/// Makes the git folder `ours`, with the objects, ignore rules and index of `repository`.
fn borrow_repository(ours: &Path, repository: &Repository, settings: &GitSettings) -> io::Result<()> {
    for folder in ["objects/info", "refs", "info"] {
        fs::create_dir_all(ours.join(folder))?;
    }
    fs::write(ours.join("HEAD"), "ref: refs/heads/main\n")?;
    fs::write(ours.join("config"), own_config(settings))?;
    let objects = repository.common.join("objects");
    fs::write(ours.join("objects/info/alternates"), format!("{}\n", objects.display()))?;
    let excluded = fs::read(repository.common.join("info/exclude")).unwrap_or_default();
    fs::write(ours.join("info/exclude"), [settings.global_ignores(), excluded].join(&b'\n'))?;

    // The index spares git from reading every file. Git trusts the files that are older than the index,
    // so the copy keeps its time.
    for entry in fs::read_dir(&repository.own)?.flatten() {
        let name = entry.file_name();
        if name == "index" || name.to_string_lossy().starts_with("sharedindex.") {
            let copy = ours.join(&name);
            fs::copy(entry.path(), &copy)?;
            File::options().write(true).open(copy)?.set_modified(entry.metadata()?.modified()?)?;
        }
    }
    Ok(())
}

/// The settings that change what git stores, and none that names a program.
fn own_config(settings: &GitSettings) -> String {
    let mut config = String::from("[core]\nrepositoryformatversion = 1\n");
    for key in ["autocrlf", "eol", "filemode"] {
        if let Some(value) = settings.get(&format!("core.{key}")) {
            config += &format!("{key} = {value}\n");
        }
    }
    let object_format = settings.get("extensions.objectformat").unwrap_or("sha1");
    config + &format!("[extensions]\nobjectformat = {object_format}\n")
}
