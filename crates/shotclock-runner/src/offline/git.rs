//! Git for a command that a person has typed.

use std::path::Path;
use std::time::Duration;

use shotclock_sandbox::Program;
use shotclock_store::{At, Result};
use shotclock_workspace::{Env, GitCommand, GitFailure, GitRunner};

use crate::environment::{git_program, wait_for_git, without_programs_from};
use crate::process::{Process, Stderr};

/// Runs git unconfined. It needs no job, and a signal ends it with the command.
pub(super) struct CommandGit {
    /// For each call.
    pub timeout: Duration,
}

impl GitRunner for CommandGit {
    fn host_env(&self) -> Env {
        std::env::vars_os().collect()
    }

    async fn run(
        &self,
        command: GitCommand<'_>,
        stdout: impl FnMut(&[u8]),
    ) -> std::result::Result<(), GitFailure> {
        // The folder may hold the agent's files by now, and one of them may be called `git`.
        let env = without_programs_from(&[command.dir.into()], command.env.clone());
        let program = Program { env, ..git_program(&command) };
        let spawned = Process::spawn(&program, Stderr::Separate, None, None);
        wait_for_git(spawned, command.stdin, self.timeout, std::future::pending::<()>(), stdout).await
    }
}

/// Runs `work`, which calls git, on this thread.
pub(super) fn block_on<T>(work: impl Future<Output = T>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    Ok(runtime.at("get ready to run", Path::new("git"))?.block_on(work))
}
