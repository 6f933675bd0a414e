//! The interface between the runner and one process of an agent.

use shotclock_core::agent::{AgentEvent, Reply};

/// The runner's side of an agent's protocol, for the life of one process.
///
/// Any call may queue bytes for the agent, so each is followed by [`Self::take_input`].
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

    /// Queues the reply to a request from [`AgentEvent::Asked`].
    fn reply(&mut self, request: &str, reply: &Reply);

    /// Asks the agent to end its turn and the calls in it, but not to exit.
    fn interrupt(&mut self) {}

    /// What is to be written to the agent's stdin.
    fn take_input(&mut self) -> Vec<u8>;

    /// Whether stdin is closed once the prompt is written.
    fn closes_input(&self) -> bool {
        false
    }
}

/// Receives an adapter's output as it is translated, so that a flood is never collected first.
pub type Emit<'a> = &'a mut dyn FnMut(Output<'_>);

/// What an adapter makes of the agent's stdout.
#[derive(Debug, PartialEq)]
pub enum Output<'a> {
    Event(AgentEvent),
    /// A line that is no part of the protocol.
    Stray(&'a str),
    /// The agent's own version.
    Version(&'a str),
    /// A line longer than [`MAX_LINE_BYTES`](crate::MAX_LINE_BYTES) is being skipped.
    Overlong,
}

impl From<AgentEvent> for Output<'_> {
    fn from(event: AgentEvent) -> Self {
        Self::Event(event)
    }
}
