//! The built-in rehearsal agent. It prints the neutral events themselves, one to a line.

mod file;

use serde::{Deserialize, Serialize};
use shotclock_core::agent::{AgentEvent, Reply};

pub use self::file::{Background, Fail, Script, Step};
use crate::lines::{Input, Lines, Protocol};
use crate::{Emit, Launch, Output, Setup};

/// The hidden subcommand that plays a script.
pub const SUBCOMMAND: &str = "play-script";

/// A line on the script agent's stdin.
#[derive(Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Told {
    Message(Message),
    /// To its one open request.
    Reply {
        reply: Reply,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Message {
    pub id: String,
    pub text: String,
}

/// A line on its stdout.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Line {
    /// It has taken up the oldest message.
    Heard {},
    Event(AgentEvent),
}

pub(crate) fn launch(setup: &Setup<'_>) -> Launch {
    let argv = vec![setup.own_program.display().to_string(), SUBCOMMAND.into()];
    let mut launch = Launch::new(argv, Lines::new(Rehearsal { unheard: 0 }, Input::default()));
    launch.argv.extend(setup.job.agent.script.iter().map(|script| script.display().to_string()));
    for (flag, path) in
        [("--sessions", setup.home), ("--task-logs", setup.task_logs), ("--shell-hook", setup.shell_hook)]
    {
        launch.option(flag, Some(path.display()));
    }
    launch.argv.extend(setup.resume.map(|id| format!("--resume={id}")));
    launch
}

struct Rehearsal {
    unheard: u32,
}

impl Protocol for Rehearsal {
    fn read_line(&mut self, line: &str, _: &mut Input, emit: Emit<'_>) -> serde_json::Result<()> {
        match serde_json::from_str(line)? {
            Line::Heard {} => self.unheard = self.unheard.saturating_sub(1),
            Line::Event(mut event) => {
                if let AgentEvent::TurnEnded(turn) = &mut event {
                    turn.message_pending = self.unheard > 0;
                }
                emit(Output::Event(event));
            }
        }
        Ok(())
    }

    fn send(&mut self, id: &str, text: &str, input: &mut Input) {
        self.unheard += 1;
        input.push(&Message { id: id.into(), text: text.into() });
    }

    fn reply(&mut self, _: &str, reply: &Reply, input: &mut Input) {
        input.push(&Told::Reply { reply: reply.clone() });
    }
}
