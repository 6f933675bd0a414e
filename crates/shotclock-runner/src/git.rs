//! The checkout, and `changes.patch`.
//!
//! The agent can write to the repository's configuration, and git runs programs that are named there. So
//! the patch is made with a git folder of our own, which borrows the repository's objects and nothing
//! else, and with plumbing that never enters a submodule.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use shotclock_core::job::Checkout;
use shotclock_core::outcome::Exit;
use shotclock_core::time::exact;
use shotclock_sandbox::Program;
use tokio::time::{Instant, timeout_at};

use crate::context::Context;
use crate::env::Env;
use crate::process::{Finish, Printed, Stream, run_to_end};

/// Git, with one time limit for all that is asked of it.
struct Git<'a> {
    context: &'a Context,
    env: Env,
    dir: PathBuf,
    until: Instant,
    cancels_seen: usize,
}

impl<'a> Git<'a> {
    fn new(context: &'a Context, env: Env, dir: &Path, cancels_seen: usize) -> Self {
        Self {
            context,
            env,
            dir: dir.into(),
            until: Instant::now() + context.plan.job.hooks.timeout.0,
            cancels_seen,
        }
    }

    /// As the user would run it, for use before the agent has started.
    fn of_the_host(context: &'a Context, dir: &Path) -> Self {
        // Set when shotclock runs in a git hook, these would point at another repository.
        let elsewhere = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"];
        let inherited = std::env::vars_os().filter(|(name, _)| elsewhere.iter().all(|other| name != other));
        Self::new(context, inherited.chain([("GIT_TERMINAL_PROMPT".into(), "0".into())]).collect(), dir, 0)
    }

    async fn stream(
        &self,
        args: &[&str],
        input: Vec<u8>,
        mut stdout: impl FnMut(&[u8]),
    ) -> Result<(), String> {
        let argv = ["git"].iter().chain(args).map(|arg| arg.to_string()).collect();
        let program = Program { argv, env: self.env.clone(), dir: self.dir.clone() };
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
    let mut git = Git::of_the_host(context, &context.folder.private);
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

/// The workspace as it was before the agent started, uncommitted changes included.
#[derive(Debug)]
pub(crate) struct Baseline {
    env: Env,
    tree: String,
}

impl Baseline {
    /// `None` for a workspace that is not in a git repository.
    pub async fn take(context: &Context) -> Result<Option<Self>, String> {
        if !context.workspace.ancestors().any(|folder| folder.join(".git").exists()) {
            return Ok(None);
        }
        let query = [
            "rev-parse",
            "--path-format=absolute",
            "--show-toplevel",
            "--git-dir",
            "--git-common-dir",
            "--show-object-format",
        ];
        let answer = Git::of_the_host(context, &context.workspace).text(&query).await?;
        let [top, own, common, format] = answer.lines().collect::<Vec<_>>()[..] else {
            return Err(format!("`git rev-parse` answered {answer:?}"));
        };
        let ours = context.folder.private.join("git");
        borrow_repository(&ours, Path::new(own), Path::new(common), format)
            .map_err(|error| format!("could not set up {}: {error}", ours.display()))?;

        // HOME is for the user's own list of files to ignore.
        let mut env: Env = std::env::vars_os()
            .filter(|(name, _)| name == "PATH" || name == "HOME" || name == "XDG_CONFIG_HOME")
            .collect();
        let settings =
            [("GIT_WORK_TREE", top), ("GIT_CONFIG_GLOBAL", "/dev/null"), ("GIT_CONFIG_NOSYSTEM", "1")];
        env.extend(settings.map(|(name, value)| (name.into(), value.into())));
        env.push(("GIT_DIR".into(), ours.into()));

        let git = Git::new(context, env, &context.workspace, 0);
        stage_everything(&git).await?;
        let tree = git.text(&["write-tree", "--missing-ok"]).await?;
        Ok(Some(Self { env: git.env, tree }))
    }

    /// Writes `changes.patch`. To be called once the tree is gone.
    pub async fn write_patch(self, context: &Context) -> Result<(), String> {
        let git = Git::new(context, self.env, &context.workspace, context.cancels.count());
        stage_everything(&git).await?;
        let (path, most) = (context.folder.patch(), context.plan.job.limits.output);
        let (mut patch, mut bytes) = (File::create(&path), 0);
        let write = |piece: &[u8]| {
            bytes += piece.len() as u64;
            let written = match &mut patch {
                Ok(_) if bytes > most.0 => {
                    Err(io::Error::other(format!("it is larger than {most} (limits.output)")))
                }
                Ok(file) => file.write_all(piece),
                Err(_) => Ok(()),
            };
            if let Err(error) = written {
                patch = Err(error);
            }
        };
        let diff = [
            "diff-index",
            "--cached",
            "--patch",
            "--binary",
            "--find-renames",
            "--no-ext-diff",
            "--no-textconv",
            &self.tree,
            "--",
        ];
        let diffed = git.stream(&diff, Vec::new(), write).await;
        // Part of a patch would apply without a word.
        diffed
            .and(patch.map(drop).map_err(|error| error.to_string()))
            .inspect_err(|_| _ = fs::remove_file(&path))
    }
}

fn borrow_repository(ours: &Path, own: &Path, common: &Path, object_format: &str) -> io::Result<()> {
    for folder in ["objects/info", "refs", "info"] {
        fs::create_dir_all(ours.join(folder))?;
    }
    fs::write(ours.join("HEAD"), "ref: refs/heads/main\n")?;
    fs::write(
        ours.join("config"),
        format!("[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = {object_format}\n"),
    )?;
    fs::write(ours.join("objects/info/alternates"), format!("{}\n", common.join("objects").display()))?;
    _ = fs::copy(common.join("info/exclude"), ours.join("info/exclude"));
    // The index spares git from reading every file. It trusts those that are older than the index itself.
    for entry in fs::read_dir(own)?.flatten() {
        let name = entry.file_name();
        if name == "index" || name.to_string_lossy().starts_with("sharedindex.") {
            fs::copy(entry.path(), ours.join(&name))?;
            File::options()
                .write(true)
                .open(ours.join(&name))?
                .set_modified(entry.metadata()?.modified()?)?;
        }
    }
    Ok(())
}

/// As `git add --all`, which would run git in each submodule, under that submodule's configuration.
async fn stage_everything(git: &Git<'_>) -> Result<(), String> {
    let mut args = vec!["ls-files", "-z", "--modified", "--others", "--exclude-standard", "--", "."];
    let runs = git
        .context
        .home
        .strip_prefix(&git.dir)
        .map(|inside| format!(":(exclude,literal){}", inside.display()));
    args.extend(runs.as_deref());
    let changed = git.output(&args, Vec::new()).await?;
    if !changed.is_empty() {
        git.output(&["update-index", "-z", "--add", "--remove", "--replace", "--stdin"], changed).await?;
    }
    Ok(())
}
