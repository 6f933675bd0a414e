//! What people ask of a run, and why a run may refuse.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::approval::Decision;
use crate::job::Kind;
use crate::time::rough;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    Send { id: Option<String>, text: String },
    Decide { id: Option<String>, decision: Decision },
}

/// Why a command was refused. The messages name no flag or route: each interface adds its own remedy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum CommandError {
    #[error("nothing is waiting for a decision")]
    NothingPending,
    #[error("several requests are pending; name one of {pending}")]
    SeveralPending { pending: String },
    #[error("there is no request {id}")]
    NoSuchRequest { id: String },
    #[error("{id} has already been decided or withdrawn")]
    AlreadyDecided { id: String },
    #[error("{id} is a question")]
    IsAQuestion { id: String },
    #[error("{id} is not a question")]
    NotAQuestion { id: String },
    #[error("a `{kind}` agent takes no message after its prompt")]
    TakesNoMessages { kind: Kind },
    #[error("the run takes no more than {max} message(s) (steer.max)")]
    TooManyMessages { max: u32 },
    #[error("only {} is left (validate.min_remaining)", rough(*left))]
    TooLittleTime { left: Duration },
    #[error("the run is ending")]
    RunIsEnding,
    #[error("an agent cannot command its own run")]
    FromOwnAgent,
    #[error("the journal cannot be written")]
    NotStored,
    #[error("the run's agent has not started yet; try again once it is running")]
    AgentNotStarted,
    #[error("the run's pod is starting; try again once it is running")]
    PodIsStarting,
    #[error("the run's link is down, and it was not delivered; try again")]
    NotDelivered,
    #[error("the run's link is down, and it may or may not have arrived; try again")]
    DeliveryUnknown,
    /// The words of a runner of another release, which a server relays as they stand.
    #[error("{0}")]
    #[serde(untagged)]
    Other(String),
}
