//! All of a delivery's steps, or none.
//!
//! Two files in the run's `undo` folder say how far a transaction has come.
//!
//! | `intent.json` | `next.json` | The user's folder | To end it |
//! |---|---|---|---|
//! | there | not yet | has temporary files | clean up |
//! | there | there | may be changed in part | roll back, remove `next.json`, clean up |
//! | there | renamed to `applied.json` | is changed | clean up |

use std::fs;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use shotclock_store::{At, Home, RunFolder, json_file, remove_tree, sync_dir};

use super::applied_log::AppliedLog;
use super::contents::Contents;
use super::error::{DeliveryError, Result, shown};
use super::files::{FilePlan, Swap, Tree};
use super::git::{GitEdits, IndexSwap, UserGit, remove_stale_locks, roll_back_refs, update_refs};
use super::marker;
use crate::git::GitRunner;
use crate::repository::Repository;

/// Every step of a transaction. It is part of the stored format.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Intent {
    #[serde(with = "crate::paths::as_bytes")]
    pub root: PathBuf,
    pub is_in_git: bool,
    /// Is in the names of the temporary files, and in the log that the transaction leads to.
    pub token: String,
    pub files: FilePlan,
    pub git: GitEdits,
}

/// The caller holds the folder's lock.
pub(super) struct Transaction<'a, R> {
    pub run: &'a RunFolder,
    pub runner: &'a R,
    pub tree: &'a Tree,
    pub repository: Option<&'a Repository>,
    pub intent: &'a Intent,
}

/// How far a transaction that is being ended may have come.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reach {
    Files,
    Refs,
}

impl<R: GitRunner> Transaction<'_, R> {
    /// Makes every step, and replaces the run's log with `next`. `reason` is for the reflog.
    pub async fn commit(
        &self,
        home: &Home,
        contents: &Contents,
        next: &AppliedLog,
        reason: &str,
    ) -> Result<()> {
        let mut reach = Reach::Files;
        let attempt = self.attempt(home, contents, next, reason, &mut reach).await;
        let ended = self.end(reach).await;
        match (attempt, ended) {
            (Err(_), Err(cause)) if self.next_path().exists() => {
                Err(DeliveryError::Unfinished { root: self.intent.root.clone(), cause: cause.into() })
            }
            // The next command removes any temporary file that is left.
            (attempt, _) => attempt,
        }
    }

    async fn attempt(
        &self,
        home: &Home,
        contents: &Contents,
        next: &AppliedLog,
        reason: &str,
        reach: &mut Reach,
    ) -> Result<()> {
        let git = self.git();
        let index = self.index(git.as_ref());
        contents.sync()?;
        marker::set(home, self.run)?;
        json_file::write(&self.run.private.delivery_intent(), self.intent)?;
        self.files().stage(contents)?;
        if let Some(index) = &index {
            index.stage().await?;
        }
        json_file::write(&self.next_path(), next)?;

        self.files().swap()?;
        if let Some(git) = &git {
            *reach = Reach::Refs;
            update_refs(git, &self.intent.git.refs, reason).await?;
        }
        if let Some(index) = &index {
            index.swap()?;
        }
        let log = AppliedLog::path(self.run);
        Ok(fs::rename(self.next_path(), &log).at("write", &log)?)
    }

    /// Ends the transaction from wherever it has stopped. Returns what the user has to be told of a rollback.
    pub async fn end(&self, reach: Reach) -> Result<Vec<String>> {
        let git = self.git();
        let index = self.index(git.as_ref());
        let mut warnings = Vec::new();
        if self.next_path().exists() {
            let rolled_back = self.roll_back(reach).await;
            if let Some(index) = &index {
                index.unlock()?;
            }
            let (run, root) = (&self.run.id, shown(&self.intent.root));
            warnings.push(format!(
                "an apply or undo of run {run} was interrupted, and is taken back out of {root}"
            ));
            warnings.extend(rolled_back?);
            remove_tree(&self.next_path())?;
        }
        // A power cut must not bring `next.json` back once the old files are gone.
        sync_dir(&self.run.private.undo())?;

        if let Some(index) = &index {
            index.clean_up()?;
        }
        self.files().clean_up()?;
        if AppliedLog::load(&AppliedLog::path(self.run))?.token == self.intent.token {
            self.files().prune();
        }
        remove_tree(&self.run.private.delivery_intent())?;
        Ok(warnings)
    }

    async fn roll_back(&self, reach: Reach) -> Result<Vec<String>> {
        let next = AppliedLog::load(&self.next_path())?;
        let mut contents = Contents::open(&self.run.private.undo(), next.catalog)?;
        let mut warnings = self.files().roll_back(self.runner, &mut contents).await?;

        let git = self.git();
        let refs = &self.intent.git.refs;
        if let Some(git) = &git
            && reach == Reach::Refs
            && !refs.is_empty()
        {
            let next_path = self.next_path();
            let since = next_path.metadata().and_then(|next| next.modified()).at("read", &next_path)?;
            remove_stale_locks(git, refs, since);
            warnings.extend(roll_back_refs(git, refs).await?);
        }
        if let Some(index) = self.index(git.as_ref()) {
            index.roll_back().await?;
        }
        Ok(warnings)
    }

    fn next_path(&self) -> PathBuf {
        self.run.private.undo().join("next.json")
    }

    fn files(&self) -> Swap<'_> {
        Swap { tree: self.tree, plan: &self.intent.files, token: &self.intent.token }
    }

    fn git(&self) -> Option<UserGit<'_, R>> {
        Some(UserGit::new(self.runner, self.repository?))
    }

    /// `None` if the index stays as it is.
    fn index<'g>(&'g self, git: Option<&'g UserGit<'g, R>>) -> Option<IndexSwap<'g, R>> {
        let edits = &self.intent.git.index;
        if edits.is_empty() {
            return None;
        }
        Some(IndexSwap { git: git?, edits, token: &self.intent.token })
    }
}
