//! The built-in rehearsal agent. It prints the neutral events themselves, one to a line.

mod file;

use serde::{Deserialize, Serialize};
use shotclock_core::agent::{AgentEvent, Reply};

pub use self::file::{Background, Fail, Script, Step};
use crate::adapter::Emit;
use crate::launch::{Launch, Setup};
use crate::lines::{Input, Lines, Protocol};

/// The hidden subcommand that plays a script.
pub const SUBCOMMAND: &str = "play-script";

/// A line on the script agent's stdin.
#[derive(Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum InputLine {
    Message(Message),
    /// The reply to the agent's one open request.
    Reply {
        reply: Reply,
    },
}

/// A message from the runner, which plays the next turn.
#[derive(Debug, Serialize, Deserialize)]
pub struct Message {
    pub id: String,
    pub text: String,
}

/// A line on the script agent's stdout.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Line {
    /// The agent has taken up the oldest message.
    MessageTaken {},
    Event(AgentEvent),
}

pub(crate) fn launch(setup: &Setup<'_>) -> Launch {
    let argv = vec![setup.own_program.display().to_string(), SUBCOMMAND.into()];
    let mut launch = Launch::new(argv, Lines::new(ScriptAgent::default(), Input::default()));
    if let Some(script) = &setup.job.agent.script {
        launch.argv.push(script.display().to_string());
    }
    launch.option("--sessions", setup.home.display());
    launch.option("--task-logs", setup.task_logs.display());
    launch.option("--shell-hook", setup.shell_hook.display());
    if let Some(session) = setup.resume {
        launch.argv.push(format!("--resume={session}"));
    }
    launch
}

/// The state of the conversation with one process of the script agent.
#[derive(Default)]
struct ScriptAgent {
    /// How many messages the agent has not taken up yet.
    pending_messages: u32,
}

impl Protocol for ScriptAgent {
    fn read_line(&mut self, line: &str, _: &mut Input, emit: Emit<'_>) -> serde_json::Result<()> {
        match serde_json::from_str(line)? {
            Line::MessageTaken {} => self.pending_messages = self.pending_messages.saturating_sub(1),
            Line::Event(mut event) => {
                if let AgentEvent::TurnEnded(turn) = &mut event {
                    turn.message_pending = self.pending_messages > 0;
                }
                emit(event.into());
            }
        }
        Ok(())
    }

    fn send(&mut self, id: &str, text: &str, input: &mut Input) {
        self.pending_messages += 1;
        input.push(&Message { id: id.into(), text: text.into() });
    }

    fn reply(&mut self, _: &str, reply: &Reply, input: &mut Input) {
        input.push(&InputLine::Reply { reply: reply.clone() });
    }
}
