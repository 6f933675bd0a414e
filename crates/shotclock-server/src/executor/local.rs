//! Starting a runner on the server's own machine.

use std::io;
use std::path::PathBuf;
use std::process::Stdio;

use shotclock_store::{Home, RunFolder};
use tokio::io::AsyncReadExt;

use crate::access::TOKEN_VARIABLES;

/// The hidden subcommand that becomes a queued run's runner. It closes its stderr once it has.
pub const START_QUEUED: &str = "start-queued";

/// Why no runner has taken a run up.
#[derive(Debug, thiserror::Error)]
pub(super) enum SpawnError {
    #[error("cannot run {}: {cause}", program.display())]
    Exec { program: PathBuf, cause: io::Error },
    #[error("{stderr}")]
    RunnerRefused { stderr: String },
}

/// Starts each runner as a process of this same binary.
#[derive(Clone)]
pub(super) struct LocalExecutor {
    program: PathBuf,
}

impl LocalExecutor {
    pub fn new() -> Self {
        // The path is read at the start, since the kernel adds " (deleted)" to it once the binary is replaced.
        Self { program: std::env::current_exe().unwrap_or("/proc/self/exe".into()) }
    }

    /// Returns once the runner has taken the run up.
    pub async fn start(&self, home: &Home, folder: &RunFolder) -> Result<(), SpawnError> {
        let mut command = tokio::process::Command::new(&self.program);
        command
            .args([START_QUEUED, &folder.id])
            .env("SHOTCLOCK_HOME", home.path())
            .env_remove("SHOTCLOCK_URL");
        for (_, variable) in TOKEN_VARIABLES {
            command.env_remove(variable);
        }
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
        let mut runner =
            command.spawn().map_err(|cause| SpawnError::Exec { program: self.program.clone(), cause })?;

        let mut stderr = String::new();
        if let Some(mut pipe) = runner.stderr.take() {
            _ = pipe.read_to_string(&mut stderr).await;
        }
        // The runner is reaped here, since a container may have no init to do it.
        tokio::spawn(async move { runner.wait().await });
        if stderr.is_empty() { Ok(()) } else { Err(SpawnError::RunnerRefused { stderr }) }
    }
}
