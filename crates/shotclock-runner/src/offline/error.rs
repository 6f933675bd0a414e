//! Why something could not be done to a run.

use shotclock_client::control::ControlError;
use shotclock_core::command::CommandError;
use shotclock_core::job::JobError;
use shotclock_core::resumption::ResumeError;

use crate::export::LinkError;
use crate::lifecycle::StartError;

/// The messages name no flag or route. Each interface adds its own remedy.
#[derive(Debug, thiserror::Error)]
pub enum OfflineError {
    #[error("its batch has given the work of run {run} to {other} ({status}); look at that one")]
    ItemIsTaken { run: String, other: String, status: String },
    #[error(transparent)]
    Command(#[from] CommandError),
    #[error(transparent)]
    Resume(#[from] ResumeError),
    #[error(transparent)]
    Job(#[from] JobError),
    #[error(transparent)]
    Start(#[from] StartError),
    #[error(transparent)]
    Store(#[from] shotclock_store::Error),
    #[error(transparent)]
    Link(#[from] LinkError),
    #[error(transparent)]
    Control(#[from] ControlError),
    #[error("run {run} has ended ({message})")]
    HasEnded { run: String, message: String, can_resume: bool },
    #[error("run {run} has already ended: {status}")]
    NothingToCancel { run: String, status: String },
    #[error("the runner of {run} takes no command; it may be stopped, or running a hook")]
    TakesNoCommand { run: String },
    #[error(
        "run {run} has just been resumed by another command, has a shell open, or is running its on_end hook"
    )]
    Taken { run: String },
    #[error("run {run} is a copy, and nothing of it is running; do this where it was started")]
    IsACopy { run: String },
    #[error("run {run} has only its record here: it was pruned, or copied without its private folder")]
    OnlyARecord { run: String },
    #[error("the session and workspace of {run} were lost with its pod; start a new run")]
    SessionLost { run: String },
    #[error("the decision on {id} is stored, but the run stays parked until a resume can start it: {why}")]
    StaysParked { id: String, why: Box<Self> },
}

pub(super) type Result<T> = std::result::Result<T, OfflineError>;
