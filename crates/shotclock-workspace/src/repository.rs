//! Where the workspace's repository keeps its files.

use std::path::{Path, PathBuf};

use shotclock_core::job::{Mode, Sandbox};
use shotclock_store::text_file;

/// What git keeps in a work tree's git folder while an operation waits for the user, and that operation.
const OPERATION_MARKERS: [(&str, &str); 7] = [
    ("rebase-merge", "rebase"),
    ("rebase-apply/applying", "git am"),
    ("rebase-apply", "rebase"),
    ("MERGE_HEAD", "merge"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
    ("sequencer/todo", "cherry-pick or revert"),
];

/// The git repository around a workspace.
#[derive(Clone, Debug)]
pub struct Repository {
    /// The top of the work tree.
    pub top: PathBuf,
    /// The git folder of this work tree.
    pub own: PathBuf,
    /// The git folder that all the repository's work trees share.
    pub common: PathBuf,
}

/// A git folder outside the work tree, which does not name that work tree and which the job does not share.
#[derive(Debug, thiserror::Error)]
#[error("git will not work, and there is no changes.patch, until sandbox.write has {0:?}")]
pub struct UnsharedGitDir(PathBuf);

impl Repository {
    /// A sandbox is given these folders, and an earlier agent may have written the files that name them.
    /// So a git folder elsewhere counts only if it names this work tree in turn, or the job shares it.
    pub fn around(workspace: &Path, sandbox: &Sandbox) -> Result<Option<Self>, UnsharedGitDir> {
        let Some(repository) = Self::discover(workspace) else { return Ok(None) };
        let is_trusted = sandbox.mode == Mode::None
            || repository.common.starts_with(&repository.top)
            || repository.is_shared_by(sandbox)
            || repository.names_its_work_tree();
        if is_trusted { Ok(Some(repository)) } else { Err(UnsharedGitDir(repository.common)) }
    }

    pub fn discover(workspace: &Path) -> Option<Self> {
        let top = workspace.ancestors().find(|folder| folder.join(".git").exists())?;
        Self::at(top)
    }

    /// The repository whose work tree is `top`, wherever its `.git` leads.
    pub(crate) fn at(top: &Path) -> Option<Self> {
        let entry = top.join(".git");
        let own = if entry.is_dir() { entry.canonicalize().ok()? } else { pointed_at(&entry, "gitdir:")? };
        if !own.join("HEAD").is_file() {
            return None;
        }
        let worktrees = own.parent().filter(|parent| parent.ends_with("worktrees"));
        let common = worktrees.and_then(Path::parent).unwrap_or(&own).to_owned();
        Some(Self { top: top.into(), own, common })
    }

    /// The submodule or other clone at `top`, below `root`. An agent may have written its `.git` file, so that
    /// counts only if it leads to a folder inside `root`, or inside the git folder of `outer`.
    pub(crate) fn nested_at(top: &Path, root: &Path, outer: Option<&Self>) -> Option<Self> {
        let nested = Self::at(top)?;
        let is_ours = |outer: &Self| nested.common.starts_with(&outer.common);
        (nested.common.starts_with(root) || outer.is_some_and(is_ours)).then_some(nested)
    }

    /// The operation that was begun in this work tree and is not finished, such as "merge" or "rebase".
    pub fn operation_under_way(&self) -> Option<&'static str> {
        for (marker, operation) in OPERATION_MARKERS {
            if self.own.join(marker).exists() {
                return Some(operation);
            }
        }
        None
    }

    fn is_shared_by(&self, sandbox: &Sandbox) -> bool {
        let mut shared = sandbox.write.iter().chain(&sandbox.read);
        shared.any(|path| path.canonicalize().is_ok_and(|real| self.common.starts_with(real)))
    }

    /// Whether the git folder points back at the work tree, as those of worktrees and submodules do.
    fn names_its_work_tree(&self) -> bool {
        let entry = self.top.join(".git");
        let is_a_worktree = !entry.is_symlink() && pointed_at(&self.own.join("gitdir"), "") == Some(entry);
        is_a_worktree || pointed_at(&self.own.join("config"), "worktree =").as_ref() == Some(&self.top)
    }

    /// The objects of the repository that this one was cloned from with `--shared` or `--reference`.
    pub fn borrowed_objects(&self) -> Option<PathBuf> {
        let folder = pointed_at(&self.common.join("objects/info/alternates"), "")?;
        is_object_folder(&folder).then_some(folder)
    }
}

/// Whether the real path `folder` is where some repository keeps its objects.
pub(crate) fn is_object_folder(folder: &Path) -> bool {
    folder.ends_with("objects") && folder.with_file_name("HEAD").is_file()
}

/// `has` says whether the folder holds a name.
pub(crate) fn is_git_folder(has: impl Fn(&str) -> bool) -> bool {
    has("HEAD") && (has("objects") || has("commondir"))
}

/// The text of `file` if it is a plain file. Opening a pipe would hold the runner up.
pub(crate) fn text_of(file: &Path) -> Option<String> {
    if !file.is_file() {
        return None;
    }
    text_file::read(file, text_file::MAX_JOB_BYTES).ok()
}

/// The path that follows `label` on a line of `file`.
pub(crate) fn pointed_at(file: &Path, label: &str) -> Option<PathBuf> {
    let text = text_of(file)?;
    let path = text.lines().find_map(|line| line.trim_start().strip_prefix(label))?;
    file.parent()?.join(path.trim()).canonicalize().ok()
}
