//! A change as it is kept with its run. It is part of the stored format, so its fields keep their names.
//!
//! Its folder holds both sides of every file, so it needs neither the copy nor the user's git objects.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use shotclock_core::follow_up::Part;
use shotclock_store::{At, Result, json_file, write_atomically};

const MANIFEST: &str = "change.json";
/// Larger files are taken to differ, so that none is read into memory.
const MAX_COMPARED_BYTES: u64 = 32 << 20;

/// The difference between the start and the agent's files, fixed at one moment.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Change {
    /// The folder that the change is kept in.
    #[serde(skip)]
    pub dir: PathBuf,
    /// The user's folder, which paths start from: the top of the repository, or else the workspace.
    pub root: PathBuf,
    /// What was checked out at the start. `None` outside git.
    pub head: Option<Head>,
    /// In the order of their paths. No path leads into a git folder.
    pub files: Vec<FileChange>,
    pub commits: Commits,
    /// Whether the run had earned a success when this was stored.
    #[serde(default)]
    pub has_passed: bool,
    /// Which part of its run it is.
    #[serde(default)]
    pub part: Part,
}

/// One path that differs. Folders count only through their files, as in git.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileChange {
    #[serde(with = "crate::paths::as_bytes")]
    pub path: PathBuf,
    /// Names the files that hold its two sides.
    pub number: usize,
    /// `None` if the start had no such file.
    pub before: Option<FileKind>,
    /// `None` if the agent deleted it.
    pub after: Option<FileKind>,
    /// It matches `deliver.include`, so it may replace an ignored file.
    pub is_included: bool,
    /// It deletes a file that was untracked at the start, or puts a modified one back to `HEAD`.
    pub discards_work: bool,
}

/// All that counts of a file beside its content. The content of a link is its target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileKind {
    Plain,
    Executable,
    Link,
}

/// What a repository has checked out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Head {
    /// Its whole name, such as `refs/heads/main`. `None` for a detached `HEAD`.
    pub branch: Option<String>,
    /// `None` before the first commit.
    pub commit: Option<String>,
}

/// What the agent did to the history. The objects are in [`Change::pack`], unless the user has them all.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Commits {
    /// What the agent has checked out, if that is not what the start had.
    pub head: Option<Head>,
    /// The branches and tags that the agent made or moved, and `HEAD` if that is detached and has moved.
    pub tips: Vec<Tip>,
    /// The agent's own stashes, the newest first.
    pub stashes: Vec<String>,
}

/// A ref that the agent made or moved.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tip {
    /// Its whole name, such as `refs/tags/v1`, or `HEAD`.
    pub name: String,
    /// What it named at the start, if it existed.
    pub start: Option<String>,
    pub object: String,
    /// Why it must not land, in words that follow "since", such as "a commit touches tests/a.py".
    pub objection: Option<String>,
}

impl Change {
    /// The change that is kept in `dir`, if there is one.
    pub fn load(dir: &Path) -> Result<Option<Self>> {
        let stored: Option<Self> = json_file::read(&dir.join(MANIFEST))?;
        Ok(stored.map(|change| Self { dir: dir.into(), ..change }))
    }

    pub fn save(&self) -> Result<()> {
        let path = self.dir.join(MANIFEST);
        write_atomically(&path, &serde_json::to_vec(self).at("write", &path)?)
    }

    /// Saves the change, and moves its folder to `dir` in one step.
    pub fn move_to(&mut self, dir: PathBuf) -> Result<()> {
        self.save()?;
        std::fs::rename(&self.dir, &dir).at("write", &dir)?;
        self.dir = dir;
        Ok(())
    }

    /// What the change does at `path`, if anything.
    pub fn file(&self, path: &Path) -> Option<&FileChange> {
        let index = self.files.binary_search_by(|file| file.path.as_path().cmp(path)).ok()?;
        Some(&self.files[index])
    }

    /// Whether `other` leaves the same at the path of `file`, which is one of this change's.
    pub fn leaves_the_same(&self, file: &FileChange, other: &Self) -> bool {
        let Some(others) = other.file(&file.path).filter(|others| others.after == file.after) else {
            return false;
        };
        let is_small =
            |path: &PathBuf| path.metadata().is_ok_and(|metadata| metadata.len() <= MAX_COMPARED_BYTES);
        let [one, another] = [self.after(file), other.after(others)]
            .map(|path| is_small(&path).then(|| std::fs::read(path).ok()).flatten());
        file.after.is_none() || one.is_some() && one == another
    }

    /// Whether the change writes a file above or below `path`, so that a file there has to go.
    pub fn needs_the_place_of(&self, path: &Path) -> bool {
        let is_written = |file: &FileChange| file.after.is_some();
        let later = &self.files[self.files.partition_point(|file| file.path.as_path() <= path)..];
        later.iter().take_while(|file| file.path.starts_with(path)).any(is_written)
            || path.ancestors().skip(1).filter_map(|above| self.file(above)).any(is_written)
    }

    /// The plain file with what `file` held at the start.
    pub fn before(&self, file: &FileChange) -> PathBuf {
        self.dir.join(format!("{}.before", file.number))
    }

    /// The plain file with what the agent left in `file`.
    pub fn after(&self, file: &FileChange) -> PathBuf {
        self.dir.join(format!("{}.after", file.number))
    }

    /// A git pack with the objects of the agent's commits. It is absent if there are none.
    pub fn pack(&self) -> PathBuf {
        self.dir.join("commits.pack")
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.commits.tips.is_empty() && self.commits.stashes.is_empty()
    }
}
