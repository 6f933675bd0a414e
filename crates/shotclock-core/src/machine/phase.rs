//! What a run is doing. Each phase carries the data that only it needs.

use super::interface::JudgeScope;
use super::parts::RealTime;
use crate::ledger::RunTime;
use crate::outcome::Ending;

/// A wait for a person is no phase: a request can be pending beside any work, a judgement included.
#[derive(Debug)]
pub(super) enum Phase {
    /// A turn is under way, or a message has asked for one.
    Working,
    /// A clock has run out, and the agent has been asked to end its turn. It then gets `message`.
    Interrupting {
        until: RunTime,
        message: String,
    },
    /// The run is about to park, and the agent has been asked to put its call aside.
    Deferring {
        until: RealTime,
    },
    /// A usage limit has cut the turn short.
    AwaitingQuota {
        until: RealTime,
    },
    /// The turn has ended, and background tasks are awaited.
    AwaitingTasks,
    /// The turn has ended, and what follows it waits for a pending request or a queued message.
    Blocked(Conclusion),
    Judging {
        judgement: Judgement,
        timeout: JudgeTimeout,
    },
    /// The tree is being ended. Every way of stopping comes through here.
    Closing(Next),
    Ended,
}

/// Whether the agent has written its report or given up by the end of a turn.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Conclusion {
    Concluded,
    Open,
}

impl From<bool> for Conclusion {
    fn from(concluded: bool) -> Self {
        if concluded { Self::Concluded } else { Self::Open }
    }
}

/// Why the output is judged, and so what the verdict can lead to.
#[derive(Clone, Debug)]
pub(super) enum Judgement {
    /// The agent has had its turn, and a defect may earn it another.
    Attempt,
    /// A limit has stopped the agent. The run ends with `stop`, unless a valid report wins.
    AfterStop { stop: Ending, scope: JudgeScope },
    /// The output has passed. The run ends with `success` if the protected paths hold after the teardown.
    Recheck { success: Ending, stop: Option<Ending> },
}

impl Judgement {
    pub fn scope(&self) -> JudgeScope {
        match self {
            Self::Attempt => JudgeScope::Everything,
            Self::AfterStop { scope, .. } => *scope,
            Self::Recheck { .. } => JudgeScope::Protected,
        }
    }

    /// The ending of the limit that has stopped the agent, if one has.
    pub fn stop(&self) -> Option<&Ending> {
        match self {
            Self::Attempt => None,
            Self::AfterStop { stop, .. } => Some(stop),
            Self::Recheck { stop, .. } => stop.as_ref(),
        }
    }
}

/// What happens to a judgement that has given no verdict, and when.
#[derive(Clone, Copy, Debug)]
pub(super) enum JudgeTimeout {
    InterruptAt(RunTime),
    AbandonAt(RunTime),
    /// The checks have passed, and a reviewer has until then.
    ReviewUntil(RunTime),
}

impl JudgeTimeout {
    pub fn at(self) -> RunTime {
        match self {
            Self::InterruptAt(at) | Self::AbandonAt(at) | Self::ReviewUntil(at) => at,
        }
    }
}

/// What follows once the tree is gone.
#[derive(Debug)]
pub(super) enum Next {
    Judge(Judgement),
    /// The next iteration, in a new process.
    Retry,
    /// The same iteration in a new session, because the old one could not be resumed.
    FreshStart,
    /// The same iteration and session in a new process, which gets this message.
    Relaunch(String),
    Park {
        is_deferred: bool,
    },
    Finish(Ending),
}

impl Phase {
    /// Whether the agent is in a turn or between two, and its output is not being judged.
    pub fn is_agents_move(&self) -> bool {
        match self {
            Self::Working
            | Self::Interrupting { .. }
            | Self::Deferring { .. }
            | Self::AwaitingQuota { .. }
            | Self::AwaitingTasks
            | Self::Blocked(_) => true,
            Self::Judging { .. } | Self::Closing(_) | Self::Ended => false,
        }
    }

    /// The judgement that is under way, or that follows the teardown.
    pub fn judgement(&self) -> Option<&Judgement> {
        match self {
            Self::Closing(Next::Judge(judgement)) | Self::Judging { judgement, .. } => Some(judgement),
            _ => None,
        }
    }

    /// Whether the agent has ended its turn, and the run waits for something before it goes on.
    pub fn is_between_turns(&self) -> bool {
        matches!(self, Self::AwaitingTasks | Self::Blocked(_))
    }

    /// Whether the agent still has its chance: it is not being stopped, and nothing is decided.
    pub fn is_live(&self) -> bool {
        self.is_agents_move() || matches!(self, Self::Judging { judgement: Judgement::Attempt, .. })
    }

    /// Whether the run is live, or is between one agent process and the next.
    pub fn will_continue(&self) -> bool {
        self.is_live()
            || matches!(
                self,
                Self::Closing(Next::Retry | Next::FreshStart | Next::Relaunch(_) | Next::Park { .. })
            )
    }
}
