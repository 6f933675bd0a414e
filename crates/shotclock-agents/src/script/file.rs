//! The file that tells the script agent what to do.

use std::path::Path;

use serde::Deserialize;
use shotclock_core::job::JobError;
use shotclock_core::outcome::Reason;
use shotclock_core::time::Period;
use shotclock_core::usage::Usage;

/// A whole script.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Script {
    /// Each message from the runner plays the next turn.
    #[serde(rename = "turn")]
    pub turns: Vec<Turn>,
}

/// What the agent does in answer to one message.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Turn {
    pub steps: Vec<Step>,
}

/// One thing that the agent does.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Say(String),
    /// Shell text, run as a tool call.
    Run(String),
    /// The text of the report.
    Report(String),
    Background(Background),
    /// A question for a person.
    Ask(String),
    /// Steady progress with nothing to show.
    Think(Period),
    /// Silence.
    Sleep(Period),
    /// Silence for ever.
    Hang(bool),
    /// Silence until the runner's next message, which joins this turn.
    Listen(bool),
    Usage(Usage),
    /// A notice that the provider is failing.
    ProviderWait(String),
    /// The name of a tool that the agent's own settings refuse.
    Denied(String),
    /// Ends the turn with an error.
    Fail(Fail),
    /// Ends the process.
    Exit(u8),
}

/// Shell text that is left running as a background task.
#[derive(Debug, Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "a table such as { run = \"make serve\", description = \"server\" }"
)]
pub struct Background {
    pub run: String,
    pub description: Option<String>,
}

/// The error that a turn ends with.
#[derive(Debug, Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "a table such as { message = \"overloaded\", reason = \"provider\" }"
)]
pub struct Fail {
    pub message: String,
    #[serde(default)]
    reason: FailReason,
    pub resets_in: Option<Period>,
}

/// The reasons that a script can fail for.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum FailReason {
    Auth,
    Quota,
    Provider,
    Protocol,
    #[default]
    Failed,
}

impl Fail {
    pub fn reason(&self) -> Reason {
        match self.reason {
            FailReason::Auth => Reason::Auth,
            FailReason::Quota => Reason::Quota,
            FailReason::Provider => Reason::Provider,
            FailReason::Protocol => Reason::Protocol,
            FailReason::Failed => Reason::Failed,
        }
    }
}

impl Script {
    pub fn parse(path: &Path, source: &str) -> Result<Self, JobError> {
        toml::from_str(source).map_err(|error| JobError::in_toml(path, source, &error))
    }
}
