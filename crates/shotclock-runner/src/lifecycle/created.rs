//! The first stage: getting the workspace and the sandbox ready.

use std::pin::pin;
use std::sync::Arc;

use shotclock_core::conclusion::Halt;
use shotclock_core::fallback::{AttemptStart, is_the_same_program};
use shotclock_core::follow_up::{Pass, StartingPoint, starting_point};
use shotclock_core::hooks::Hook;
use shotclock_core::job::{Checkout, Mode};
use shotclock_core::journal::Event;
use shotclock_core::outcome::{Ending, Reason};
use shotclock_store::remove_tree;
use shotclock_workspace::{GitGuard, GitSettings, GuardedPaths, Repository, WithToken, check_out};

use super::halted::Halted;
use super::hooks::HookCall;
use super::prepared::Prepared;
use crate::blocking::off_thread;
use crate::cancel::Cancels;
use crate::environment::{
    Announcement, Environment, NewSandbox, Sandbox, ScriptView, TimedGit, free_folders, renew_agent_home,
    try_mode,
};
use crate::judge::{Guards, check_baseline, missing_program, set_up};
use crate::recorder::{Recorder, storage_fault};
use crate::supervise::{Commands, within_limits};
use crate::work::{DirectWork, PrivateWork, Work, token_for_checkout, with_progress};

/// A run that hears signals and commands, and has started nothing.
pub(super) struct Created<'a> {
    pub environment: &'a Environment,
    pub recorder: &'a Recorder,
    pub cancels: &'a Cancels,
    /// What the person who resumes the run tells the agent.
    pub message: Option<String>,
}

impl<'a> Created<'a> {
    /// Gets everything ready for the agent. The error is a run that has ended before that.
    ///
    /// A hook or a checkout may take minutes, so commands are stored and answered meanwhile.
    pub async fn prepare(self, mut commands: Commands) -> Result<Prepared<'a>, Halted<'a>> {
        let Self { environment, recorder, cancels, .. } = self;
        let mut guards = Guards::default();
        let mut work = None;
        let ready = {
            let mut steps =
                pin!(within_limits(self.take_steps(&mut guards, &mut work), environment, recorder, cancels));
            loop {
                tokio::select! {
                    ready = &mut steps => break ready,
                    caller = commands.next() => {
                        let answer = recorder.accept(&environment.plan.job, caller.command.clone());
                        caller.answer(&answer);
                    }
                }
            }
        };
        let ending = match ready {
            Ok((NewSandbox { sandbox, notices, .. }, work)) => {
                return Ok(Prepared { sandbox, notices, work, guards, commands, recorder, cancels });
            }
            Err(ending) => ending,
        };
        Err(Halted {
            environment,
            recorder,
            cancels,
            halt: Halt::Ended(ending),
            announced: Announcement::resuming(recorder.so_far().iterations),
            guards,
            work,
            git_tampering: None,
        })
    }

    /// Fills in `guards` and `left_over` as it goes, since the last stages need them even if a later step fails.
    async fn take_steps(
        &self,
        guards: &mut Guards,
        left_over: &mut Option<Work>,
    ) -> Result<(NewSandbox<'a>, Work), Ending> {
        let Self { environment, recorder, .. } = *self;
        recorder.warn_of(environment.plan.warnings.clone());
        self.begin_attempt().await?;
        self.check_budget_of_batch().await?;
        let agent_files = &environment.agent_files;
        agent_files
            .set_up(&environment.own_program, environment.plan.report.as_deref())
            .map_err(|error| storage_fault(&error))?;
        if !self.has_a_workspace() {
            // An earlier runner may have got part of the way through `setup`.
            free_folders(&environment.folder.private, false).map_err(|error| storage_fault(&error))?;
        }
        if !self.has_had_an_agent() {
            self.prepare_workspace().await?;
        }
        guards.paths = Arc::new(self.read_guarded_paths().await.map_err(|error| storage_fault(&error))?);
        if let Some(changes) = guards.tampering().await {
            return Err(Ending::tampered(&changes));
        }

        let repository = self.find_repository();
        let settings = self.read_git_settings(repository.as_ref()).await;
        // The guard opens folders that an earlier agent has closed, and the start must see into them.
        guards.git = self.arm_git_guard(repository.clone(), settings.clone()).await;
        if let Some(guard) = guards.git.as_ref().filter(|_| environment.plan.job.hooks.on_end.is_some()) {
            guard.leave_digest(&environment.folder.private).map_err(|error| storage_fault(&error))?;
        }
        let work = self.start_work(repository.as_ref(), &settings).await?;
        work.count_growth(environment, recorder, self.cancels).await;
        let laid_out = match self.success_to_deliver(&work) {
            Some(ending) => Err(ending),
            None => self.lay_out(&work, repository.as_ref(), &settings).await,
        };
        match laid_out {
            Ok(new) => Ok((new, work)),
            Err(ending) => {
                *left_over = Some(work);
                Err(ending)
            }
        }
    }

    /// Work that has passed can be delivered at no cost.
    async fn check_budget_of_batch(&self) -> Result<(), Ending> {
        let awaits_delivery = self.recorder.ledger().awaits_delivery().is_some();
        let Some(budget) = self.environment.budget.as_ref().filter(|_| !awaits_delivery) else {
            return Ok(());
        };
        let ending = tokio::select! {
            ending = budget.check() => ending,
            () = self.cancels.beyond(0) => self.cancels.ending(),
        };
        ending.map_or(Ok(()), Err)
    }

    /// Records that a person has changed the agent, and clears its home of any other's sessions.
    async fn begin_attempt(&self) -> Result<(), Ending> {
        let Environment { plan, folder, .. } = self.environment;
        if self.recorder.ledger().awaits_delivery().is_some() {
            return Ok(());
        }
        let attempts = self.recorder.ledger().attempts.clone();
        if attempts.is_change_pending
            || attempts.entry != plan.entry
            || attempts.kind != Some(plan.job.agent.kind)
        {
            let mut start = AttemptStart::by_hand(attempts.kind, &plan.job.agent, plan.login());
            if let Some(last) = attempts.last_entry.and_then(|entry| plan.fallbacks.get(&entry)) {
                start.keeps_session &= is_the_same_program(&last.job.agent, &plan.job.agent);
            }
            self.recorder.note(Event::AttemptStarted(AttemptStart { entry: plan.entry, ..start }.into()));
        }
        if !self.recorder.ledger().attempts.needs_new_home {
            return Ok(());
        }
        let (private, mode) = (folder.private.clone(), plan.job.sandbox.mode);
        off_thread(move || renew_agent_home(&private, mode)).await.map_err(|error| storage_fault(&error))
    }

    pub(super) async fn start_work(
        &self,
        repository: Option<&Repository>,
        settings: &GitSettings,
    ) -> Result<Work, Ending> {
        let Self { environment, recorder, cancels, .. } = *self;
        let work = if !environment.plan.job.is_private() {
            let task = "note what the workspace holds";
            let starting = DirectWork::start(environment, recorder, cancels, repository, settings);
            let started = with_progress(recorder, task, starting).await;
            Work::Direct(started.map_err(|error| error.ending(task))?.into())
        } else if self.has_a_workspace() {
            Work::Private(PrivateWork::open(environment).await?.into())
        } else if self.follow_up() == Some(StartingPoint::Base) {
            let work = if PrivateWork::has_a_base(&environment.folder.private) {
                PrivateWork::from_base(environment, recorder, cancels).await?
            } else {
                // The change was applied and has been taken back, so the folder stands for the base.
                PrivateWork::start(environment, recorder, cancels, repository, settings).await?
            };
            work.add_stored_change(environment, cancels).await?;
            Work::Private(work.into())
        } else {
            Work::Private(
                PrivateWork::start(environment, recorder, cancels, repository, settings).await?.into(),
            )
        };
        for path in work.rules().missing() {
            recorder.warn_of([format!("validate.protect names {}, which does not exist", path.display())]);
        }
        Ok(work)
    }

    /// The ending of a run whose work has passed under an earlier runner, so that all that is left is to deliver it.
    fn success_to_deliver(&self, work: &Work) -> Option<Ending> {
        let success = self.recorder.ledger().awaits_delivery()?;
        Some(match work.private()?.load_kept() {
            Ok(()) => success,
            Err(error) => error.ending("read the run's change"),
        })
    }

    /// Lays out the sandbox, and tries the check in it.
    async fn lay_out(
        &self,
        work: &Work,
        repository: Option<&Repository>,
        settings: &GitSettings,
    ) -> Result<NewSandbox<'a>, Ending> {
        let Self { environment, recorder, cancels, .. } = *self;
        if let Some(private) = work.private() {
            let checking = private.check_branch(environment, recorder, cancels);
            with_progress(recorder, "check the delivery", checking).await?;
        }
        let copy = work.private().map(PrivateWork::access);
        let mut new = Sandbox::lay_out(environment, copy, repository, settings)
            .map_err(|error| storage_fault(&error))?;
        recorder.warn_of(new.warnings.clone());
        if !self.has_a_workspace() {
            let setting_up = set_up(&new.sandbox, work, recorder, cancels);
            new.notices.record_during(recorder, setting_up).await?;
        }
        let mut ending = missing_program(&new.sandbox);
        if ending.is_none() && !self.has_had_an_agent() {
            ending = check_baseline(&new.sandbox, work, recorder, cancels).await;
        }
        if let Some(ending) = ending.or_else(|| cancels.ending()) {
            return Err(ending);
        }
        if let Some(from) = self.follow_up() {
            recorder.note(Event::FollowUp { from, prompt: self.message.clone() });
        }
        if let Some(private) = work.private() {
            let part = recorder.ledger().part;
            private
                .begin_part(part)
                .await
                .map_err(|error| error.ending("put away the run's earlier change"))?;
        }
        Ok(new)
    }

    /// What the agent is to start from, if the run's work has passed.
    fn follow_up(&self) -> Option<StartingPoint> {
        Some(match self.recorder.ledger().pass? {
            Pass::Succeeded => starting_point(&self.environment.plan.job, &self.recorder.so_far()),
            Pass::Undelivered => StartingPoint::Base,
        })
    }

    fn has_a_workspace(&self) -> bool {
        self.recorder.ledger().has_a_workspace()
    }

    /// Whether an earlier runner got as far as the agent.
    fn has_had_an_agent(&self) -> bool {
        self.recorder.ledger().has_started_an_agent
    }

    async fn prepare_workspace(&self) -> Result<(), Ending> {
        let job = &self.environment.plan.job;
        // Without these steps the agent's own start is the first thing to happen, and tells as much.
        if job.checkout.is_some() || job.hooks.before.is_some() {
            try_mode(job.sandbox.mode).map_err(|error| error.ending())?;
        }
        if let Some(checkout) = &job.checkout {
            self.check_out(checkout).await?;
        }
        let record = self.recorder.record();
        let call = HookCall {
            hook: Hook::Before,
            record: &record,
            announced: Announcement::default(),
            view: &ScriptView::of_the_users(self.environment),
            approval: None,
        };
        let Some(result) = call.run(self.environment, self.cancels).await else { return Ok(()) };
        self.recorder.note(result.event);
        result.ending.map_or(Ok(()), Err)
    }

    async fn check_out(&self, checkout: &Checkout) -> Result<(), Ending> {
        let workspace = &self.environment.workspace;
        // An earlier runner may have got part of the way.
        _ = remove_tree(workspace);
        let git = TimedGit::on_host(self.environment, self.cancels);
        let cloning = async {
            match token_for_checkout(&self.environment.plan.job.deliver, &checkout.url) {
                Some(token) => {
                    check_out(&WithToken::new(&git, &checkout.url, Some(&token)), checkout, workspace).await
                }
                None => check_out(&git, checkout, workspace).await,
            }
        };
        let error = match with_progress(self.recorder, "make the checkout", cloning).await {
            Ok(warnings) => {
                self.recorder.warn_of(warnings);
                return Ok(());
            }
            Err(error) => error,
        };
        let failure = Ending::runner_error(Reason::Spawn, format!("the checkout failed: {error}"));
        Err(self.cancels.ending().unwrap_or(failure))
    }

    async fn read_guarded_paths(&self) -> shotclock_store::Result<GuardedPaths> {
        let Environment { plan, workspace, home, folder, .. } = self.environment;
        let mut paths = GuardedPaths::of(&plan.job, plan.job_file.as_deref(), workspace, home.path());
        let has_had_an_agent = self.has_had_an_agent();
        if paths.is_empty() && !has_had_an_agent {
            return Ok(paths);
        }
        let private = folder.private.clone();
        let has_a_workspace = self.has_a_workspace();
        off_thread(move || {
            let earlier = if has_had_an_agent { GuardedPaths::load(&private)? } else { None };
            let mut earlier = earlier.unwrap_or_default();
            if !has_a_workspace {
                // What the user has done to protected paths since a success is part of the follow-up's start.
                earlier.protected = GuardedPaths::default().protected;
            }
            paths.read(earlier, &private)?;
            Ok(paths)
        })
        .await
    }

    pub(super) fn find_repository(&self) -> Option<Repository> {
        match Repository::around(&self.environment.workspace, &self.environment.plan.job.sandbox) {
            Ok(repository) => repository,
            Err(error) => {
                self.recorder.warn(error.to_string());
                None
            }
        }
    }

    pub(super) async fn read_git_settings(&self, repository: Option<&Repository>) -> GitSettings {
        let job = &self.environment.plan.job;
        let dir = match repository {
            Some(repository) => &repository.top,
            // Outside a repository, only a sandbox's home and a copy have a use for the settings.
            None if job.sandbox.mode == Mode::None && !job.is_private() => return GitSettings::default(),
            None => &self.environment.workspace,
        };
        GitSettings::read(&TimedGit::on_host(self.environment, self.cancels), dir).await
    }

    pub(super) async fn arm_git_guard(
        &self,
        repository: Option<Repository>,
        settings: GitSettings,
    ) -> Option<Arc<GitGuard>> {
        let sandbox = self.environment.plan.job.sandbox.clone();
        if repository.is_none() && sandbox.mode == Mode::None {
            return None;
        }
        let workspace = self.environment.workspace.clone();
        let home = self.environment.home.clone();
        let arm = move || GitGuard::arm(&workspace, &sandbox, repository.as_ref(), &settings, home.path());
        off_thread(arm).await.map(Arc::new)
    }
}
