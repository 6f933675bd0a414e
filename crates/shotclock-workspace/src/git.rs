//! Running git.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use shotclock_core::outcome::Exit;
use shotclock_core::time::exact;

/// A program's environment. Of two values for one name, the later holds.
pub type Env = Vec<(OsString, OsString)>;

/// These are set when shotclock runs in a git hook, and would point at another repository.
const REPOSITORY_VARIABLES: [&str; 3] = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"];

/// One call of git.
#[derive(Debug)]
pub struct GitCommand<'a> {
    pub args: &'a [&'a str],
    pub env: &'a Env,
    pub dir: &'a Path,
    pub stdin: Vec<u8>,
}

/// Starts git, and ends it when its time is up.
pub trait GitRunner {
    /// The environment of the user's own programs.
    fn host_env(&self) -> Env;

    /// Runs `command` to its end, and hands over what it prints as that arrives.
    fn run(
        &self,
        command: GitCommand<'_>,
        stdout: impl FnMut(&[u8]),
    ) -> impl Future<Output = Result<(), GitFailure>>;
}

/// How a call of git went wrong.
#[derive(Debug, thiserror::Error)]
pub enum GitFailure {
    #[error("{exit}: {stderr}")]
    Exited { exit: Exit, stderr: String },
    #[error("was cancelled")]
    Cancelled,
    #[error("did not finish within {} (hooks.timeout)", exact(*.0))]
    TimedOut(Duration),
    #[error("could not start: {0}")]
    NotStarted(String),
}

#[derive(Debug, thiserror::Error)]
#[error("`git {subcommand}` {failure}")]
pub struct GitError {
    subcommand: String,
    failure: GitFailure,
}

/// Git in one folder, with one environment.
pub(crate) struct Git<'a, R> {
    runner: &'a R,
    env: Env,
    dir: PathBuf,
}

impl<'a, R: GitRunner> Git<'a, R> {
    pub fn new(runner: &'a R, env: Env, dir: &Path) -> Self {
        Self { runner, env, dir: dir.into() }
    }

    /// Git as the user would run it. It reads the repository's settings, so it is safe only before the
    /// agent has started.
    pub fn as_the_user(runner: &'a R, dir: &Path) -> Self {
        let mut env = runner.host_env();
        env.retain(|(name, _)| REPOSITORY_VARIABLES.iter().all(|variable| name != variable));
        env.push(("GIT_TERMINAL_PROMPT".into(), "0".into()));
        Self::new(runner, env, dir)
    }

    pub async fn stream(
        &self,
        args: &[&str],
        stdin: Vec<u8>,
        stdout: impl FnMut(&[u8]),
    ) -> Result<(), GitError> {
        let command = GitCommand { args, env: &self.env, dir: &self.dir, stdin };
        let result = self.runner.run(command, stdout).await;
        result.map_err(|failure| GitError { subcommand: args[0].into(), failure })
    }

    pub async fn output(&self, args: &[&str], stdin: Vec<u8>) -> Result<Vec<u8>, GitError> {
        let mut output = Vec::new();
        self.stream(args, stdin, |bytes| output.extend_from_slice(bytes)).await?;
        Ok(output)
    }

    pub async fn text(&self, args: &[&str]) -> Result<String, GitError> {
        let output = self.output(args, Vec::new()).await?;
        Ok(String::from_utf8_lossy(&output).trim_end().to_owned())
    }
}
