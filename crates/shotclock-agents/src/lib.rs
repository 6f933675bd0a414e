//! How to start each kind of agent, and how to translate what it prints.
//!
//! Adapters translate and never decide. They read no clock and do no I/O: bytes in, neutral events
//! out; messages in, bytes out. Each kind is one module and one row of [`profile`].

pub mod acp;
mod claude;
mod codex;
mod command;
mod json;
mod launch;
mod lines;
mod model;
mod pi;
pub mod script;
mod tables;
mod text;
mod translate;
mod vendor;
pub mod wiretap;

use shotclock_core::agent::{AgentEvent, Reply};
use shotclock_core::job::Kind;

pub use self::launch::{Content, Credential, Launch, Setup, SignIn};
pub use self::lines::LINE_BYTES;
pub use self::vendor::{HostLogin, Provider, Vendor};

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

    /// Queues a message, under an `id` that no other has.
    fn send(&mut self, id: &str, text: &str);

    fn reply(&mut self, request: &str, reply: &Reply);

    /// Asks it to end its turn and what that is running, and to stay up.
    fn interrupt(&mut self) {}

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
    /// The agent's own version.
    Version(&'a str),
    /// A line longer than [`LINE_BYTES`] is being skipped.
    Overlong,
}

/// What the runner needs to know about a kind of agent.
#[derive(Clone, Copy)]
pub struct Profile {
    pub launch: fn(&Setup<'_>) -> Launch,
    pub vendor: Option<&'static Vendor>,
}

pub fn profile(kind: Kind) -> Profile {
    use acp::{claude_acp, gemini, opencode};
    match kind {
        Kind::Claude => Profile { launch: claude::launch, vendor: Some(&claude::VENDOR) },
        Kind::Codex => Profile { launch: codex::launch, vendor: Some(&codex::VENDOR) },
        Kind::Pi => Profile { launch: pi::launch, vendor: Some(&pi::VENDOR) },
        Kind::Opencode => Profile { launch: opencode::launch, vendor: Some(&opencode::VENDOR) },
        Kind::Gemini => Profile { launch: gemini::launch, vendor: Some(&gemini::VENDOR) },
        Kind::ClaudeAcp => Profile { launch: claude_acp::launch, vendor: Some(&claude_acp::VENDOR) },
        Kind::Acp => Profile { launch: acp::launch, vendor: None },
        Kind::Command => Profile { launch: command::launch, vendor: None },
        Kind::Script => Profile { launch: script::launch, vendor: None },
    }
}
