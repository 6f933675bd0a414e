//! Giving a copy its git folders, and the agent's commits.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use shotclock_store::{At, remove_tree};

use super::error::Result;
use super::files::{copy_tree, relative, write};
use super::lfs::add_lfs_objects;
use super::refs::{Refs, Target};
use super::start::{Captured, History};
use crate::change::Change;
use crate::git::{Git, GitRunner};
use crate::repository::text_of;

/// What the template has for itself alone, or in a form for each purpose.
const NOT_COPIED: [&str; 3] = ["config", "hooks", "lfs"];
/// Without this hook, a push would leave out the content of LFS files.
const LFS_PRE_PUSH: &str = include_str!("lfs_pre_push.sh");

/// Who will run git in a copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// The agent or a check. It has the user's hooks, and no credentials.
    Sandbox,
    /// The user's own scripts. It has the credentials, and runs nothing that a change could alter.
    Host,
}

impl Purpose {
    pub(super) fn config_file(self) -> &'static str {
        match self {
            Self::Sandbox => "config.sandbox",
            Self::Host => "config.host",
        }
    }
}

impl History {
    /// Gives `tree`, a copy of the root, fresh git folders. Nothing in them depends on the path of `tree`.
    pub fn install(&self, template: &Path, tree: &Path, purpose: Purpose) -> Result<()> {
        for repository in &self.repositories {
            // A change may have put a file or a link where a submodule was.
            if make_folders(tree, &repository.tree)? {
                repository.install(&repository.folder_in(template), tree, purpose)?;
            }
        }
        Ok(())
    }

    /// Adds the commits of `change` to `tree`, whose git folders no agent has touched since [`Self::install`].
    pub async fn add_commits(&self, host: &impl GitRunner, tree: &Path, change: &Change) -> Result<()> {
        let Some(top) = self.top() else { return Ok(()) };
        let commits = &change.commits;
        if commits.head.is_none() && commits.tips.is_empty() {
            return Ok(());
        }
        let git_dir = tree.join(&top.git_dir);
        // The real work tree holds the agent's files, on which git could run a filter.
        let empty = tempfile::tempdir_in(&git_dir).at("create a folder in", &git_dir)?;
        let git = Git::isolated(host, &git_dir, empty.path());

        if change.pack().exists() {
            let pack = git_dir.join("objects/pack/pack-agent.pack");
            fs::copy(change.pack(), &pack).at("copy", &change.pack())?;
            git.text(&["index-pack", "../objects/pack/pack-agent.pack"]).await?;
        }
        add_lfs_objects(change, &git_dir)?;

        let mut refs = Refs::of_trusted(&git_dir)?;
        for tip in commits.tips.iter().filter(|tip| tip.name != "HEAD") {
            refs.set(&tip.name, &tip.object);
        }
        let head = commits.head.as_ref().unwrap_or(&top.head);
        if let Some(branch) = &head.branch {
            refs.head = Target::Symbolic(branch.into());
            if head.commit.is_none() {
                refs.named.remove(OsStr::new(branch));
            }
        } else if let Some(commit) = &head.commit {
            refs.head = Target::Object(commit.clone());
        }
        refs.write(&git_dir)?;

        let commit = refs.checked_out().commit;
        if commit != top.head.commit {
            reset_index(&git, &git_dir.join("index"), commit.as_deref()).await?;
        }
        Ok(())
    }
}

impl Captured {
    fn install(&self, folder: &Path, root: &Path, purpose: Purpose) -> Result<()> {
        let entry = root.join(&self.tree).join(".git");
        let git_dir = root.join(&self.git_dir);
        remove_tree(&entry)?;
        fs::create_dir_all(git_dir.join("objects/pack")).at("create", &git_dir)?;
        if entry != git_dir {
            let way = relative(&self.tree, &self.git_dir);
            write(&entry, [b"gitdir: ", way.as_os_str().as_bytes(), b"\n"].concat())?;
        }

        for found in fs::read_dir(folder).at("read", folder)? {
            let name = found.at("read", folder)?.file_name();
            if !NOT_COPIED.iter().any(|prefix| name.as_bytes().starts_with(prefix.as_bytes())) {
                copy_tree(&folder.join(&name), &git_dir.join(&name))?;
            }
        }
        copy_tree(&folder.join(purpose.config_file()), &git_dir.join("config"))?;

        let hooks = git_dir.join("hooks");
        if purpose == Purpose::Sandbox {
            copy_tree(&folder.join("hooks"), &hooks)?;
        } else if self.uses_lfs(folder) {
            // The user's own hooks often run a file of the work tree, or a tool that one configures.
            let hook = hooks.join("pre-push");
            write(&hook, LFS_PRE_PUSH)?;
            fs::set_permissions(&hook, Permissions::from_mode(0o755)).at("write", &hook)?;
        }
        if !hooks.is_symlink() {
            fs::create_dir_all(&hooks).at("create", &hooks)?;
        }
        Ok(())
    }

    fn uses_lfs(&self, folder: &Path) -> bool {
        let mentions =
            |file: &str, text: &str| text_of(&folder.join(file)).is_some_and(|all| all.contains(text));
        let has_objects = self.stores.iter().any(|store| store.lfs_objects.is_some());
        mentions("hooks/pre-push", "git lfs pre-push") || (has_objects && mentions("config", "git-lfs"))
    }
}

/// Makes the folder `path` below `root`. Returns false if something else is in the way.
fn make_folders(root: &Path, path: &Path) -> Result<bool> {
    fs::create_dir_all(root).at("create", root)?;
    let mut folder = root.to_owned();
    for name in path {
        folder.push(name);
        match folder.symlink_metadata() {
            Ok(metadata) if metadata.is_dir() => {}
            Ok(_) => return Ok(false),
            Err(_) => fs::create_dir(&folder).at("create", &folder)?,
        }
    }
    Ok(true)
}

/// Makes the index match `commit`. Entries that stay the same keep what they know of their files.
async fn reset_index(git: &Git<'_, impl GitRunner>, index: &Path, commit: Option<&str>) -> Result<()> {
    let Some(commit) = commit else { return Ok(remove_tree(index)?) };
    let modified = index.metadata().and_then(|metadata| metadata.modified());
    git.text(&["read-tree", "--reset", "--no-recurse-submodules", commit]).await?;
    // Git has not looked at the files, so it must go on doubting those that it doubted before.
    if let Ok(modified) = modified {
        File::open(index).and_then(|file| file.set_modified(modified)).at("write", index)?;
    }
    Ok(())
}
