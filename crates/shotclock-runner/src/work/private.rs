//! The work of a private run: its copy, and the changes that are fixed from it.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use shotclock_core::job::Mode;
use shotclock_store::PrivateDir;
use shotclock_workspace::change::Change;
use shotclock_workspace::copy::{CleanCopy, CleanOptions, Fixed, MaskWatcher, PrivateCopy};
use shotclock_workspace::history::{Collect, History, Purpose};

use super::error::Result;
use super::names::names_of;
use super::scope::{Scope, edits_of_setup};
use crate::blocking::{off_thread, stoppable};
use crate::cancel::Cancels;
use crate::environment::{CopyAccess, Environment, Sandbox, TimedGit};

const MAX_PACK_BYTES: u64 = 4 << 30;

pub(crate) struct PrivateWork {
    pub(super) copy: Arc<PrivateCopy>,
    pub(super) history: Arc<History>,
    pub(super) private: PrivateDir,
    pub scope: Scope,
    /// Whether the agent and each check see their copy at the workspace's own path.
    pub is_at_own_path: bool,
    /// A clone has no uncommitted work of the user's to discard.
    is_checkout: bool,
    /// The change that has passed the latest judgement, if that passed.
    pub(super) passed: RefCell<Option<Candidate>>,
    /// The change that is stored with the run, once the agent is gone.
    pub(super) kept: RefCell<Option<Candidate>>,
    /// The user's sources that had moved at the last look.
    pub(super) moved: RefCell<Option<(Instant, Vec<PathBuf>)>>,
    _watcher: Option<MaskWatcher>,
}

/// A change that is fixed, with the agent's commits.
#[derive(Clone)]
pub(crate) struct Candidate {
    pub fixed: Fixed,
    /// What to tell the user if this is the change that the run ends with.
    pub warnings: Vec<String>,
}

/// What has changed in the user's folder that could mislead a check.
pub(crate) struct ChangedLent {
    pub path: PathBuf,
    /// Whether the host may have built it from other sources than the start's.
    pub sources_were_touched: bool,
}

pub(super) fn template_of(private: &PrivateDir) -> PathBuf {
    private.copy().join("git")
}

pub(super) fn history_file(private: &PrivateDir) -> PathBuf {
    private.copy().join("history.json")
}

impl PrivateWork {
    pub(super) fn new(environment: &Environment, copy: Arc<PrivateCopy>, history: History) -> Result<Self> {
        let Environment { plan, folder, .. } = environment;
        let watcher = copy.lends().then(|| copy.watch()).transpose().unwrap_or_else(|error| {
            tracing::warn!("files that the user makes beside a lent folder may show in the copy: {error}");
            None
        });
        Ok(Self {
            scope: Scope::new(&plan.job, plan.job_file.as_deref(), copy.clone(), &folder.private)?,
            copy,
            is_at_own_path: plan.job.sandbox.mode == Mode::Full,
            history: Arc::new(history),
            private: folder.private.clone(),
            is_checkout: plan.job.checkout.is_some(),
            passed: RefCell::default(),
            kept: RefCell::default(),
            moved: RefCell::default(),
            _watcher: watcher,
        })
    }

    /// What a sandbox needs to show the copy.
    pub fn access(&self) -> CopyAccess {
        CopyAccess {
            copy: self.copy.clone(),
            borrowed: self.history.borrowed(&self.private.borrowed()),
            agent_tree: None,
        }
    }

    /// Fixes the agent's files and commits as they are now.
    pub async fn fix(&self, sandbox: &Sandbox<'_>, cancels: &Cancels) -> Result<Candidate> {
        let environment = sandbox.environment();
        let work = self.copy.work();
        let template = template_of(&self.private);
        let confined = TimedGit::in_sandbox(sandbox, sandbox.confinement_for_copy(), cancels);
        let host = TimedGit::after_the_agent(environment, cancels);

        let copy = self.copy.clone();
        let include = self.scope.include.clone();
        let mut fixed = stoppable(move |stop| copy.fix(&include, stop)).await?;
        if !fixed.dropped.is_empty() {
            let tracked = self.history.tracked_by_agent(&confined, &work).await;
            let copy = self.copy.clone();
            fixed = stoppable(move |stop| copy.add_forced(&mut fixed, tracked, stop).map(|()| fixed)).await?;
        }

        let change = &mut fixed.change;
        change.part = self.scope.part.get();
        change.head = self.copy.origin().is_repository.then(|| self.history.head.clone());
        self.history.drop_sparse_edits(&confined, &host, &template, &work, change).await?;
        let is_as_committed = |path: &Path| {
            let is_dirty = self.history.dirty.binary_search_by(|dirty| dirty.as_path().cmp(path)).is_ok();
            change.file(path).is_none() && !is_dirty && !self.copy.was_untracked(path)
        };
        let collect = Collect {
            is_as_committed: &is_as_committed,
            template: &template,
            work: &work,
            pack: &change.pack(),
            max_bytes: MAX_PACK_BYTES,
            is_forbidden: &|path| self.scope.forbids_commits_to(path),
            redactor: &environment.plan.redactor().without_shapes(),
        };
        let mut collected = self.history.collect(&confined, &host, collect).await?;
        change.commits = collected.commits;
        if self.is_checkout {
            for file in &mut change.files {
                file.discards_work = false;
            }
        } else {
            let mut overwritten = self.history.mark_discarded_work(&host, &template, change).await?;
            overwritten.retain(|path| !self.scope.starts_from_own_work(change, path));
            for index in 0..change.files.len() {
                let file = &change.files[index];
                change.files[index].discards_work =
                    file.discards_work && !self.scope.takes_back_own_work(change, file);
            }
            if !overwritten.is_empty() {
                collected.warnings.push(format!(
                    "beside its own edits, the change takes back uncommitted ones of yours in {}",
                    names_of(&overwritten)
                ));
            }
        }
        Ok(Candidate { fixed, warnings: collected.warnings })
    }

    /// The start plus `change`, with git folders that hold the agent's commits and none of its settings.
    pub async fn clean_copy(
        &self,
        change: &Change,
        options: CleanOptions,
        git: &TimedGit<'_>,
    ) -> Result<CleanCopy> {
        let copy = self.copy.clone();
        let owned = change.clone();
        let clean = stoppable(move |stop| copy.clean_copy(&owned, &options, stop)).await?;
        self.install_git(clean.tree.clone(), Purpose::Sandbox).await?;
        self.history.add_commits(git, &clean.tree, change).await?;
        Ok(clean)
    }

    pub(super) async fn install_git(&self, tree: PathBuf, purpose: Purpose) -> Result<()> {
        let history = self.history.clone();
        let template = template_of(&self.private);
        Ok(off_thread(move || history.install(&template, &tree, purpose)).await?)
    }

    /// Makes the ignored files that `setup` has written part of the start, and notes its other edits as its own.
    pub async fn keep_installed(&self) -> Result<()> {
        let (copy, include) = (self.copy.clone(), self.scope.include.clone());
        let (is_reused, edits) = (self.is_at_own_path, edits_of_setup(&self.private));
        let change = stoppable(move |stop| -> Result<Change> {
            copy.keep_installed(&include, is_reused, stop)?;
            let mut fixed = copy.fix(&include, stop)?;
            fixed.change.move_to(edits)?;
            Ok(fixed.change)
        })
        .await?;
        self.scope.edits_of_setup.replace(Some(change));
        Ok(())
    }

    /// The tree with the sources as they were at the start.
    pub fn start_tree(&self) -> PathBuf {
        self.copy.start()
    }

    pub fn lends(&self) -> bool {
        self.copy.lends()
    }

    /// Looks at the user's folder: for sources that have moved, and for something lent that has changed since
    /// `time`, or else since the start.
    pub async fn look_at_origin(&self, time: Option<SystemTime>) -> Result<Option<ChangedLent>> {
        let copy = self.copy.clone();
        let (drift, lent) = stoppable(move |stop| {
            let drift = copy.drift(stop)?;
            copy.changed_lent(&drift, time, stop).map(|lent| (drift, lent))
        })
        .await?;
        self.moved.replace(Some((Instant::now(), drift.moved)));
        Ok(lent.map(|path| ChangedLent { path, sources_were_touched: drift.was_touched }))
    }

    /// Notes the outcome of a judgement: the change that has passed, or none.
    pub fn set_passed(&self, candidate: Option<Candidate>) {
        self.passed.replace(candidate);
    }

    /// The files of the change that has passed, without the agent's commits.
    pub fn passed_files(&self) -> Option<Change> {
        let passed = self.passed.borrow();
        Some(Change { commits: Default::default(), ..passed.as_ref()?.fixed.change.clone() })
    }

    /// The change before the agent has done anything: what `setup` has done to files that count.
    pub fn change_of_setup(&self) -> Change {
        self.scope.edits_of_setup.borrow().clone().unwrap_or_else(|| self.no_change())
    }

    /// Whether the agent's copy has a program at `path` of the user's folder.
    pub fn has_program(&self, path: &std::path::Path) -> bool {
        let inside = path.strip_prefix(&self.copy.origin().root);
        inside.is_ok_and(|inside| shotclock_sandbox::platform::is_executable(&self.copy.work().join(inside)))
    }

    /// A change with nothing in it.
    pub(super) fn no_change(&self) -> Change {
        Change { root: self.copy.origin().root.clone(), ..Change::default() }
    }
}
