//! One run of one contestant, in a folder of its own.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow};
use tempfile::TempDir;
use xtask::{Load, Script};

use super::processes;

/// A scratch home and workspace. Dropping it ends every process that the benchmark has started.
pub struct Scratch {
    dir: TempDir,
    launched: OnceLock<SystemTime>,
}

impl Scratch {
    pub fn new() -> Result<Self> {
        let scratch = Self { dir: tempfile::tempdir()?, launched: OnceLock::new() };
        fs::create_dir(scratch.home())?;
        fs::create_dir(scratch.workspace())?;
        Ok(scratch)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn home(&self) -> PathBuf {
        self.path("home")
    }

    pub fn workspace(&self) -> PathBuf {
        self.path("work")
    }

    /// Starts the contestant with its stdout piped. All set-up comes before this.
    pub fn launch(&self, command: &mut Command) -> Result<Child> {
        command.current_dir(self.workspace()).env("HOME", self.home()).env("TMPDIR", self.dir.path());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(File::create(self.path("stderr"))?);
        self.launched.get_or_init(SystemTime::now);
        command.spawn().with_context(|| format!("cannot start {}", command.get_program().display()))
    }

    pub fn launched(&self) -> Result<SystemTime> {
        self.launched.get().copied().context("nothing was launched")
    }

    /// Adds the last lines of the contestant's stderr to an error.
    pub fn explain<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| {
            let stderr = fs::read_to_string(self.path("stderr")).unwrap_or_default();
            let lines: Vec<_> = stderr.lines().collect();
            anyhow!("{error:#}; stderr ended with {:?}", &lines[lines.len().saturating_sub(10)..])
        })
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if let Err(error) = processes::kill_descendants() {
            eprintln!("cannot end a trial's processes: {error:#}");
        }
        processes::reap();
    }
}

/// What a contestant is asked to do with the fake agent.
pub struct Trial {
    pub scratch: Scratch,
    pub agent: PathBuf,
    pub script: Script,
    /// The time limit to enforce. With one, running out of time is the expected ending.
    pub limit: Option<Duration>,
}

impl Trial {
    pub fn new(agent: &Path, load: Load) -> Result<Self> {
        let scratch = Scratch::new()?;
        // The agent is given this folder to write to, which rules out a private copy if the workspace is in it.
        let script = Script { load, held: false, dir: scratch.path("script") };
        fs::create_dir(&script.dir)?;
        Ok(Self { scratch, agent: agent.to_owned(), script, limit: None })
    }
}
