//! This machine, as the signing library sees it.
//!
//! All of it blocks, and starts no thread: the first credentials are loaded before a run detaches, which only a
//! process with one thread can do.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use hyper::body::Bytes;
use hyper::{Request, Response};
use reqsign_core::{CommandExecute, CommandOutput, Context, Error, FileRead, HttpSend, Result, StaticEnv};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Pid, Signal, kill_process_group};

use super::crypto::Ring;

const MAX_BYTES: u64 = 1 << 20;
const PROGRAM_TIMEOUT: Duration = Duration::from_secs(60);
const PROGRAM_POLL: Duration = Duration::from_millis(10);

#[derive(Clone)]
pub(crate) struct Host {
    variables: Arc<BTreeMap<String, String>>,
    files_read: Arc<Mutex<BTreeSet<PathBuf>>>,
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Host").finish_non_exhaustive()
    }
}

impl Host {
    pub fn new(variables: &BTreeMap<String, String>) -> Self {
        Self { variables: variables.clone().into(), files_read: Arc::default() }
    }

    pub fn context(&self) -> Context {
        // A pipeline sets a variable to nothing for a secret that it lacks.
        let mut variables = (*self.variables).clone();
        variables.retain(|_, value| !value.is_empty());
        let env = StaticEnv { home_dir: std::env::home_dir(), envs: variables.into_iter().collect() };
        Context::new()
            .with_env(env)
            .with_crypto(Ring)
            .with_file_read(self.clone())
            .with_http_send(self.clone())
            .with_command_execute(self.clone())
    }

    pub fn files_read(&self) -> Vec<PathBuf> {
        self.files_read.lock().unwrap_or_else(PoisonError::into_inner).iter().cloned().collect()
    }

    fn read(&self, path: &str) -> io::Result<Vec<u8>> {
        let content = read_bounded(File::open(path)?)?;
        let path = std::path::absolute(path)?;
        self.files_read.lock().unwrap_or_else(PoisonError::into_inner).insert(path);
        Ok(content)
    }

    fn run(&self, program: &str, args: &[&str]) -> io::Result<CommandOutput> {
        // A pipe would stay open for as long as any daemon that the program starts.
        let mut stdout = File::from(memfd_create("credentials", MemfdFlags::CLOEXEC)?);
        let mut child = Command::new(program)
            .args(args)
            .env_clear()
            .envs(self.variables.iter())
            // The current folder may be the workspace, where the agent could plant a module for the program to load.
            .current_dir("/")
            .stdin(Stdio::null())
            .stdout(stdout.try_clone()?)
            // It may hold a secret, and the agent reads the error.
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        let started = Instant::now();
        let status = loop {
            if let Some(status) = child.try_wait()? {
                break status;
            }
            if started.elapsed() > PROGRAM_TIMEOUT {
                _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
                child.wait()?;
                return Err(io::ErrorKind::TimedOut.into());
            }
            std::thread::sleep(PROGRAM_POLL);
        };
        stdout.rewind()?;
        Ok(CommandOutput {
            status: status.code().unwrap_or(-1),
            stdout: read_bounded(stdout)?,
            stderr: Vec::new(),
        })
    }
}

fn read_bounded(file: File) -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    file.take(MAX_BYTES).read_to_end(&mut content)?;
    Ok(content)
}

impl FileRead for Host {
    async fn file_read(&self, path: &str) -> Result<Vec<u8>> {
        self.read(path)
            .map_err(|error| Error::config_invalid(format!("cannot read {path}")).with_source(error))
    }
}

impl HttpSend for Host {
    async fn http_send(&self, request: Request<Bytes>) -> Result<Response<Bytes>> {
        match shotclock_client::http::exchange(request.map(Vec::from)) {
            Ok(response) => Ok(response.map(Bytes::from)),
            Err(error) => Err(Error::unexpected(error.to_string()).set_retryable(true)),
        }
    }
}

impl CommandExecute for Host {
    async fn command_execute(&self, program: &str, args: &[&str]) -> Result<CommandOutput> {
        self.run(program, args)
            .map_err(|error| Error::config_invalid(format!("cannot run {program}: {error}")))
    }
}

/// Does the library's `work` on this thread. It never waits, since all that a [`Host`] does blocks.
pub(crate) fn finish<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    // The library sets a timer around some programs, for which it must find a runtime.
    let timers = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    let result = {
        let _entered = timers.enter();
        work.now_or_never()
    };
    timers.shutdown_background();
    result.unwrap_or_else(|| Err(Error::unexpected("loading the credentials did not finish")))
}
