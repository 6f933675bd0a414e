//! All that the runner does with git: the checkout, `changes.patch`, and the guard on git's own settings.

mod config_files;
mod guard;
mod patch;
mod plain_config;
mod repository;

use std::path::{Path, PathBuf};

use shotclock_core::job::Checkout;
use shotclock_core::outcome::Exit;
use shotclock_core::time::exact;
use shotclock_sandbox::{Confinement, Program};
use tokio::time::{Instant, timeout_at};

pub(crate) use self::guard::{Guard, arm, disarm};
pub(crate) use self::patch::Baseline;
pub(crate) use self::repository::{Repository, Settings};
use crate::context::Context;
use crate::env::{self, Env};
use crate::process::{Finish, Printed, Stream, run_to_end};

/// Git, with one time limit for all that is asked of it.
struct Git<'a> {
    context: &'a Context,
    env: Env,
    dir: PathBuf,
    confinement: Option<Confinement>,
    until: Instant,
    cancels_seen: usize,
}

impl<'a> Git<'a> {
    fn new(context: &'a Context, env: Env, dir: &Path, cancels_seen: usize) -> Self {
        Self {
            context,
            env,
            dir: dir.into(),
            confinement: None,
            until: Instant::now() + context.plan.job.hooks.timeout.0,
            cancels_seen,
        }
    }

    /// As the user would run it, for use before the agent has started.
    fn of_the_host(context: &'a Context, dir: &Path) -> Self {
        // Set when shotclock runs in a git hook, these would point at another repository.
        let elsewhere = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"];
        let inherited = env::of_the_host(context)
            .into_iter()
            .filter(|(name, _)| elsewhere.iter().all(|other| name != other));
        Self::new(context, inherited.chain([("GIT_TERMINAL_PROMPT".into(), "0".into())]).collect(), dir, 0)
    }

    async fn stream(
        &self,
        args: &[&str],
        input: Vec<u8>,
        mut stdout: impl FnMut(&[u8]),
    ) -> Result<(), String> {
        let argv = ["git"].iter().chain(args).map(|arg| arg.to_string()).collect();
        let program = Program {
            argv,
            env: self.env.clone(),
            dir: self.dir.clone(),
            confinement: self.confinement.clone(),
        };
        let mut stderr = Printed::default();
        let sink =
            |stream, bytes: &[u8]| if stream == Stream::Stdout { stdout(bytes) } else { stderr.push(bytes) };
        let interrupt = timeout_at(self.until, self.context.cancels.beyond(self.cancels_seen));
        let problem = match run_to_end(self.context.spawn(&program, false), input, interrupt, sink).await {
            Finish::Exited(Exit::SUCCESS) => return Ok(()),
            Finish::Exited(exit) => format!("{exit}: {}", stderr.last_words()),
            Finish::Interrupted if Instant::now() < self.until => "was cancelled".into(),
            Finish::Interrupted => format!(
                "did not finish within {} (hooks.timeout)",
                exact(self.context.plan.job.hooks.timeout.0)
            ),
            Finish::NotStarted(error) => format!("could not start: {error}"),
        };
        Err(format!("`git {}` {problem}", args[0]))
    }

    async fn output(&self, args: &[&str], input: Vec<u8>) -> Result<Vec<u8>, String> {
        let mut output = Vec::new();
        self.stream(args, input, |bytes| output.extend_from_slice(bytes)).await.map(|()| output)
    }

    async fn text(&self, args: &[&str]) -> Result<String, String> {
        Ok(String::from_utf8_lossy(&self.output(args, Vec::new()).await?).trim_end().to_owned())
    }
}

/// Clones into the run's own workspace.
pub(crate) async fn check_out(context: &Context, checkout: &Checkout) -> Result<(), String> {
    let mut git = Git::of_the_host(context, context.folder.private.path());
    // Through a hard link the agent could write to the original's objects.
    git.text(&[
        "clone",
        "--quiet",
        "--no-hardlinks",
        "--",
        &checkout.url,
        &context.workspace.to_string_lossy(),
    ])
    .await?;
    let Some(reference) = &checkout.reference else { return Ok(()) };
    git.dir = context.workspace.clone();
    if git.text(&["checkout", "--quiet", reference, "--"]).await.is_err() {
        // A clone brings only branches and tags, and not a pull request's head.
        git.text(&["fetch", "--quiet", "origin", reference]).await?;
        git.text(&["checkout", "--quiet", "--detach", "FETCH_HEAD"]).await?;
    }
    Ok(())
}
