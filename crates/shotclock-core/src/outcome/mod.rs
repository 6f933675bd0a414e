//! Every way a run can end.

pub(crate) mod word;

use std::fmt;

use jiff::Timestamp;
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize, Serializer};

pub use self::word::Word;

/// The kind of ending, which decides the exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(transform = as_plain_enum)]
pub enum Outcome {
    Succeeded,
    Skipped,
    Invalid,
    AgentError,
    OverBudget,
    Blocked,
    Undelivered,
    TimedOut,
    RunnerError,
    Cancelled,
    /// An outcome of a later release.
    #[serde(skip)]
    Other(Word),
}

/// schemars wraps the names in a `oneOf` as soon as one variant holds data, even one that it skips.
fn as_plain_enum(schema: &mut Schema) {
    schema.remove("oneOf");
    schema.insert("type".into(), "string".into());
    schema.insert("enum".into(), Outcome::ALL.map(Outcome::as_str).as_slice().into());
}

impl Outcome {
    #[rustfmt::skip]
    pub const ALL: [Self; 10] = [
        Self::Succeeded, Self::Skipped, Self::Invalid, Self::AgentError, Self::OverBudget, Self::Blocked,
        Self::Undelivered, Self::TimedOut, Self::RunnerError, Self::Cancelled,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Succeeded => "succeeded",
            Self::Skipped => "skipped",
            Self::Invalid => "invalid",
            Self::AgentError => "agent_error",
            Self::OverBudget => "over_budget",
            Self::Blocked => "blocked",
            Self::Undelivered => "undelivered",
            Self::TimedOut => "timed_out",
            Self::RunnerError => "runner_error",
            Self::Cancelled => "cancelled",
            Self::Other(word) => word.as_str(),
        }
    }

    pub fn is_fine(self) -> bool {
        self.exit_code() == 0
    }

    /// `outcome/reason`, or the outcome alone.
    pub fn with_reason(self, reason: Option<Reason>) -> String {
        match reason {
            Some(reason) => format!("{self}/{reason}"),
            None => self.to_string(),
        }
    }

    pub fn exit_code(self) -> u8 {
        match self {
            Self::Succeeded | Self::Skipped => 0,
            Self::Invalid => 1,
            Self::AgentError => 3,
            Self::OverBudget => 4,
            Self::Blocked => 5,
            Self::Undelivered => 6,
            Self::TimedOut => 124,
            Self::RunnerError | Self::Other(_) => 125,
            Self::Cancelled => 130,
        }
    }
}

/// Why a run did not succeed. Recorded when the ending is decided, never inferred from an exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Attempts,
    NoTimeLeft,
    Tampered,

    Auth,
    Quota,
    /// The provider failed for good, or, in a timeout, kept the agent waiting too long.
    Provider,
    Crashed,
    Protocol,
    GaveUp,
    Failed,

    Cost,
    Tokens,
    Repeats,
    Output,
    Memory,
    Processes,
    Disk,

    Denied,

    Conflict,
    Uncommitted,
    Push,
    PullRequest,

    Total,
    Iteration,
    FirstByte,
    Idle,
    Tool,
    Background,
    Transport,
    Approval,

    Spawn,
    Sandbox,
    Setup,
    Validator,
    Hook,
    Storage,
    Audit,
    Lost,

    /// A reason of a later release.
    #[serde(skip)]
    Other(Word),
}

impl Reason {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Attempts => "attempts",
            Self::NoTimeLeft => "no_time_left",
            Self::Tampered => "tampered",
            Self::Auth => "auth",
            Self::Quota => "quota",
            Self::Provider => "provider",
            Self::Crashed => "crashed",
            Self::Protocol => "protocol",
            Self::GaveUp => "gave_up",
            Self::Failed => "failed",
            Self::Cost => "cost",
            Self::Tokens => "tokens",
            Self::Repeats => "repeats",
            Self::Output => "output",
            Self::Memory => "memory",
            Self::Processes => "processes",
            Self::Disk => "disk",
            Self::Denied => "denied",
            Self::Conflict => "conflict",
            Self::Uncommitted => "uncommitted",
            Self::Push => "push",
            Self::PullRequest => "pull_request",
            Self::Total => "total",
            Self::Iteration => "iteration",
            Self::FirstByte => "first_byte",
            Self::Idle => "idle",
            Self::Tool => "tool",
            Self::Background => "background",
            Self::Transport => "transport",
            Self::Approval => "approval",
            Self::Spawn => "spawn",
            Self::Sandbox => "sandbox",
            Self::Setup => "setup",
            Self::Validator => "validator",
            Self::Hook => "hook",
            Self::Storage => "storage",
            Self::Audit => "audit",
            Self::Lost => "lost",
            Self::Other(word) => word.as_str(),
        }
    }

    /// The job's key for a reason that is a limit.
    pub fn limit_key(self) -> String {
        if self == Self::Cost { "limits.cost_usd".into() } else { format!("limits.{self}") }
    }
}

/// Makes a unit enum print as the name that it has in JSON.
macro_rules! display_as_serialized {
    ($($name:ty),*) => {$(
        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                serde::Serialize::serialize(self, f)
            }
        }
    )*};
}
pub(crate) use display_as_serialized;

display_as_serialized!(Outcome, Reason);

impl Serialize for Outcome {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl Serialize for Reason {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl From<Word> for Outcome {
    fn from(word: Word) -> Self {
        Self::Other(word)
    }
}

impl From<Word> for Reason {
    fn from(word: Word) -> Self {
        Self::Other(word)
    }
}

/// How a run ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    #[serde(deserialize_with = "word::any")]
    pub outcome: Outcome,
    #[serde(default, deserialize_with = "word::any_or_null")]
    pub reason: Option<Reason>,
    pub message: String,
    /// The limit that stopped the agent or made it wrap up.
    #[serde(default, deserialize_with = "word::any_or_null")]
    pub stopped_by: Option<Reason>,
    /// When the usage limit resets that has ended the run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resets: Option<Timestamp>,
}

impl Ending {
    pub fn new(outcome: Outcome, reason: impl Into<Option<Reason>>, message: impl Into<String>) -> Self {
        Self { outcome, reason: reason.into(), message: message.into(), stopped_by: None, resets: None }
    }

    /// An ending that a limit brought about.
    pub fn at_limit(outcome: Outcome, limit: Reason, message: impl Into<String>) -> Self {
        Self { stopped_by: Some(limit), ..Self::new(outcome, limit, message) }
    }

    pub(crate) fn succeeded(was_checked: bool) -> Self {
        let message =
            if was_checked { "every check passed" } else { "the agent finished; the job has no checks" };
        Self::new(Outcome::Succeeded, None, message)
    }

    pub fn runner_error(reason: Reason, message: impl Into<String>) -> Self {
        Self::new(Outcome::RunnerError, reason, message)
    }

    pub fn cancelled(why: &str) -> Self {
        Self::new(Outcome::Cancelled, None, format!("cancelled {why}"))
    }

    pub fn expired() -> Self {
        Self::new(Outcome::TimedOut, Reason::Approval, "nobody decided in time (approvals.expires)")
    }

    pub fn tampered(what: &str) -> Self {
        let message = format!("files that the job relies on changed during the run: {what}");
        Self::new(Outcome::Invalid, Reason::Tampered, message)
    }
}

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

impl Exit {
    pub const SUCCESS: Self = Self::Code(0);
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exited with code {code}"),
            Self::Signal(signal) => write!(f, "was killed by signal {signal}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_schema_lists_the_known_outcomes_by_the_names_that_are_stored() {
        assert_eq!(schemars::schema_for!(Outcome).get("enum"), Some(&json!(Outcome::ALL)));
        for outcome in Outcome::ALL {
            assert_eq!(Outcome::deserialize(json!(outcome)).unwrap(), outcome);
        }
    }

    #[test]
    fn every_reason_in_the_schema_is_stored_under_that_name() {
        let schema = schemars::schema_for!(Reason);
        let mut names = Vec::new();
        for group in schema.get("oneOf").unwrap().as_array().unwrap() {
            match group["enum"].as_array() {
                Some(several) => names.extend(several),
                None => names.push(&group["const"]),
            }
        }
        assert!(names.contains(&&json!("lost")));
        for name in names {
            assert_eq!(Reason::deserialize(name).unwrap().as_str(), name);
        }
    }

    #[test]
    fn an_unknown_word_is_kept_in_an_ending_and_refused_elsewhere() {
        let stored = json!({ "outcome": "novel", "reason": "newer", "message": "", "stopped_by": "newer" });
        assert_eq!(json!(Ending::deserialize(&stored).unwrap()), stored);
        assert!(Outcome::deserialize(&stored["outcome"]).is_err());
        assert!(Reason::deserialize(&stored["reason"]).is_err());
    }
}
