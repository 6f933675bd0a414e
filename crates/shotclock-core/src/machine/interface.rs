//! What the machine is told, and what it asks of its driver.

use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;

use crate::agent::{AgentEvent, Reply, Turn};
use crate::journal::{Check, Event, Purpose, Stop, ValidReport};
use crate::ledger::Ledger;
use crate::outcome::{Ending, Exit, Reason};
use crate::resources::Reading;

/// How long a process may outlive SIGKILL, as one that is stuck in the kernel does.
pub const KILL_TIMEOUT: Duration = Duration::from_secs(10);

/// What the machine needs to know of its surroundings, beyond the job.
#[derive(Clone, Debug, Default)]
pub struct Briefing {
    /// Where the agent writes its report.
    pub report: PathBuf,
    pub schema: Option<String>,
    pub workspace: PathBuf,
    /// The time of day when the driver's clock was at zero.
    pub epoch: Timestamp,
    /// What the agent of an earlier runner said last.
    pub last_words: Option<String>,
    /// The run reviews another. Its report then counts only if the agent has neither failed nor been stopped.
    pub is_reviewer: bool,
}

/// Where a run stands when a machine gets it.
#[derive(Clone, Debug, Default)]
pub struct Handover {
    /// The fold of the whole journal, with the event by which this runner took the run up.
    pub ledger: Ledger,
    /// What the person who resumes the run tells the agent.
    pub message: Option<String>,
    /// What [`Input::Wrote`] would say now.
    pub bytes_written: u64,
}

/// Something that has happened.
#[derive(Clone, Debug)]
pub enum Input {
    /// The agent's own program has started, so any wait for the job's services is over.
    ServicesReady,
    /// Anything from the adapter but the end of a turn.
    Agent(AgentEvent),
    /// `concluded` says that the agent has written its report or given up.
    TurnEnded { turn: Turn, concluded: bool },
    /// `last_words` is the end of the agent's stderr.
    AgentExited { exit: Exit, last_words: String },
    /// The agent and all of its descendants have exited.
    TreeGone,
    /// The answer to [`Action::Notify`].
    Notified,
    /// The answer to [`Action::Judge`].
    Judged(Verdict),
    /// An event for the journal, from the review that is under way.
    Reviewer(Box<Event>),
    /// The answer to [`Action::Sample`]: the processor time that the agent's descendants have used.
    Sampled { cpu: Duration },
    /// The size of the journal and the logs.
    Wrote { bytes: u64 },
    /// What the agent, its checks and the run's other programs use of the machine.
    Measured(Reading),
    /// The run's batch lets it spend no more.
    BatchStopped(Ending),
    /// A cancel, or a fault of the runner's: end the run without judging it.
    Abort(Ending),
    /// Skip what is left of the grace.
    Hurry,
}

/// Something for the driver to do. The order of actions matters.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Add an event to the journal.
    Record(Event),
    /// Record [`Event::Stopped`], adding the live processes.
    RecordStop(Stop),
    /// Record [`Event::Deadline`] and tell the agent's tools of it. For a new iteration, empty the output folder.
    Announce { is_new: bool, iteration: u32, deadline: Duration, budget: Duration, limit: Reason },
    /// Start the agent, in the session `resume` or in a new one, and record [`Event::AgentStarted`].
    Launch { resume: Option<String> },
    /// Record [`Event::MessageSent`], and write the message to the agent.
    Send { purpose: Purpose, text: String },
    /// Answer a request of the agent's.
    Reply { request: String, reply: Reply },
    /// Post to the webhook, and run `on_approval`.
    Notify { approval: String },
    /// End the turn, and keep the session.
    Interrupt,
    /// Measure the agent's descendants.
    Sample,
    /// Judge the output.
    Judge { iteration: u32, scope: JudgeScope },
    /// Have the change that has just passed reviewed. The answer is [`Input::Judged`].
    Review(ReviewBudget),
    /// Stop the check that is running. The judgement still gives a verdict.
    InterruptJudge,
    /// Send SIGTERM to the agent's tree.
    Terminate,
    /// Send SIGKILL to the agent's tree.
    Kill,
    /// Record [`Event::RunParked`]. `expires_in` is how much longer people may take.
    Park { expires_in: Duration, is_deferred: bool },
    /// Record [`Event::RunEnded`].
    Finish(Ending),
}

/// What a reviewer may spend.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ReviewBudget {
    /// On the driver's clock.
    pub deadline: Duration,
    pub cost_usd: Option<f64>,
    pub tokens: Option<u64>,
}

/// How much a judgement covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JudgeScope {
    /// Copy the output and run every check.
    Everything,
    /// Copy the output and look for tampering, for an iteration that cannot win.
    KeepOnly,
    /// Compare the protected paths once more, after a pass and the teardown.
    Protected,
}

/// What a judgement has found.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Passed(Option<ValidReport>),
    /// A defect in the output: the only verdict that can earn a retry.
    Failed {
        check: Check,
        message: String,
    },
    /// The check was stopped before it finished. `output` is what it had printed.
    Interrupted {
        check: Check,
        output: String,
    },
    /// The agent has given up, for this reason.
    GaveUp(String),
    /// Names the files that changed.
    Tampered(String),
    /// The runner could not judge.
    Broken(Ending),
}
