//! The commit that brings a branch up to date with a change.

use shotclock_core::text::list_some;
use shotclock_core::views::pull_request::TRAILER;

use super::Branch;
use super::error::{BranchError, Result};
use super::log::{Commit, Progress};
use super::trees::Trees;
use crate::git::{GitRunner, path_of, records};

impl<R: GitRunner> Branch<'_, R> {
    /// The commit to put on a branch that is at `tip`, or `None` if there is nothing to add. `place` names its
    /// repository. The first commit has the whole change, and each later one what is new.
    pub(super) async fn next_commit(
        &mut self,
        progress: &mut Progress,
        place: &str,
        tip: Option<&str>,
        trees: &Trees,
        message: &str,
    ) -> Result<Option<Commit>> {
        if let (Some(sent), Some(tip)) = (progress.sent.clone(), tip)
            && self.contains(tip, &sent.id).await?
        {
            progress.arrive(sent);
        }
        if let Some(tip) = tip
            && (progress.arrived.is_none() || !self.has_a_commit_of_the_run(tip).await?)
        {
            return Err(BranchError::Taken { place: place.into(), name: self.name.clone() });
        }
        let before = trees.before(progress.arrived.as_ref());
        if *before == trees.result {
            return Ok(None);
        }

        let (parent, tree) = match &progress.arrived {
            None => (self.first_parent(trees).await?, trees.result.clone()),
            Some(last) => {
                let parent = tip.unwrap_or(&last.id);
                (Some(parent.to_owned()), self.merge(before, &trees.result, parent).await?)
            }
        };
        self.warn_of_unchecked_files(&trees.result, &tree).await?;
        let mut made_before = progress.sent.iter().chain(&self.log.local.arrived);
        if let Some(commit) = made_before.find(|commit| commit.parent == parent && trees.are_in(commit)) {
            return Ok(Some(commit.clone()));
        }
        let id = self.commit(&tree, parent.as_deref(), message).await?;
        self.hand_over();
        let Trees { start, start_part, result, .. } = trees.clone();
        Ok(Some(Commit { id, parent, start, start_part, result }))
    }

    /// A later part is merged into the branch, which may hold other files than the part started from.
    async fn warn_of_unchecked_files(&mut self, checked: &str, merged: &str) -> Result<()> {
        if checked == merged {
            return Ok(());
        }
        let args = ["diff-tree", "-r", "--name-only", "-z", checked, merged];
        let names = self.git().output(&args, Vec::new()).await?;
        let names = list_some(records(&names).map(|name| path_of(name).display().to_string()));
        self.warnings.push(format!("the checks ran on other files than the branch has: {names}"));
        Ok(())
    }

    pub(super) async fn contains(&self, tip: &str, commit: &str) -> Result<bool> {
        let git = self.git();
        Ok(git.ask(&["cat-file", "-e", commit]).await?.is_some()
            && git.ask(&["merge-base", "--is-ancestor", commit, tip]).await?.is_some())
    }

    /// The trailer tells, since somebody may have rebased the branch.
    async fn has_a_commit_of_the_run(&self, tip: &str) -> Result<bool> {
        let pattern = format!("--grep=^{TRAILER}: {}$", self.run.id);
        Ok(!self.git().text(&["rev-list", "-1", "--basic-regexp", &pattern, tip]).await?.is_empty())
    }

    /// The starting commit, or one on it with the user's uncommitted work.
    async fn first_parent(&self, trees: &Trees) -> Result<Option<String>> {
        if !trees.has_uncommitted_work {
            return Ok(trees.commit.clone());
        }
        let message = format!("Uncommitted work from before run {}\n", self.run.id);
        self.commit(&trees.start, trees.commit.as_deref(), &message).await.map(Some)
    }

    /// The tree of `tip`, with the difference from the tree `before` to the tree `after`.
    async fn merge(&self, before: &str, after: &str, tip: &str) -> Result<String> {
        let git = self.git();
        let current = git.text(&["rev-parse", &format!("{tip}^{{tree}}")]).await?;
        if current == before {
            return Ok(after.into());
        }
        // `merge-tree` finds its base among the commits' parents.
        let base = self.commit(before, None, "base").await?;
        let theirs = self.commit(&current, Some(&base), "theirs").await?;
        let ours = self.commit(after, Some(&base), "ours").await?;
        let args = ["merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", &theirs, &ours];
        let mut output = Vec::new();
        let merged = git.stream(&args, Vec::new(), |bytes| output.extend_from_slice(bytes)).await;
        let mut fields = records(&output);
        match (merged, fields.next()) {
            (Err(error), None) => Err(error.into()),
            (Ok(()), Some(tree)) => Ok(String::from_utf8_lossy(tree).into_owned()),
            _ => Err(BranchError::Diverged {
                name: self.name.clone(),
                paths: fields.map(|path| path_of(path).into()).collect(),
            }),
        }
    }

    async fn commit(&self, tree: &str, parent: Option<&str>, message: &str) -> Result<String> {
        let mut args = vec!["commit-tree", tree];
        if let Some(parent) = parent {
            args.extend(["-p", parent]);
        }
        let git = self.git().with_settings(self.settings.missing_identity());
        let git = git.with_settings([("i18n.commitEncoding", "UTF-8")]);
        let id = git.output(&args, message.into()).await?;
        Ok(String::from_utf8_lossy(&id).trim_end().to_owned())
    }
}

impl Trees {
    /// The tree from which the new part of the change starts, on a branch that has `last`. A run that has been
    /// given a new start has only the new part in its change.
    pub(super) fn before<'t>(&'t self, last: Option<&'t Commit>) -> &'t String {
        match last {
            Some(last) if self.share_the_start_of(last) => &last.result,
            _ => &self.start,
        }
    }

    fn are_in(&self, commit: &Commit) -> bool {
        self.share_the_start_of(commit) && commit.result == self.result
    }

    fn share_the_start_of(&self, commit: &Commit) -> bool {
        commit.start == self.start && commit.start_part == self.start_part
    }
}
