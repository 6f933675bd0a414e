//! Running git.

use std::cell::Cell;
use std::ffi::{OsStr, OsString};
use std::future::poll_fn;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use bytesize::ByteSize;
use shotclock_core::outcome::Exit;
use shotclock_core::time::exact;

/// A program's environment. Of two values for one name, the later holds.
pub type Env = Vec<(OsString, OsString)>;

/// These are set when shotclock runs in a git hook, and would point at another repository.
const REPOSITORY_VARIABLES: [&str; 6] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
];

/// These keep git from the user's settings and from the network, and from writing what it was not asked to.
const ISOLATING_VARIABLES: [(&str, &str); 6] = [
    ("GIT_CONFIG_GLOBAL", "/dev/null"),
    ("GIT_CONFIG_NOSYSTEM", "1"),
    ("GIT_NO_LAZY_FETCH", "1"),
    ("GIT_NO_REPLACE_OBJECTS", "1"),
    ("GIT_OPTIONAL_LOCKS", "0"),
    ("GIT_TERMINAL_PROMPT", "0"),
];
const ISOLATING_OPTIONS: &[&str] = &["-c", "core.fsmonitor=", "-c", "core.hooksPath=/dev/null"];

pub(crate) const GITLINK_MODE: &str = "160000";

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

    /// Runs `command` to its end, and hands over what it prints as that arrives. Dropping the future ends it.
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
    #[error("found the disk full: {stderr}")]
    DiskFull { stderr: String },
    #[error("was cancelled")]
    Cancelled,
    #[error("did not finish within {} (hooks.timeout)", exact(*.0))]
    TimedOut(Duration),
    #[error("could not start: {0}")]
    NotStarted(String),
    #[error("printed more than {0}")]
    PrintedTooMuch(ByteSize),
}

#[derive(Debug, thiserror::Error)]
#[error("`git {subcommand}` {failure}")]
pub struct GitError {
    subcommand: String,
    failure: GitFailure,
}

impl GitError {
    pub(crate) fn failure(&self) -> &GitFailure {
        &self.failure
    }

    pub fn is_disk_full(&self) -> bool {
        matches!(self.failure, GitFailure::DiskFull { .. })
    }

    /// Whether git itself gave up, so that another way may still work.
    pub(crate) fn is_refusal(&self) -> bool {
        matches!(self.failure, GitFailure::Exited { .. })
    }
}

/// Git in one folder, with one environment.
pub(crate) struct Git<'a, R> {
    runner: &'a R,
    env: Env,
    dir: PathBuf,
    /// What goes before each subcommand.
    options: &'static [&'static str],
}

impl<'a, R: GitRunner> Git<'a, R> {
    pub fn new(runner: &'a R, env: Env, dir: &Path) -> Self {
        Self { runner, env, dir: dir.into(), options: &[] }
    }

    /// Git as the user would run it. It reads the repository's settings, so it is safe only before the
    /// agent has started.
    pub fn as_the_user(runner: &'a R, dir: &Path) -> Self {
        let mut env = runner.host_env();
        env.retain(|(name, _)| REPOSITORY_VARIABLES.iter().all(|variable| name != variable));
        env.push(("GIT_TERMINAL_PROMPT".into(), "0".into()));
        Self::new(runner, env, dir)
    }

    /// Git with no settings but those of `git_dir`, and no hooks. `tree` is its work tree.
    ///
    /// Naming the git folder also lets root read a repository that another user owns.
    pub fn isolated(runner: &'a R, git_dir: &Path, tree: &Path) -> Self {
        let mut env = runner.host_env();
        env.retain(|(name, _)| !name.as_encoded_bytes().starts_with(b"GIT_"));
        env.extend(ISOLATING_VARIABLES.map(|(name, value)| (name.into(), value.into())));
        let git = Self { options: ISOLATING_OPTIONS, ..Self::new(runner, env, tree) };
        git.with("GIT_DIR", git_dir).with("GIT_WORK_TREE", tree)
    }

    /// Like [`Self::isolated`], in a work tree of the agent's. Its settings can run programs, so `runner` must
    /// confine them, and they get none of the host's variables.
    pub fn in_agents_tree(runner: &'a R, tree: &Path) -> Self {
        let mut git = Self::isolated(runner, &tree.join(".git"), tree);
        git.env.retain(|(name, _)| name == "PATH" || name.as_encoded_bytes().starts_with(b"GIT_"));
        git
    }

    /// Sets a variable.
    pub fn with(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Adds settings that hold over those of every file.
    pub fn with_settings<'s>(mut self, settings: impl IntoIterator<Item = (&'s str, &'s str)>) -> Self {
        add_settings(&mut self.env, settings);
        self
    }

    pub fn in_folder(self, dir: &Path) -> Self {
        Self { dir: dir.into(), ..self }
    }

    pub async fn stream(
        &self,
        args: &[&str],
        stdin: Vec<u8>,
        stdout: impl FnMut(&[u8]),
    ) -> Result<(), GitError> {
        let command =
            GitCommand { args: &[self.options, args].concat(), env: &self.env, dir: &self.dir, stdin };
        let result = self.runner.run(command, stdout).await;
        result.map_err(|failure| GitError { subcommand: args[0].into(), failure })
    }

    /// Like [`Self::stream`], but gives git up once it has printed more than `max_bytes`.
    pub async fn stream_at_most(
        &self,
        args: &[&str],
        stdin: Vec<u8>,
        max_bytes: u64,
        mut stdout: impl FnMut(&[u8]),
    ) -> Result<(), GitError> {
        let printed = Cell::new(0);
        let mut running = pin!(self.stream(args, stdin, |bytes| {
            printed.set(printed.get() + bytes.len() as u64);
            if printed.get() <= max_bytes {
                stdout(bytes);
            }
        }));
        poll_fn(|context| {
            let poll = running.as_mut().poll(context);
            if printed.get() <= max_bytes {
                return poll;
            }
            let failure = GitFailure::PrintedTooMuch(ByteSize(max_bytes));
            Poll::Ready(Err(GitError { subcommand: args[0].into(), failure }))
        })
        .await
    }

    pub async fn output_at_most(
        &self,
        args: &[&str],
        stdin: Vec<u8>,
        max_bytes: u64,
    ) -> Result<Vec<u8>, GitError> {
        let mut output = Vec::new();
        self.stream_at_most(args, stdin, max_bytes, |bytes| output.extend_from_slice(bytes)).await?;
        Ok(output)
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

    /// For the commands that say no with the exit code 1.
    pub async fn ask(&self, args: &[&str]) -> Result<Option<String>, GitError> {
        match self.text(args).await {
            Err(GitError { failure: GitFailure::Exited { exit: Exit::Code(1), .. }, .. }) => Ok(None),
            answer => answer.map(Some),
        }
    }
}

/// Adds `settings` after any that `env` gives to git already.
pub(crate) fn add_settings<'s>(env: &mut Env, settings: impl IntoIterator<Item = (&'s str, &'s str)>) {
    const COUNT: &str = "GIT_CONFIG_COUNT";
    let given = env.iter().rfind(|(name, _)| name == COUNT);
    let mut count: usize = given.and_then(|(_, count)| count.to_str()?.parse().ok()).unwrap_or(0);
    for (key, value) in settings {
        env.push((format!("GIT_CONFIG_KEY_{count}").into(), key.into()));
        env.push((format!("GIT_CONFIG_VALUE_{count}").into(), value.into()));
        count += 1;
    }
    env.push((COUNT.into(), count.to_string().into()));
}

/// `text`, if it is a whole SHA-1 or SHA-256 as git writes them.
pub(crate) fn object_id(text: &[u8]) -> Option<String> {
    let is_hex = text.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    (is_hex && matches!(text.len(), 40 | 64)).then(|| String::from_utf8_lossy(text).into_owned())
}

/// The records of what git prints with `-z`.
pub(crate) fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|byte| *byte == 0).filter(|record| !record.is_empty())
}

pub(crate) fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// `paths` as git reads them with `-z --stdin`.
pub(crate) fn path_input(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Vec<u8> {
    let mut input = Vec::new();
    for path in paths {
        input.extend(path.as_ref().as_os_str().as_bytes());
        input.push(0);
    }
    input
}

/// One entry of what `git ls-files --stage -z` prints.
pub(crate) struct IndexEntry<'a> {
    pub mode: &'a str,
    pub object: &'a str,
    pub path: &'a Path,
}

impl<'a> IndexEntry<'a> {
    pub const LIST: &'static [&'static str] = &["ls-files", "--stage", "-z"];

    pub fn all_in(output: &'a [u8]) -> impl Iterator<Item = Self> {
        records(output).filter_map(|record| {
            let tab = record.iter().position(|byte| *byte == b'\t')?;
            let mut fields = str::from_utf8(&record[..tab]).ok()?.split(' ');
            Some(Self { mode: fields.next()?, object: fields.next()?, path: path_of(&record[tab + 1..]) })
        })
    }

    /// Whether it stands for a commit of another repository.
    pub fn is_gitlink(&self) -> bool {
        self.mode == GITLINK_MODE
    }
}
