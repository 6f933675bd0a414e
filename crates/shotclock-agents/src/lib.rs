//! How to start each kind of agent, and how to translate what it prints.
//!
//! Adapters translate and never decide. They read no clock and do no I/O: bytes in, neutral events
//! out; messages in, bytes out. Each kind is one module and one row of [`profile`].

mod claude;
mod command;
mod json;
mod lines;
pub mod script;

use std::path::{Path, PathBuf};

use shotclock_core::agent::{AgentEvent, Reply};
use shotclock_core::job::{Job, Kind, Login};

pub use self::lines::LINE_BYTES;

/// One process's side of a protocol.
pub trait Adapter {
    /// Translates the next bytes of the agent's stdout, which it may change in place.
    fn read(&mut self, bytes: &mut [u8], emit: Emit<'_>);

    /// Translates what is left once the agent has exited.
    fn read_end(&mut self, emit: Emit<'_>);

    /// Whether output on stderr shows that the agent is at work.
    fn stderr_is_progress(&self) -> bool {
        false
    }

    /// Queues a message. The agent's transcript will show `id` where the message begins.
    fn send(&mut self, id: &str, text: &str);

    fn reply(&mut self, request: &str, reply: &Reply);

    /// What is to be written to the agent's stdin.
    fn take_input(&mut self) -> Vec<u8>;

    /// Whether stdin is closed once the prompt is written.
    fn closes_input(&self) -> bool {
        false
    }
}

pub type Emit<'a> = &'a mut dyn FnMut(Output<'_>);

#[derive(Debug, PartialEq)]
pub enum Output<'a> {
    Event(AgentEvent),
    /// A line that is no part of the protocol.
    Stray(&'a str),
    /// A line longer than [`LINE_BYTES`] is being skipped.
    Overlong,
}

/// What a launch plan is made from.
#[derive(Clone, Copy, Debug)]
pub struct Setup<'a> {
    pub job: &'a Job,
    pub workspace: &'a Path,
    /// A private folder for the agent's settings and sessions.
    pub home: &'a Path,
    /// A private folder for the output of its background tasks.
    pub task_logs: &'a Path,
    /// A shell file that sets the current deadline, for tool shells to source.
    pub shell_hook: &'a Path,
    /// The shotclock binary.
    pub own_program: &'a Path,
    pub sign_in: Option<&'a SignIn>,
    pub resume: Option<&'a str>,
}

/// How an agent reaches its model.
#[derive(Clone, Debug, PartialEq)]
pub struct SignIn {
    pub base_url: Option<String>,
    pub credential: Credential,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Credential {
    /// A secret, and the variable that the agent reads it from.
    Key { variable: &'static str, value: String },
    /// The folder that holds the host's own login.
    Host(PathBuf),
    /// Whatever `[env]` provides.
    None,
}

impl SignIn {
    pub fn login(&self) -> Login {
        match self.credential {
            Credential::Key { .. } => Login::Key,
            Credential::Host(_) => Login::Host,
            Credential::None => Login::None,
        }
    }
}

/// A process to start, and the adapter that speaks to it.
pub struct Launch {
    pub argv: Vec<String>,
    /// Defaults, which the job's `[env]` can replace.
    pub env: Vec<(&'static str, String)>,
    pub adapter: Box<dyn Adapter>,
}

/// What the runner needs to know about a kind of agent.
#[derive(Clone, Copy)]
pub struct Profile {
    pub launch: fn(&Setup<'_>) -> Launch,
    pub vendor: Option<Vendor>,
}

/// Where a vendor's agent and its credentials are usually found.
#[derive(Clone, Copy, Debug)]
pub struct Vendor {
    pub program: &'static str,
    pub install: &'static str,
    pub tested_version: &'static str,
    /// The variables that can hold a key, the usual one first.
    pub key_variables: &'static [&'static str],
    pub base_url_variable: &'static str,
    pub api_host: &'static str,
    /// Where a login's token is renewed, and its account looked up.
    pub login_hosts: &'static [&'static str],
    /// The variable that moves the folder of the host's login, and that folder's usual place in the home.
    pub login_folder: (&'static str, &'static str),
    pub login_file: &'static str,
}

pub fn profile(kind: Kind) -> Profile {
    match kind {
        Kind::Claude => Profile { launch: claude::launch, vendor: Some(claude::VENDOR) },
        Kind::Command => Profile { launch: command::launch, vendor: None },
        Kind::Script => Profile { launch: script::launch, vendor: None },
    }
}

fn text_of(path: &Path) -> String {
    path.display().to_string()
}
