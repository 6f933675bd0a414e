//! The time that an iteration has: `total` or `iteration`, whichever ends first.

use std::time::Duration;

use crate::job::Limits;
use crate::ledger::RunTime;
use crate::outcome::{Ending, Outcome, Reason};
use crate::time::{exact, rough};

/// The limit that ends an iteration, and the stretch of the run's time that it covers.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    limit: Reason,
    length: Duration,
    since: RunTime,
}

impl Budget {
    /// The budget of an iteration that begins at `began`.
    pub fn starting(began: RunTime, limits: &Limits) -> Self {
        let total = Self { limit: Reason::Total, length: limits.total.0, since: RunTime::START };
        match limits.iteration.0 {
            Some(length) if began + length < total.deadline() => {
                Self { limit: Reason::Iteration, length, since: began }
            }
            _ => total,
        }
    }

    pub fn limit(&self) -> Reason {
        self.limit
    }

    pub fn length(&self) -> Duration {
        self.length
    }

    pub fn deadline(&self) -> RunTime {
        self.since + self.length
    }

    pub fn left(&self, now: RunTime) -> Duration {
        self.deadline().since(now)
    }

    /// An agent that fails this late has most likely failed because of the deadline.
    pub fn is_nearly_spent(&self, now: RunTime) -> bool {
        self.left(now) <= self.length / 10
    }

    /// The timeout, with `detail` after its standard text.
    pub fn timed_out(&self, now: RunTime, detail: Option<&str>) -> Ending {
        let spent = now.since(self.since);
        // Whole seconds would put the end of a 1.5 s budget before its deadline.
        let spent = if self.length.subsec_millis() == 0 { rough(spent) } else { exact(spent) };
        let mut message =
            format!("agent timed out after {spent} without completing (timeout: {})", exact(self.length));
        if let Some(detail) = detail {
            message += ": ";
            message += detail;
        }
        Ending::at_limit(Outcome::TimedOut, self.limit, message)
    }
}
