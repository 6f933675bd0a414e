//! The user's folder, locked and found fit for an apply or an undo.

use std::path::Path;

use shotclock_store::{create_private_dir, stays_inside, sync_dir};

use super::Delivery;
use super::applied_log::{AppliedLog, drop_unused};
use super::contents::Contents;
use super::error::{Conflict, DeliveryError, Result};
use super::files::{FilePlan, Tree};
use super::git::{GitEdits, UserGit, repository_at};
use super::lock::lock_folder;
use super::recovery::end_all_abandoned;
use super::transaction::{Intent, Transaction};
use crate::change::Head;
use crate::folder_lock::FolderLock;
use crate::git::GitRunner;
use crate::paths::is_git;
use crate::repository::Repository;

pub(super) struct Target<'a, R> {
    pub delivery: &'a Delivery<'a>,
    pub runner: &'a R,
    pub tree: Tree,
    /// From ending the transactions that others had left here.
    pub warnings: Vec<String>,
    repository: Option<Repository>,
    _lock: FolderLock,
}

impl<'a, R: GitRunner> Target<'a, R> {
    pub async fn lock(delivery: &'a Delivery<'a>, runner: &'a R) -> Result<Self> {
        let Delivery { change, root, home, .. } = *delivery;
        if !root.exists() {
            return Err(Conflict::NoFolder.at(root));
        }
        let tree = Tree::open(root)?;
        let mut repository = None;
        if change.head.is_some() {
            repository = Some(repository_at(root).ok_or_else(|| Conflict::NoRepository.at(root))?);
        }
        let lock = lock_folder(root, repository.as_ref(), home)?;
        let warnings = end_all_abandoned(home, root, repository.as_ref(), runner).await?;
        Ok(Self { delivery, runner, tree, warnings, repository, _lock: lock })
    }

    /// Git in the folder, and what it had checked out at the start. `None` outside git.
    pub fn git(&self) -> Option<(UserGit<'_, R>, &Head)> {
        Some((UserGit::new(self.runner, self.repository.as_ref()?), self.delivery.change.head.as_ref()?))
    }

    /// What the run has applied here, and the contents that go with it.
    pub fn open_log(&self) -> Result<(AppliedLog, Contents)> {
        let run = self.delivery.run;
        let log = AppliedLog::load(&AppliedLog::path(run))?;
        if log.is_applied() && log.root != self.delivery.root {
            return Err(DeliveryError::AppliedElsewhere { root: log.root });
        }
        create_private_dir(&run.private.undo())?;
        sync_dir(run.private.path())?;
        let contents = Contents::open(&run.private.undo(), log.catalog.clone())?;
        Ok((log, contents))
    }

    pub async fn check_head(&self) -> Result<()> {
        match self.git() {
            Some((git, start)) => git.check_head(start).await,
            None => Ok(()),
        }
    }

    /// Whether `path` is below the root and outside every git folder.
    pub fn may_write(&self, path: &Path) -> bool {
        if !stays_inside(path) || path.iter().any(is_git) {
            return false;
        }
        // A repository's git folder may have any name.
        let whole = self.delivery.root.join(path);
        self.repository.as_ref().is_none_or(|repository| !whole.starts_with(&repository.common))
    }

    /// Makes all of the steps or none. `verb` is for the reflog.
    pub async fn commit(
        &self,
        files: FilePlan,
        git: GitEdits,
        contents: &Contents,
        mut next: AppliedLog,
        verb: &str,
    ) -> Result<()> {
        let Delivery { root, home, run, .. } = *self.delivery;
        let token = uuid::Uuid::new_v4().simple().to_string()[..8].to_owned();
        next.root = root.into();
        next.token.clone_from(&token);
        next.catalog.clone_from(contents.catalog());
        let repository = self.repository.as_ref();
        let intent = Intent { root: root.into(), is_in_git: repository.is_some(), token, files, git };
        let transaction =
            Transaction { run, runner: self.runner, tree: &self.tree, repository, intent: &intent };
        transaction.commit(home, contents, &next, &format!("shotclock: {verb} {}", run.id)).await
    }
}

impl<R> Drop for Target<'_, R> {
    fn drop(&mut self) {
        // What stays only takes room until the run is removed.
        _ = drop_unused(self.delivery.run);
    }
}
