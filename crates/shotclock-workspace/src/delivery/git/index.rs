//! Changing some entries of the user's index, and leaving the rest as they are staged.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use shotclock_store::{At, remove_tree};

use super::user_git::{UserGit, paths_in};
use crate::delivery::error::{DeliveryError, Result};
use crate::git::GitRunner;

/// An editor's `git status` holds the index for a moment. A `git commit` that waits for its message holds it longer.
const MAX_LOCK_WAIT: Duration = Duration::from_secs(3);

/// A path that goes from one entry to another, each a mode and an object, as in `100644 e69de29…`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::delivery) struct IndexEdit {
    #[serde(with = "crate::paths::as_bytes")]
    pub path: PathBuf,
    pub old: Option<String>,
    pub new: Option<String>,
    /// A sparse checkout left it out before the apply. Git forgets that once the file is there.
    pub was_skipped: bool,
}

impl IndexEdit {
    pub(super) fn reversed(&self) -> Self {
        Self { old: self.new.clone(), new: self.old.clone(), ..self.clone() }
    }
}

/// What an index holds for some paths.
#[derive(Default)]
pub(super) struct Staged {
    pub entries: BTreeMap<PathBuf, String>,
    pub unmerged: BTreeSet<PathBuf>,
    /// Those that a sparse checkout leaves out of the work tree.
    pub skipped: BTreeSet<PathBuf>,
}

impl Staged {
    pub async fn read(git: &UserGit<'_, impl GitRunner>, edits: &[IndexEdit]) -> Result<Self> {
        let wanted: BTreeSet<_> = edits.iter().map(|edit| edit.path.as_os_str()).collect();
        let listing = git.output(&["ls-files", "--stage", "-t", "-z"], Vec::new()).await?;
        let mut staged = Self::default();
        for line in listing.split(|byte| *byte == 0) {
            let Some(tab) = line.iter().position(|byte| *byte == b'\t') else { continue };
            let path = OsStr::from_bytes(&line[tab + 1..]);
            if !wanted.contains(path) {
                continue;
            }
            let fields = String::from_utf8_lossy(&line[..tab]);
            let [tag, mode, object, "0"] = fields.split(' ').collect::<Vec<_>>()[..] else {
                staged.unmerged.insert(path.into());
                continue;
            };
            staged.entries.insert(path.into(), format!("{mode} {object}"));
            if tag == "S" {
                staged.skipped.insert(path.into());
            }
        }
        Ok(staged)
    }
}

/// Makes a new index beside the user's, under git's own lock, and then renames it into place.
pub(in crate::delivery) struct IndexSwap<'a, R> {
    pub git: &'a UserGit<'a, R>,
    pub edits: &'a [IndexEdit],
    /// Tells this transaction's files from any other's.
    pub token: &'a str,
}

impl<R: GitRunner> IndexSwap<'_, R> {
    fn index(&self) -> PathBuf {
        self.git.repository.own.join("index")
    }

    fn lock_path(&self) -> PathBuf {
        self.index().with_extension("lock")
    }

    fn draft(&self) -> PathBuf {
        self.git.repository.own.join(format!("shotclock-{}.index", self.token))
    }

    fn rollback_draft(&self) -> PathBuf {
        self.draft().with_extension("back")
    }

    /// The lock is a link to the draft. So it names its owner from its first moment, and recovery never
    /// removes the lock of the user's own git.
    fn holds_lock(&self) -> bool {
        self.lock_path().read_link().is_ok_and(|target| target == self.draft())
    }

    fn lock(&self) -> Result<()> {
        let lock = self.lock_path();
        let until = Instant::now() + MAX_LOCK_WAIT;
        while !self.holds_lock() {
            match symlink(self.draft(), &lock) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                    if Instant::now() >= until {
                        return Err(DeliveryError::Busy { lock });
                    }
                    std::thread::sleep(Duration::from_millis(10));
                }
                made => made.at("create", &lock)?,
            }
        }
        Ok(())
    }

    pub async fn stage(&self) -> Result<()> {
        self.write_draft(&self.draft(), self.edits).await
    }

    pub fn swap(&self) -> Result<()> {
        Ok(fs::rename(self.draft(), self.index()).at("write", &self.index())?)
    }

    /// The draft must have been staged.
    pub async fn roll_back(&self) -> Result<()> {
        if self.draft().exists() {
            return Ok(());
        }
        let reversed: Vec<_> = self.edits.iter().map(IndexEdit::reversed).collect();
        self.write_draft(&self.rollback_draft(), &reversed).await?;
        Ok(fs::rename(self.rollback_draft(), self.index()).at("write", &self.index())?)
    }

    pub fn unlock(&self) -> Result<()> {
        if self.holds_lock() {
            remove_tree(&self.lock_path())?;
        }
        Ok(())
    }

    pub fn clean_up(&self) -> Result<()> {
        for draft in [self.draft(), self.rollback_draft()] {
            remove_draft(&draft)?;
        }
        self.unlock()
    }

    /// Leaves out the edits whose paths the user has staged anew.
    async fn write_draft(&self, draft: &Path, edits: &[IndexEdit]) -> Result<()> {
        self.lock()?;
        remove_draft(draft)?;
        let git = self.git.with_index(draft);
        if self.index().exists() {
            copy_with_time(&self.index(), draft).at("write", draft)?;
        } else {
            git.text(&["read-tree", "--empty"]).await?;
        }

        let staged = Staged::read(&git, edits).await?;
        let mut removals = Vec::new();
        let mut additions = Vec::new();
        let mut skipped = Vec::new();
        for IndexEdit { path, old, new, was_skipped } in edits {
            if staged.entries.get(path) != old.as_ref() || staged.unmerged.contains(path) {
                continue;
            }
            let name = path.as_os_str().as_bytes();
            if let Some(entry) = new {
                additions.extend([entry.as_bytes(), b"\t", name, b"\0"].concat());
                if *was_skipped || staged.skipped.contains(path) {
                    skipped.extend([name, b"\0"].concat());
                }
            } else if let Some((_mode, object)) = old.as_ref().and_then(|entry| entry.split_once(' ')) {
                removals.extend([b"0 ", object.as_bytes(), b"\t", name, b"\0"].concat());
            }
        }
        git.output(&["update-index", "-z", "--index-info"], [removals, additions].concat()).await?;
        if !skipped.is_empty() {
            git.output(&["update-index", "--skip-worktree", "-z", "--stdin"], skipped).await?;
        }
        File::open(draft).and_then(|file| file.sync_data()).at("sync", draft)?;

        // A split index has its shared part beside it.
        let mut written = paths_in(&self.git.repository.own);
        written.retain(|path| path == draft || path.file_stem() == Some(OsStr::new("sharedindex")));
        self.git.hand_over(written);
        Ok(())
    }
}

fn remove_draft(draft: &Path) -> Result<()> {
    remove_tree(&draft.with_added_extension("lock"))?;
    Ok(remove_tree(draft)?)
}

/// Git goes by an index's time to tell which files may have changed in the instant that it was written.
fn copy_with_time(index: &Path, draft: &Path) -> io::Result<()> {
    fs::copy(index, draft)?;
    File::open(draft)?.set_modified(index.metadata()?.modified()?)
}
