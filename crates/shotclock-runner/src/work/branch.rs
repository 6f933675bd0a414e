//! Delivering the change of a private run as a branch, a push and a pull request.
//!
//! All that can be known beforehand is checked before the agent starts. Each step notes what it has done, so that a later
//! runner repeats only what has failed.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::time::Duration;

use shotclock_client::forge::{Forge, ForgeError};
use shotclock_core::conclusion::{Halt, undeliverable, undelivered_branch};
use shotclock_core::job::Job;
use shotclock_core::journal::Event;
use shotclock_core::outcome::{Ending, Reason};
use shotclock_core::views::pull_request::commit_message;
use shotclock_workspace::change::{Change, Head};
use shotclock_workspace::delivery::branch::{Branch, BranchError, Remote, Uncommitted};

use super::delivery::{destination, with_own_branch};
use super::error::{WorkError, on_the_clock};
use super::forge;
use super::private::PrivateWork;
use crate::blocking::off_thread;
use crate::cancel::Cancels;
use crate::environment::{Environment, TimedGit};
use crate::plan::Plan;
use crate::recorder::Recorder;

/// The waits between tries at a remote. A second try also finds a commit that somebody pushed during the first.
const WAITS: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(2)];

#[derive(Debug, thiserror::Error)]
enum StepError {
    #[error("the branch would be only in the run's own clone; set deliver.push, such as to \"origin\"")]
    OnlyInTheClone,
    #[error(transparent)]
    Branch(#[from] BranchError),
    #[error(transparent)]
    Forge(#[from] ForgeError),
}

/// The steps for the job's branch. All of them share one `hooks.timeout`.
struct Steps<'a> {
    environment: &'a Environment,
    recorder: &'a Recorder,
    cancels: &'a Cancels,
    git: TimedGit<'a>,
    name: String,
    /// The top of the repository that has the branch.
    root: PathBuf,
    start: &'a Head,
    /// What a failure of the step that is under way is put down to.
    reason: Cell<Reason>,
}

/// The repository for the job's branch. A clone's is pushed from the clone, or else made in the work tree that it was
/// cloned from.
pub(crate) fn home_of_branch(job: &Job, change: &Change) -> PathBuf {
    destination(job, change).filter(|_| job.deliver.push.is_none()).unwrap_or_else(|| change.root.clone())
}

impl PrivateWork {
    /// Keeps the user's uncommitted work, less the job's own files and what is in other repositories.
    pub(super) async fn keep_uncommitted(&self, plan: &Plan) -> Result<(), WorkError> {
        let origin = self.copy.origin();
        if !origin.is_repository {
            return Ok(());
        }
        let mut inputs = Vec::from_iter(&plan.sources);
        for agent in plan.with_fallbacks().map(|plan| &plan.job.agent) {
            inputs.extend(agent.script.iter().chain(&agent.instructions).chain(&agent.skills));
        }
        let mut left_out = self.copy.nested_repositories();
        left_out.extend(
            inputs.iter().filter_map(|path| path.strip_prefix(&origin.root).ok()).map(Path::to_owned),
        );
        left_out.retain(|path| path.file_name().is_some());

        let mut paths = self.copy.untracked_files();
        paths.extend_from_slice(&self.history.dirty);
        paths.retain(|path| {
            !self.scope.is_guarded(path) && !left_out.iter().any(|other| path.starts_with(other))
        });
        paths.sort();
        paths.dedup();
        let (copy, private) = (self.copy.clone(), self.private.clone());
        Ok(off_thread(move || Uncommitted::keep(&private, &copy.start(), paths, |path| copy.is_lent(path)))
            .await?)
    }

    /// Finds what would keep the change from its branch, and fixes where that is pushed to.
    pub async fn check_branch(
        &self,
        environment: &Environment,
        recorder: &Recorder,
        cancels: &Cancels,
    ) -> Result<(), Ending> {
        let Some(steps) = self.steps(environment, recorder, cancels) else { return Ok(()) };
        if !self.copy.origin().is_repository {
            let error = BranchError::NoRepository(environment.workspace.clone());
            return Err(undeliverable(Reason::Conflict, &error.to_string()));
        }
        steps.on_the_clock(steps.check(), undeliverable).await
    }

    /// Does as much as the job asks for, if `halt` is a success. The error takes that back.
    pub async fn deliver_branch(
        &self,
        halt: &Halt,
        environment: &Environment,
        recorder: &Recorder,
        cancels: &Cancels,
    ) -> Result<(), Ending> {
        let change = self.kept.borrow().as_ref().map(|kept| kept.fixed.change.clone());
        let (Some(success), Some(change), Some(steps)) =
            (halt.success(), change, self.steps(environment, recorder, cancels))
        else {
            return Ok(());
        };
        let delivered = steps.on_the_clock(steps.deliver(&change, success), undelivered_branch).await;
        steps.record();
        delivered
    }

    /// `None` for a job with no branch.
    fn steps<'a>(
        &'a self,
        environment: &'a Environment,
        recorder: &'a Recorder,
        cancels: &'a Cancels,
    ) -> Option<Steps<'a>> {
        let job = &environment.plan.job;
        Some(Steps {
            name: job.deliver.branch_for(&environment.folder.id)?,
            environment,
            recorder,
            cancels,
            git: TimedGit::on_host(environment, cancels),
            root: home_of_branch(job, &self.no_change()),
            start: &self.history.head,
            reason: Cell::new(if job.deliver.push.is_some() { Reason::Push } else { Reason::Conflict }),
        })
    }
}

impl<'a> Steps<'a> {
    async fn on_the_clock(
        &self,
        steps: impl Future<Output = Result<(), StepError>>,
        ending: fn(Reason, &str) -> Ending,
    ) -> Result<(), Ending> {
        let why = match on_the_clock(self.environment, self.cancels, 0, async { Ok(steps.await) }).await {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(error)) => error.to_string(),
            Err(error) => error.to_string(),
        };
        Err(self.cancels.ending().unwrap_or_else(|| ending(self.reason.get(), &why)))
    }

    async fn open(&self) -> Result<Branch<'_, TimedGit<'a>>, BranchError> {
        Branch::open(&self.git, &self.root, &self.environment.folder, &self.name).await
    }

    async fn check(&self) -> Result<(), StepError> {
        let job = &self.environment.plan.job;
        let mut branch = self.open().await?;
        branch.check(self.start.commit.as_deref()).await?;
        let Some(push) = &job.deliver.push else {
            if job.checkout.is_some() && self.root == self.environment.workspace {
                return Err(StepError::OnlyInTheClone);
            }
            return Ok(());
        };
        let (remote, forge) = self.find_remote(&mut branch, push).await?;
        if branch.is_checked(&remote, self.start) {
            return Ok(());
        }
        if let Some(forge) = forge.filter(|_| job.deliver.pull_request.is_some()) {
            self.reason.set(Reason::PullRequest);
            match forge::check(&forge).await {
                Ok(_) => {}
                Err(error) if error.is_final() => return Err(error.into()),
                Err(error) => self.recorder.warn(format!("the forge's token could not be checked: {error}")),
            }
            self.reason.set(Reason::Push);
        }
        Ok(self.check_remote(&mut branch, &remote).await?)
    }

    async fn find_remote(
        &self,
        branch: &mut Branch<'_, TimedGit<'a>>,
        push: &str,
    ) -> Result<(Remote, Option<Forge>), StepError> {
        let mut remote = branch.remote(push).await?;
        let located = forge::locate(&self.environment.plan.job.deliver, &remote.url());
        // Once there is work, a missing token is a failure of the push, which has not been made.
        let forge = located.inspect_err(|_| {
            if !self.recorder.ledger().has_started_an_agent {
                self.reason.set(Reason::PullRequest);
            }
        })?;
        remote.token = forge.as_ref().map(|forge| forge.token().into());
        Ok((remote, forge))
    }

    async fn check_remote(
        &self,
        branch: &mut Branch<'_, TimedGit<'a>>,
        remote: &Remote,
    ) -> Result<(), BranchError> {
        let wanted = self.environment.plan.job.deliver.pull_request.as_ref();
        let base = wanted.and_then(|wanted| wanted.base.as_deref());
        with_retries(async || branch.check_remote(remote, self.start, base).await).await
    }

    async fn deliver(&self, change: &Change, success: &Ending) -> Result<(), StepError> {
        let mut branch = self.open().await?;
        if change.files.is_empty() && !branch.is_made() {
            return Ok(());
        }
        // After a kill or a cancel from here on, only the delivery is left to do.
        self.recorder.note(Event::DeliveryStarted { branch: self.name.clone() });
        self.recorder.commit();
        let delivered = self.deliver_to(&mut branch, change, success).await;
        self.recorder.warn_of(branch.warnings);
        delivered
    }

    async fn deliver_to(
        &self,
        branch: &mut Branch<'_, TimedGit<'a>>,
        change: &Change,
        success: &Ending,
    ) -> Result<(), StepError> {
        let plan = &self.environment.plan;
        let message = plan.redactor().text(&commit_message(&self.recorder.preview(success))).into_owned();
        let Some(push) = &plan.job.deliver.push else {
            let trees = branch.trees_of(change).await?;
            return Ok(branch.commit_to(&trees, &message).await?);
        };

        // Source code may hold what only looks like a secret.
        branch.check_publishable(change, &plan.redactor().without_shapes()).await?;
        let trees = branch.trees_of(change).await?;
        if !branch.is_made() {
            // The work is on a branch even if the remote is down. If the name is taken, the push warns of that.
            _ = branch.commit_to(&trees, &message).await;
        }
        self.record();
        let (remote, forge) = self.find_remote(branch, push).await?;
        if !branch.is_checked(&remote, self.start) {
            self.check_remote(branch, &remote).await?;
        }
        if plan.job.deliver.pull_request.is_some() && branch.awaits_proposal() {
            with_retries(async || branch.restore(&remote).await).await?;
        }
        with_retries(async || branch.push(&remote, &trees, &message).await).await?;
        self.record();

        let Some(forge) =
            forge.filter(|_| plan.job.deliver.pull_request.is_some() && branch.awaits_proposal())
        else {
            return Ok(());
        };
        self.reason.set(Reason::PullRequest);
        self.recorder.warn_of(std::mem::take(&mut branch.warnings));
        let record = self.recorder.preview(success);
        let proposed = forge::propose(&forge, plan, &record, &self.name, branch.start_branch()).await?;
        self.recorder.warn_of(proposed.warnings);
        Ok(branch.note_proposal(&proposed.url)?)
    }

    /// Has the journal say where the branch stands, if that is news.
    fn record(&self) {
        let recorded = self.recorder.so_far().delivery.clone();
        match with_own_branch(recorded.clone().unwrap_or_default(), &self.environment.folder.private) {
            Ok(delivery) if recorded.as_ref() == Some(&delivery) => {}
            Ok(delivery) => self.recorder.note(Event::Delivery(delivery)),
            Err(error) => self.recorder.warn(format!("the record may not say where the branch is: {error}")),
        }
    }
}

async fn with_retries(mut attempt: impl AsyncFnMut() -> Result<(), BranchError>) -> Result<(), BranchError> {
    for wait in WAITS {
        match attempt().await {
            Err(error) if error.may_pass() => tokio::time::sleep(wait).await,
            result => return result,
        }
    }
    attempt().await
}
