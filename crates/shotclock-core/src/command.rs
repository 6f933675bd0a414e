//! What people ask of a run, and why a run may refuse.

use std::borrow::Borrow;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::approval::{self, Approval, Decision};
use crate::job::Kind;
use crate::text::list_some;
use crate::time::rough;

/// What a person asks of a run that has not ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    /// A message for the agent. A second with the same `id` does nothing.
    Send { id: Option<String>, text: String },
    /// A decision on the request `id`, or on the only one that is pending.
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

/// The index in `pending` of the request that a decision is for. `asked` is how many requests the run has had.
pub fn choose_request(
    pending: &[impl Borrow<Approval>],
    asked: usize,
    id: Option<&str>,
    decision: &Decision,
) -> Result<usize, CommandError> {
    let pending: Vec<&Approval> = pending.iter().map(Borrow::borrow).collect();
    let index = match id {
        Some(id) => find_request(&pending, asked, id)?,
        None => only_request(&pending)?,
    };
    let Approval { id, is_question, .. } = pending[index];
    match decision {
        Decision::Allow if *is_question => Err(CommandError::IsAQuestion { id: id.clone() }),
        Decision::Answer { .. } if !is_question => Err(CommandError::NotAQuestion { id: id.clone() }),
        _ => Ok(index),
    }
}

fn find_request(pending: &[&Approval], asked: usize, id: &str) -> Result<usize, CommandError> {
    if let Some(index) = pending.iter().position(|approval| approval.id == id) {
        Ok(index)
    } else if (1..=asked).any(|number| approval::id_of(number) == id) {
        Err(CommandError::AlreadyDecided { id: id.into() })
    } else {
        Err(CommandError::NoSuchRequest { id: id.into() })
    }
}

fn only_request(pending: &[&Approval]) -> Result<usize, CommandError> {
    match pending {
        [] => Err(CommandError::NothingPending),
        [_] => Ok(0),
        _ => {
            let names = pending.iter().map(|approval| format!("{} ({})", approval.id, approval.describe()));
            Err(CommandError::SeveralPending { pending: list_some(names) })
        }
    }
}
