//! The events in a run's journal.

use std::collections::BTreeMap;
use std::path::PathBuf;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::delivery::{Base, Changes, Delivery};
use crate::agent::{Call, CallResult, Failure, Json, Task};
use crate::approval::{Approval, Decision};
use crate::batch::Item;
use crate::fallback::AttemptStart;
use crate::follow_up::StartingPoint;
use crate::hooks::Hook;
use crate::job::{Kind, Login, Mode};
use crate::outcome::{Ending, Exit, Outcome, Reason, display_as_serialized, word};
use crate::resources::Peak;
use crate::review::ReviewVerdict;
use crate::usage::{StoredUsage, Usage};

/// The version of the run folder's layout and of its journal.
pub const FORMAT: u32 = 1;

/// What one line of the journal says.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    RunStarted(Box<RunStart>),
    /// A hook has finished. `exit` is absent when it could not start or was stopped.
    Hook {
        hook: Hook,
        exit: Option<Exit>,
        output: String,
    },
    /// `setup.command` begins.
    SetupStarted,
    /// It has finished. `exit` is absent when it could not start or was stopped.
    SetupEnded {
        exit: Option<Exit>,
        output: String,
    },
    /// Work of the runner's own on files has taken a while, and goes on.
    FileWork(FileWork),
    /// An iteration begins and is told when it must end, or a pause has moved that.
    Deadline {
        iteration: u32,
        deadline: i64,
        timeout_seconds: u64,
        #[serde(deserialize_with = "word::any")]
        limit: Reason,
    },
    AgentStarted {
        pid: u32,
        resumed: bool,
    },
    Session {
        session_id: String,
        /// The model that the agent names, or else the job's.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        model: Option<String>,
    },
    MessageSent {
        purpose: Purpose,
        text: String,
    },
    Text {
        text: String,
        /// The call that started the subagent which speaks.
        #[serde(skip_serializing_if = "Option::is_none")]
        parent: Option<String>,
    },
    /// As much of the model's thinking as the agent shows.
    Reasoning {
        text: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        parent: Option<String>,
    },
    ToolStarted(Call),
    ToolEnded(CallResult),
    ToolDenied {
        tool: String,
    },
    Tasks {
        tasks: Vec<Task>,
    },
    TaskEnded(CallResult),
    /// Usage since the last such event.
    Usage(#[serde(deserialize_with = "StoredUsage::deserialize")] Usage),
    ProviderWait {
        notice: String,
    },
    TurnEnded {
        text: Option<String>,
        failure: Option<Failure>,
    },
    Activity {
        activity: Activity,
    },
    /// A limit has stopped the agent.
    Stopped(Box<Stop>),
    AgentExited {
        exit: Exit,
    },
    Validation(Box<Validation>),
    /// Another agent, or the same one with other settings, takes the run over.
    AttemptStarted(Box<AttemptStart>),
    /// A reviewer starts on the change that has passed the other checks.
    ReviewStarted {
        agent: Kind,
        model: Option<String>,
    },
    /// The reviewer's usage since the last such event.
    ReviewUsage(#[serde(deserialize_with = "StoredUsage::deserialize")] Usage),
    /// The reviewer is gone.
    ReviewEnded {
        verdict: Option<ReviewVerdict>,
    },
    /// A message from outside has been stored.
    MessageAccepted {
        id: Option<String>,
        text: String,
    },
    ApprovalRequested(Box<Approval>),
    ApprovalResolved {
        id: String,
        #[serde(flatten)]
        decision: Decision,
        /// The process that asked is gone, so this waits for the agent to make the call again.
        is_stored: bool,
    },
    /// A stored decision has answered a call.
    ApprovalUsed {
        id: String,
    },
    /// A clock has run out, and the agent is interrupted instead of stopped.
    Recovery {
        #[serde(deserialize_with = "word::any")]
        limit: Reason,
        message: String,
    },
    QuotaWait {
        until: Timestamp,
    },
    RunParked {
        expires: Timestamp,
        /// The agent has kept its call, and will make it again by itself.
        is_deferred: bool,
    },
    RunResumed {
        /// The keys that were set anew, as `KEY=VALUE`.
        changes: Vec<String>,
        /// The person who resumes the run has something to tell the agent.
        #[serde(default)]
        has_message: bool,
        /// The agent is to have a new session.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_fresh: bool,
    },
    /// The run waits for a server to start it, or to take it up again.
    RunQueued {
        /// The keys that were set anew, as `KEY=VALUE`.
        changes: Vec<String>,
        /// What the person who resumes it tells the agent.
        prompt: Option<String>,
        /// The agent is to have a new session.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_fresh: bool,
    },
    /// The work that has passed becomes an earlier part of the run, and a new part begins.
    FollowUp {
        from: StartingPoint,
        /// What the person has asked the agent for.
        prompt: Option<String>,
    },
    /// A person has applied an earlier part, or taken it back. The first part is 1.
    PartApplied {
        part: usize,
        applied: bool,
    },
    /// A person has opened a shell in the resting run's copy, or run `command` there.
    ShellStarted {
        command: Vec<String>,
    },
    /// `exit` is absent when the shell could not start or was stopped.
    ShellEnded {
        exit: Option<Exit>,
        /// The person has edited the copy that a resume goes on in.
        has_edited: bool,
    },
    /// Only now is it known where a queued run works, and how it signs in.
    RunDequeued {
        workspace: PathBuf,
        login: Option<Login>,
    },
    Refused(Refusal),
    /// Replaces any earlier one.
    Peak(Peak),
    Base(Base),
    /// Replaces any earlier one.
    Changes(Changes),
    /// The work has passed, and is on its way to the job's branch.
    DeliveryStarted {
        branch: String,
    },
    /// Replaces any earlier one. It can follow `run_ended`, since a person may apply or undo the change then.
    Delivery(Delivery),
    /// The SHA-256 of files in the run's folder, by path. They replace all that were listed `under` a folder.
    Files {
        under: Option<String>,
        files: BTreeMap<String, String>,
    },
    Warning {
        message: String,
    },
    RunEnded(Ending),
    /// An event of a later release.
    #[serde(other)]
    Unknown,
}

impl Event {
    pub fn warning(message: impl Into<String>) -> Self {
        Self::Warning { message: message.into() }
    }

    /// Whether this event must be on the disk, and not only in its cache, before the run goes on.
    pub fn is_decision(&self) -> bool {
        match self {
            Self::RunStarted(_)
            | Self::Stopped(_)
            | Self::Validation(_)
            | Self::DeliveryStarted { .. }
            | Self::AttemptStarted(_)
            | Self::Delivery(_)
            | Self::FollowUp { .. }
            | Self::PartApplied { .. }
            | Self::ShellStarted { .. }
            | Self::ShellEnded { .. }
            | Self::MessageAccepted { .. }
            | Self::ApprovalRequested(_)
            | Self::ApprovalResolved { .. }
            | Self::ApprovalUsed { .. } => true,
            _ => self.brings_to_rest() || self.takes_up(),
        }
    }

    /// Whether the run has no runner from here on.
    pub fn brings_to_rest(&self) -> bool {
        matches!(self, Self::RunQueued { .. } | Self::RunParked { .. } | Self::RunEnded(_))
    }

    /// Whether a new runner has the run from here on.
    pub fn takes_up(&self) -> bool {
        matches!(self, Self::RunResumed { .. } | Self::RunDequeued { .. })
    }

    /// The input of the call that this event is about.
    pub(super) fn input_mut(&mut self) -> Option<&mut Json> {
        match self {
            Self::ToolStarted(call) => Some(&mut call.input),
            Self::ApprovalRequested(approval) => Some(&mut approval.input),
            _ => None,
        }
    }

    /// Whether the event holds an outcome or a reason of a later release.
    pub(super) fn has_unknown_word(&self) -> bool {
        let is_unknown = |reason: Reason| matches!(reason, Reason::Other(_));
        match self {
            Self::Deadline { limit, .. } | Self::Recovery { limit, .. } => is_unknown(*limit),
            Self::Stopped(stop) => is_unknown(stop.limit),
            Self::TurnEnded { failure: Some(failure), .. } => is_unknown(failure.reason),
            Self::RunEnded(ending) => {
                matches!(ending.outcome, Outcome::Other(_))
                    || ending.reason.is_some_and(is_unknown)
                    || ending.stopped_by.is_some_and(is_unknown)
            }
            _ => false,
        }
    }
}

/// What a journal's first line says about its run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunStart {
    pub format: u32,
    pub version: String,
    pub run: String,
    pub name: Option<String>,
    pub agent: Kind,
    /// The job's `agent.model`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    pub login: Option<Login>,
    pub sandbox: Mode,
    pub workspace: PathBuf,
    pub max_iterations: u32,
    /// The W3C trace context of whoever asked for the run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub batch: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub item: Option<Item>,
}

/// How far the runner has got with a task on files. Git's part of the task is not counted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileWork {
    /// Such as "make a clean copy".
    pub task: String,
    pub listed_files: u64,
    pub copied_bytes: u64,
}

/// Something that the sandbox kept from the agent or its check.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Refusal {
    /// A host, a port or a path.
    pub what: String,
    /// The line of a job file that would allow it.
    pub allow: String,
    /// The same as a flag, where it has one of its own.
    pub flag: Option<String>,
}

/// Why the runner wrote to the agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    Prompt,
    Feedback,
    WrapUp,
    ReportRequest,
    TaskEnded,
    LastCall,
    Steer,
    Decision,
    Recovery,
    Resume,
}

/// What the run is waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    /// The model or, while a call is open, a tool.
    Working,
    Background,
    Provider,
    Validation,
    /// The clocks stand still, for a person.
    Waiting,
    /// The same, for a usage limit to reset.
    Quota,
    Stopping,
}

/// What was going on at the moment when a limit stopped the agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Stop {
    #[serde(deserialize_with = "word::any")]
    pub limit: Reason,
    pub open_calls: Vec<OpenCall>,
    pub last_progress: Option<LastProgress>,
    pub processes: Vec<Process>,
}

/// A call that had not returned, and how long it had been open.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OpenCall {
    pub id: String,
    pub call: String,
    pub seconds: f64,
}

/// The agent's last sign of life.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LastProgress {
    pub what: String,
    pub seconds_ago: f64,
}

/// A process in the agent's tree.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Process {
    pub pid: u32,
    pub command: String,
}

/// The steps of a judgement, in their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Check {
    Output,
    Protect,
    Only,
    Change,
    Report,
    Schema,
    Command,
    Hidden,
    Script,
    Review,
}

display_as_serialized!(Activity, Check, Purpose);

/// The verdict on one iteration's output.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Validation {
    pub iteration: u32,
    pub passed: bool,
    /// The check that failed, and what it said.
    pub check: Option<Check>,
    pub message: Option<String>,
    #[serde(flatten)]
    pub report: Option<ValidReport>,
}

/// A report that passed every check.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ValidReport {
    /// The copy's path within the run's folder.
    pub report: PathBuf,
    pub summary: Option<String>,
}
