//! A change as git shows it.
//!
//! Git works in a scratch repository that holds only the two sides of the changed files, so no setting, attribute or
//! filter of the user's or the agent's has a say, and the patch is true byte for byte.

use std::fmt::Write;
use std::path::Path;
use std::{fs, io};

use shotclock_core::journal::FileStat;
use tempfile::TempDir;

use super::stored::{Change, FileChange, FileKind};
use crate::git::{Git, GitError, GitRunner};

const BEFORE: &str = "refs/heads/before";
const AFTER: &str = "refs/heads/after";

/// Why a change could not be shown.
#[derive(Debug, thiserror::Error)]
pub enum DiffError {
    #[error(transparent)]
    Git(#[from] GitError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Some files of a change, ready to be shown.
pub struct Diff<'a, R> {
    git: Git<'a, R>,
    _repository: TempDir,
}

impl<'a, R: GitRunner> Diff<'a, R> {
    pub async fn new(runner: &'a R, change: &Change, files: &[&FileChange]) -> Result<Self, DiffError> {
        let repository = tempfile::tempdir_in(change.dir.parent().unwrap_or(&change.dir))?;
        make_repository(repository.path(), change)?;
        let mut env = runner.host_env();
        env.retain(|(name, _)| name == "PATH");
        env.push(("GIT_DIR".into(), repository.path().into()));
        env.push(("GIT_CONFIG_GLOBAL".into(), "/dev/null".into()));
        env.push(("GIT_CONFIG_NOSYSTEM".into(), "1".into()));
        env.push(("GIT_ATTR_NOSYSTEM".into(), "1".into()));
        let git = Git::new(runner, env, &change.dir);

        let mut sides = Vec::new();
        for file in files {
            sides.extend(file.before.map(|kind| Side {
                commit: BEFORE,
                file,
                kind,
                stored: change.before(file),
            }));
            sides.extend(file.after.map(|kind| Side {
                commit: AFTER,
                file,
                kind,
                stored: change.after(file),
            }));
        }
        let mut names = String::new();
        for side in &sides {
            _ = writeln!(names, "{}", Path::new(side.stored.file_name().unwrap_or_default()).display());
        }
        let ids = git.output(&["hash-object", "-w", "--no-filters", "--stdin-paths"], names.into()).await?;
        let commits = commits_of(&sides, &String::from_utf8_lossy(&ids));
        git.output(&["fast-import", "--quiet"], commits.into()).await?;
        Ok(Self { git, _repository: repository })
    }

    /// Hands over the patch as it is made.
    pub async fn patch(&self, sink: impl FnMut(&[u8])) -> Result<(), GitError> {
        self.git
            .stream(&["diff-tree", "--patch", "--binary", "--find-renames", BEFORE, AFTER], Vec::new(), sink)
            .await
    }

    /// The lines that are added and removed in each file. A binary file has none.
    pub async fn stats(&self) -> Result<Vec<FileStat>, GitError> {
        let listed = self.git.text(&["diff-tree", "-r", "-z", "--numstat", BEFORE, AFTER]).await?;
        Ok(parse_numstat(&listed))
    }
}

/// Reads what git prints with `-z --numstat`, where it looks for no renames.
pub(crate) fn parse_numstat(listed: &str) -> Vec<FileStat> {
    let mut stats = Vec::new();
    for line in listed.split('\0') {
        if let [added, removed, path] = line.splitn(3, '\t').collect::<Vec<_>>()[..] {
            stats.push(FileStat {
                path: path.into(),
                added: added.parse().unwrap_or(0),
                removed: removed.parse().unwrap_or(0),
            });
        }
    }
    stats
}

/// One side of a changed file.
struct Side<'a> {
    commit: &'static str,
    file: &'a FileChange,
    kind: FileKind,
    stored: std::path::PathBuf,
}

fn make_repository(folder: &Path, change: &Change) -> io::Result<()> {
    fs::create_dir(folder.join("objects"))?;
    fs::create_dir(folder.join("refs"))?;
    fs::write(folder.join("HEAD"), format!("ref: {AFTER}\n"))?;
    // A binary patch names its files by their ids, which must be of the kind that the user's repository has.
    let commit = change.head.as_ref().and_then(|head| head.commit.as_deref());
    let object_format = if commit.is_some_and(|commit| commit.len() == 64) { "sha256" } else { "sha1" };
    let config = format!(
        "[core]\nrepositoryformatversion = 1\nbare = true\ncompression = 1\nfsync = none\nprotectNTFS = false\n\
         [extensions]\nobjectformat = {object_format}\n[fastimport]\nunpackLimit = 0\n"
    );
    fs::write(folder.join("config"), config)
}

/// The input for `git fast-import` that makes a commit of each side. `ids` has a line for each of `sides`.
fn commits_of(sides: &[Side<'_>], ids: &str) -> String {
    let mut text = String::new();
    for commit in [BEFORE, AFTER] {
        _ = writeln!(text, "commit {commit}\ncommitter <> 0 +0000\ndata 0");
        for (side, id) in sides.iter().zip(ids.lines()).filter(|(side, _)| side.commit == commit) {
            let mode = match side.kind {
                FileKind::Plain => "100644",
                FileKind::Executable => "100755",
                FileKind::Link => "120000",
            };
            _ = write!(text, "M {mode} {id} \"");
            for byte in side.file.path.as_os_str().as_encoded_bytes() {
                _ = write!(text, "\\{byte:03o}");
            }
            text += "\"\n";
        }
    }
    text
}
