//! The branch in the user's repository.

use super::error::{BranchError, Result};
use super::log::{Commit, Progress};
use super::trees::Trees;
use super::{Branch, name_in_the_way};
use crate::git::GitRunner;

impl<R: GitRunner> Branch<'_, R> {
    /// Refuses what would keep a branch from being made on the commit `start`.
    pub async fn check(&self, start: Option<&str>) -> Result<()> {
        self.check_start(start).await?;
        if self.is_made() {
            return Ok(());
        }
        self.check_name().await?;
        self.check_not_checked_out().await
    }

    /// Whether the run has made the branch before, here or on the remote.
    pub fn is_made(&self) -> bool {
        self.log.local.arrived.is_some() || self.log.local.sent.is_some() || self.log.pushed().is_some()
    }

    /// Makes the branch, or adds what is new to it. An empty change makes none.
    pub async fn commit_to(&mut self, trees: &Trees, message: &str) -> Result<()> {
        let tip = self.tip().await?;
        let mut progress = self.log.local.clone();
        let next = self.next_commit(&mut progress, &self.place(), tip.as_deref(), trees, message).await?;
        self.log.local = progress;
        // The user may have deleted the branch.
        match next.or_else(|| self.log.local.arrived.clone().filter(|_| tip.is_none())) {
            Some(commit) => self.move_to(commit, tip.as_deref()).await,
            None => self.save(),
        }
    }

    /// Has the branch follow the one that was pushed, unless that would lose anything of the user's.
    pub(super) async fn follow(&mut self, pushed: &Commit) -> Result<()> {
        let tip = self.tip().await?;
        let may_move = match (&tip, &self.log.local.arrived) {
            (None, _) => true,
            (Some(tip), _) if *tip == pushed.id => {
                self.log.local.arrive(pushed.clone());
                return self.save();
            }
            (Some(_), None) => false,
            // The run's own last commit may be one that never got to the remote.
            (Some(tip), Some(last)) if *tip == last.id => {
                self.contains(&pushed.id, last.parent.as_ref().unwrap_or(tip)).await?
            }
            (Some(tip), Some(_)) => self.contains(&pushed.id, tip).await?,
        };
        if !may_move {
            return Err(BranchError::Moved(self.name.clone()));
        }
        self.move_to(pushed.clone(), tip.as_deref()).await
    }

    /// Deletes the branch, if it holds nothing but what the run has put there. One on a remote stays.
    pub async fn take_back(&mut self) -> Result<()> {
        if let Some(tip) = self.tip().await? {
            let is_pushed = self.log.pushed().is_some_and(|pushed| pushed.id == tip);
            if !is_pushed && !self.has_only_own_commits(&tip).await? {
                return Err(BranchError::Moved(self.name.clone()));
            }
            self.check_not_checked_out().await?;
            self.git().text(&["update-ref", "--no-deref", "-d", &self.reference(), &tip]).await?;
            self.hand_over();
        }
        self.log.local = Progress::default();
        self.save()
    }

    async fn has_only_own_commits(&self, tip: &str) -> Result<bool> {
        let Some(last) = self.log.local.arrived.as_ref().filter(|last| last.id == tip) else {
            return Ok(false);
        };
        // A later commit of the run's may stand on the user's, and then has more than the run's own tree.
        Ok(self.git().text(&["rev-parse", &format!("{tip}^{{tree}}")]).await? == last.result)
    }

    async fn move_to(&mut self, commit: Commit, tip: Option<&str>) -> Result<()> {
        if tip.is_none() {
            self.check_name().await?;
        }
        self.check_not_checked_out().await?;
        self.log.local.sent = Some(commit.clone());
        self.save()?;
        let reason = format!("shotclock: run {}", self.run.id);
        let reference = self.reference();
        let args =
            ["update-ref", "--no-deref", "-m", &reason, &reference, &commit.id, tip.unwrap_or_default()];
        self.git().with_settings(self.settings.missing_identity()).text(&args).await?;
        self.hand_over();
        self.log.local.arrive(commit);
        self.save()
    }

    async fn tip(&self) -> Result<Option<String>> {
        let listed = self
            .git()
            .text(&["for-each-ref", "--format=%(refname) %(objectname)", &self.reference()])
            .await?;
        let prefix = format!("{} ", self.reference());
        Ok(listed.lines().find_map(|line| line.strip_prefix(&prefix)).map(String::from))
    }

    async fn check_name(&self) -> Result<()> {
        let names = self.git().text(&["for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads"]).await?;
        match name_in_the_way(&self.name, names.lines()) {
            Some(name) => Err(BranchError::Taken { place: self.place(), name: name.into() }),
            None => Ok(()),
        }
    }

    /// Moving a branch under a work tree would make that show the change as taken back.
    async fn check_not_checked_out(&self) -> Result<()> {
        let listed = self.git().text(&["worktree", "list", "--porcelain"]).await?;
        if listed.lines().any(|line| line.strip_prefix("branch ") == Some(&self.reference())) {
            return Err(BranchError::CheckedOut(self.name.clone()));
        }
        Ok(())
    }

    fn place(&self) -> String {
        self.repository.top.display().to_string()
    }
}
