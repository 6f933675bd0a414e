//! Starting a program behind its services: what the runner and the starter in the sandbox say to each other.
//!
//! The runner sends a [`ServiceRequest`] on stdin, and the starter prints a [`ServiceReport`] as one line. Only then
//! does the runner send the [`Successor`], which the starter becomes. So the services never see the program's
//! variables, and nothing of the exchange is mixed with the program's own input or output.

use std::ffi::OsString;
use std::io::{self, Read};
use std::path::PathBuf;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use shotclock_sandbox::procs::{self, Pid};

use super::captured::Captured;
use super::event::{NotStarted, ProcessEvent};
pub(crate) use super::event::{ServiceFailure, ServiceProblem};

/// The hidden subcommand that starts the services, and then becomes the program.
pub const START_SERVICES: &str = "start-services";
/// The hidden subcommand that the services' processes descend from.
pub const HOST_SERVICES: &str = "host-services";

const MAX_LINE_BYTES: usize = 1 << 20;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ServiceRequest {
    pub services: Vec<ServiceCommands>,
    /// The folder for their output.
    pub logs: PathBuf,
    /// How long they have to get ready.
    pub timeout: Duration,
    /// From SIGTERM to SIGKILL.
    pub grace: Duration,
    /// Whether another process of the host could answer in a service's place.
    pub shares_network: bool,
    /// Whether the program is not to start unless every service is ready.
    pub is_required: bool,
    /// The program's name, which is looked up first, since a failure to become it can no longer be reported.
    pub program: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ServiceCommands {
    pub name: String,
    pub command: String,
    pub ready: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum ServiceReport {
    /// The services are ready, but for these.
    Settled(Vec<ServiceFailure>),
    NoProgram,
}

/// The program that the starter becomes.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Successor {
    pub argv: Vec<String>,
    pub env: Vec<(OsString, OsString)>,
}

/// A message with its length before it, so that the reader takes no byte of what follows.
pub(crate) fn frame(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let json = serde_json::to_vec(message)?;
    Ok([&json.len().to_ne_bytes(), json.as_slice()].concat())
}

pub(crate) fn read_frame<T: DeserializeOwned>(mut input: impl Read) -> io::Result<T> {
    let mut length = [0; size_of::<usize>()];
    input.read_exact(&mut length)?;
    let mut json = Vec::new();
    input.take(usize::from_ne_bytes(length) as u64).read_to_end(&mut json)?;
    Ok(serde_json::from_slice(&json)?)
}

/// The services of a program that has started.
#[derive(Debug, Default)]
pub(super) struct RunningServices {
    /// What their processes descend from.
    pub host: Option<Pid>,
    pub failures: Vec<ServiceFailure>,
}

/// The runner's side, from the spawn until the program itself starts.
#[derive(Debug)]
pub(super) struct Startup {
    /// The [`Successor`], and then the program's own input.
    pub held_input: Vec<u8>,
    /// The tree is being ended, so nothing that happens to it is a failure.
    pub is_abandoned: bool,
    /// The services that the program starts without.
    failures: Vec<ServiceFailure>,
    is_required: bool,
    pid: u32,
    line: Vec<u8>,
    /// What the starter printed beside its report.
    stray: Captured,
}

impl Startup {
    pub fn new(request: &ServiceRequest, successor: &Successor) -> io::Result<Self> {
        Ok(Self {
            held_input: frame(successor)?,
            is_abandoned: false,
            failures: Vec::new(),
            is_required: request.is_required,
            pid: 0,
            line: Vec::new(),
            stray: Captured::default(),
        })
    }

    /// Turns an event of the starter's into the program's, if it makes one. `buffer` holds any output.
    pub fn translate(&mut self, event: ProcessEvent, buffer: &[u8]) -> Option<ProcessEvent> {
        let translated = match event {
            ProcessEvent::Gone => return Some(ProcessEvent::Gone),
            _ if self.is_abandoned => return None,
            ProcessEvent::Started { pid } => {
                self.pid = pid;
                return None;
            }
            ProcessEvent::Output(_, count) => {
                let report = self.read(&buffer[..count])?;
                self.on_report(report)
            }
            ProcessEvent::Exited(exit) => {
                let words = self.stray.last_words();
                ProcessEvent::Failed(NotStarted::Program(format!(
                    "the starter of its services {exit}: {words}"
                )))
            }
            ProcessEvent::Failed(error) => ProcessEvent::Failed(error),
        };
        self.is_abandoned = matches!(translated, ProcessEvent::Failed(_));
        Some(translated)
    }

    fn read(&mut self, bytes: &[u8]) -> Option<ServiceReport> {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.line.extend_from_slice(piece);
            if piece.ends_with(b"\n") || self.line.len() > MAX_LINE_BYTES {
                let line = std::mem::take(&mut self.line);
                match serde_json::from_slice(&line) {
                    Ok(report) => return Some(report),
                    Err(_) => self.stray.push(&line),
                }
            }
        }
        None
    }

    fn on_report(&mut self, report: ServiceReport) -> ProcessEvent {
        match report {
            ServiceReport::NoProgram => ProcessEvent::Failed(NotStarted::Program("no such program".into())),
            ServiceReport::Settled(failures) => match failures.first() {
                Some(failure) if self.is_required => {
                    ProcessEvent::Failed(NotStarted::Service(failure.clone()))
                }
                _ => {
                    self.failures = failures;
                    ProcessEvent::Started { pid: self.pid }
                }
            },
        }
    }

    /// To be called before the program has started, which could otherwise pass for the host.
    pub fn into_services(self, reaper: Option<Pid>) -> RunningServices {
        let tree = reaper.map(|reaper| procs::list(reaper, None, usize::MAX)).unwrap_or_default();
        let host = tree.into_iter().find(|(_, command)| command.trim_end().ends_with(HOST_SERVICES));
        RunningServices {
            host: host.and_then(|(pid, _)| Pid::from_raw(pid.cast_signed())),
            failures: self.failures,
        }
    }
}
