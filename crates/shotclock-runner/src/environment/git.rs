//! Git under a keeper, on a clock.

use std::io;
use std::time::{Duration, Instant};

use shotclock_core::outcome::Exit;
use shotclock_sandbox::{Confinement, Program};
use shotclock_workspace::{Env, GitCommand, GitFailure, GitRunner};

use super::host::Environment;
use super::sandbox::Sandbox;
use crate::cancel::Cancels;
use crate::full_disk::fault_if_full;
use crate::process::{Captured, HelperExit, Process, Stderr, Stream, run_to_end};

/// How git ends when it cannot go on. Its other codes are answers.
const FATAL: Exit = Exit::Code(128);

/// Runs git for one task, with one `hooks.timeout` for all its calls.
pub(crate) struct TimedGit<'a> {
    environment: &'a Environment,
    confinement: Option<Confinement>,
    timeout: Duration,
    until: Instant,
    cancels: &'a Cancels,
    /// Only a cancel beyond this many stops it.
    cancels_seen: usize,
}

impl<'a> TimedGit<'a> {
    /// Unconfined, and stopped by any cancel.
    pub fn on_host(environment: &'a Environment, cancels: &'a Cancels) -> Self {
        let timeout = environment.plan.job.hooks.timeout.0;
        Self {
            environment,
            confinement: None,
            timeout,
            until: Instant::now() + timeout,
            cancels,
            cancels_seen: 0,
        }
    }

    /// Unconfined, for folders that no agent could write to. A cancelled run has its change too, so only a further
    /// cancel stops it.
    pub fn after_the_agent(environment: &'a Environment, cancels: &'a Cancels) -> Self {
        Self { cancels_seen: cancels.count(), ..Self::on_host(environment, cancels) }
    }

    /// Confined, for files that the agent has written.
    pub fn in_sandbox(sandbox: &Sandbox<'a>, confinement: Option<Confinement>, cancels: &'a Cancels) -> Self {
        Self { confinement, ..Self::after_the_agent(sandbox.environment(), cancels) }
    }

    /// Git does not always say why a write has failed, and by its exit it may have freed what it wrote.
    fn found_the_disk_full(&self, exit: Exit, stderr: &str) -> bool {
        stderr.contains("No space left on device")
            || exit == FATAL && fault_if_full(self.environment.folder.private.path()).is_some()
    }
}

impl GitRunner for TimedGit<'_> {
    fn host_env(&self) -> Env {
        self.environment.host_env()
    }

    async fn run(&self, command: GitCommand<'_>, stdout: impl FnMut(&[u8])) -> Result<(), GitFailure> {
        let program = Program { confinement: self.confinement.clone(), ..git_program(&command) };
        let interrupt = self.cancels.beyond(self.cancels_seen);
        let limit = self.until.saturating_duration_since(Instant::now());
        let spawned = self.environment.spawn_uncounted(&program, Stderr::Separate, None);
        match wait_for_git(spawned, command.stdin, limit, interrupt, stdout).await {
            Err(GitFailure::TimedOut(_)) => Err(GitFailure::TimedOut(self.timeout)),
            Err(GitFailure::Exited { exit, stderr }) if self.found_the_disk_full(exit, &stderr) => {
                Err(GitFailure::DiskFull { stderr })
            }
            result => result,
        }
    }
}

/// `command`, unconfined.
pub(crate) fn git_program(command: &GitCommand<'_>) -> Program {
    Program {
        argv: ["git"].iter().chain(command.args).map(|arg| arg.to_string()).collect(),
        env: command.env.clone(),
        dir: command.dir.into(),
        confinement: None,
    }
}

pub(crate) async fn wait_for_git(
    spawned: io::Result<Process>,
    stdin: Vec<u8>,
    limit: Duration,
    interrupt: impl Future,
    mut stdout: impl FnMut(&[u8]),
) -> Result<(), GitFailure> {
    let mut stderr = Captured::default();
    let sink = |stream, bytes: &[u8]| match stream {
        Stream::Stdout => stdout(bytes),
        Stream::Stderr => stderr.push(bytes),
    };
    match run_to_end(spawned, stdin, limit, interrupt, sink).await {
        HelperExit::Exited(Exit::SUCCESS) => Ok(()),
        HelperExit::Exited(exit) => Err(GitFailure::Exited { exit, stderr: stderr.last_words() }),
        HelperExit::Interrupted => Err(GitFailure::Cancelled),
        HelperExit::TimedOut => Err(GitFailure::TimedOut(limit)),
        HelperExit::NotStarted(error) => Err(GitFailure::NotStarted(error.to_string())),
    }
}
