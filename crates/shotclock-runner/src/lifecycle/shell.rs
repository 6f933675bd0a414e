//! In place of all the stages, for `shotclock shell`: a person's command in a resting run's copy and sandbox.
//!
//! It never touches the stored change, so nothing that the person does is delivered until a resume has checked it.

use std::convert::Infallible;
use std::io;
use std::time::Duration;

use shotclock_core::outcome::{Ending, Exit, Reason};
use tokio::signal::unix::{SignalKind, signal};

use super::created::Created;
use super::tidy::tidy_up;
use crate::cancel::Cancels;
use crate::environment::{Environment, NewSandbox, Sandbox, free_folders};
use crate::judge::{Guards, set_up};
use crate::process::{Console, HelperExit, run_to_end};
use crate::recorder::{Recorder, storage_fault};
use crate::work::{PrivateWork, Work};

/// A person's shell has no clock, but a keeper needs one.
const NO_LIMIT: Duration = Duration::from_hours(24 * 365);

pub(crate) struct Shell<'a> {
    pub environment: &'a Environment,
    pub recorder: &'a Recorder,
    /// Empty for a shell.
    pub command: &'a [String],
}

impl Shell<'_> {
    /// Returns how the command has ended, and whether it has edited a copy that a resume goes on in.
    pub async fn run(&self) -> (Result<Exit, Ending>, bool) {
        let cancels = Cancels::default();
        let mut has_edited = false;
        let exit = tokio::select! {
            biased;
            Err(error) = cancel_on_signals(&cancels) => Err(not_started(&error)),
            exit = self.run_in_workspace(&cancels, &mut has_edited) => exit,
        };
        (exit, has_edited)
    }

    async fn run_in_workspace(&self, cancels: &Cancels, has_edited: &mut bool) -> Result<Exit, Ending> {
        let Self { environment, recorder, .. } = *self;
        let rules = environment.plan.report.as_deref();
        environment
            .agent_files
            .set_up(&environment.own_program, rules)
            .map_err(|error| storage_fault(&error))?;
        if !self.keeps_edits() {
            free_folders(&environment.folder.private, false).map_err(|error| storage_fault(&error))?;
        }

        let created = Created { environment, recorder, cancels, message: None };
        let repository = created.find_repository();
        let settings = created.read_git_settings(repository.as_ref()).await;
        let git = created.arm_git_guard(repository.clone(), settings.clone()).await;
        let work = created.start_work(repository.as_ref(), &settings).await?;

        let copy = work.private().map(PrivateWork::access);
        let exit = match Sandbox::lay_out(environment, copy, repository.as_ref(), &settings) {
            Ok(new) => self.run_in_sandbox(new, &work, cancels, has_edited).await,
            Err(error) => Err(storage_fault(&error)),
        };
        let git = Guards { git, ..Guards::default() }.mend_git().await;
        recorder.warn_of(git.warning.into_iter().chain(git.unmended));
        tidy_up(environment, recorder, cancels, work.private()).await;
        exit
    }

    async fn run_in_sandbox(
        &self,
        NewSandbox { sandbox, mut notices, .. }: NewSandbox<'_>,
        work: &Work,
        cancels: &Cancels,
        has_edited: &mut bool,
    ) -> Result<Exit, Ending> {
        let recorder = self.recorder;
        if !self.keeps_edits() {
            if work.private().is_some() {
                recorder.warn("this copy is made for the shell alone, so what you edit in it is dropped");
            }
            // A shell is where to find out why the setup fails.
            let set_up = notices.record_during(recorder, set_up(&sandbox, work, recorder, cancels)).await;
            recorder.warn_of(set_up.err().map(|ending| ending.message));
        }
        if let Some(cancelled) = cancels.ending() {
            return Err(cancelled);
        }

        let lasting_copy = work.private().filter(|_| self.keeps_edits());
        let fix = async || lasting_copy?.fix(&sandbox, cancels).await.ok();
        let before = fix().await;
        let exit = self.attach(&sandbox, cancels).await;
        // What the sandbox has refused is told only now, since it would break up the person's screen.
        notices.record_during(recorder, async {}).await;
        *has_edited = match (before, fix().await) {
            (Some(before), Some(after)) => !before.fixed.change.is_same_as(&after.fixed.change),
            _ => lasting_copy.is_some(),
        };
        exit
    }

    async fn attach(&self, sandbox: &Sandbox<'_>, cancels: &Cancels) -> Result<Exit, Ending> {
        let (console, streams) = Console::open().map_err(|error| not_started(&error))?;
        let spawned = sandbox.spawn_shell(self.command, streams);
        let finished = tokio::select! {
            never = console.follow_size() => match never {},
            finished = run_to_end(spawned, Vec::new(), NO_LIMIT, cancels.beyond(0), |_, _: &[u8]| {}) => finished,
        };
        console.close();
        match finished {
            HelperExit::Exited(exit) => Ok(exit),
            HelperExit::NotStarted(error) => {
                Err(sandbox.failure_to_confine(&error).unwrap_or(not_started(&error)))
            }
            HelperExit::TimedOut | HelperExit::Interrupted => Err(Ending::cancelled("by a signal")),
        }
    }

    /// Whether the run has a workspace that a resume goes on in. Otherwise one is made, as for a follow-up.
    fn keeps_edits(&self) -> bool {
        self.recorder.ledger().has_a_workspace()
    }
}

fn not_started(error: &dyn std::error::Error) -> Ending {
    Ending::runner_error(Reason::Spawn, format!("the command could not start: {error}"))
}

async fn cancel_on_signals(cancels: &Cancels) -> io::Result<Infallible> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    loop {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hangup.recv() => {}
        }
        cancels.add(Ending::cancelled("by a signal"));
    }
}
