//! Delivering a change as a branch, and pushing that.
//!
//! `trees` turns the change into git's trees, and `commits` puts those on a branch's tip. `local` moves the branch in the
//! user's repository, and `remote` on a remote. The `log` has each commit from before it is sent, so that any step can be
//! tried again. Git runs only in the user's repository, or in the run's own clone, and never with a hook.

mod commits;
mod error;
mod local;
mod log;
mod publishable;
mod remote;
mod trees;
mod uncommitted;

use std::path::{Path, PathBuf};

use shotclock_store::RunFolder;
use walkdir::{DirEntry, WalkDir};

pub use self::error::BranchError;
use self::error::Result;
use self::log::Log;
pub use self::log::{Standing, standing, standings};
pub use self::remote::Remote;
pub use self::trees::Trees;
pub use self::uncommitted::Uncommitted;
use super::git::{UserGit, repository_at};
use crate::git::{Git, GitRunner};
use crate::repository::Repository;
use crate::settings::GitSettings;

/// These keep git from running the user's hooks, and from leaving anything behind that was not asked for.
const SETTINGS: [(&str, &str); 7] = [
    ("core.hooksPath", "/dev/null"),
    ("core.fsmonitor", ""),
    ("core.splitIndex", "false"),
    ("core.sparseCheckout", "false"),
    ("index.sparse", "false"),
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
];

/// A branch that a run makes, or has made, in one repository.
pub struct Branch<'a, R> {
    runner: &'a R,
    repository: Repository,
    settings: GitSettings,
    run: &'a RunFolder,
    /// Without `refs/heads/`.
    name: String,
    log: Log,
    /// What was left undone, and why.
    pub warnings: Vec<String>,
}

impl<'a, R: GitRunner> Branch<'a, R> {
    /// `root` is the top of the repository.
    pub async fn open(runner: &'a R, root: &Path, run: &'a RunFolder, name: &str) -> Result<Self> {
        shotclock_core::job::check_branch_name(name).map_err(BranchError::BadName)?;
        let repository = repository_at(root).ok_or_else(|| BranchError::NoRepository(root.into()))?;
        // Git refuses a repository here whose settings the user does not trust.
        Git::as_the_user(runner, root).text(&["rev-parse", "--git-dir"]).await?;
        let settings = GitSettings::read(runner, root).await;
        let log = Log::load(&run.private, name)?;
        Ok(Self { runner, repository, settings, run, name: name.into(), log, warnings: Vec::new() })
    }

    fn git(&self) -> Git<'a, R> {
        self.git_through(self.runner)
    }

    fn git_through<'r, T: GitRunner>(&self, runner: &'r T) -> Git<'r, T> {
        Git::as_the_user(runner, &self.repository.top)
            .with_settings(SETTINGS)
            .with("GIT_NO_REPLACE_OBJECTS", "1")
    }

    fn reference(&self) -> String {
        format!("refs/heads/{}", self.name)
    }

    fn save(&self) -> Result<()> {
        Ok(self.log.save(&self.run.private, &self.name)?)
    }

    /// Gives what root has added to the repository to its owner.
    fn hand_over(&self) {
        let folders =
            ["objects", "refs", "logs", "lfs", "packed-refs"].map(|name| self.repository.common.join(name));
        let paths = folders.into_iter().flat_map(WalkDir::new).flatten().map(DirEntry::into_path);
        UserGit::new(self.runner, &self.repository).hand_over(paths);
    }

    fn scratch(&self) -> PathBuf {
        self.run.private.branch().join("scratch")
    }
}

/// The one of `names` that leaves no room for a branch called `wanted`. Git keeps `a` as a file and `a/b` in a folder.
fn name_in_the_way<'n>(wanted: &str, names: impl IntoIterator<Item = &'n str>) -> Option<&'n str> {
    names.into_iter().find(|name| Path::new(name).starts_with(wanted) || Path::new(wanted).starts_with(name))
}
