//! The time that an iteration has: `total` or `iteration`, whichever ends first.

use std::time::Duration;

use crate::job::Limits;
use crate::outcome::{Ending, Outcome, Reason};
use crate::time::{exact, rough};

#[derive(Clone, Copy, Debug)]
pub(super) struct Budget {
    pub limit: Reason,
    pub length: Duration,
    since: Duration,
}

impl Budget {
    pub fn starting(now: Duration, limits: &Limits) -> Self {
        match limits.iteration.0 {
            Some(length) if now + length < limits.total.0 => {
                Self { limit: Reason::Iteration, length, since: now }
            }
            _ => Self { limit: Reason::Total, length: limits.total.0, since: Duration::ZERO },
        }
    }

    pub fn deadline(&self) -> Duration {
        self.since + self.length
    }

    pub fn left(&self, now: Duration) -> Duration {
        self.deadline().saturating_sub(now)
    }

    /// An agent that fails this late has most likely failed because of the deadline.
    pub fn is_nearly_spent(&self, now: Duration) -> bool {
        self.left(now) <= self.length / 10
    }

    /// The timeout, with `detail` after its standard text.
    pub fn timed_out(&self, now: Duration, detail: Option<&str>) -> Ending {
        let spent = now.saturating_sub(self.since);
        // Whole seconds would put the end of a 1.5 s budget before its deadline.
        let spent = if self.length.subsec_millis() == 0 { rough(spent) } else { exact(spent) };
        let standard =
            format!("agent timed out after {spent} without completing (timeout: {})", exact(self.length));
        let message = detail.map_or(standard.clone(), |detail| format!("{standard}: {detail}"));
        Ending::at_limit(Outcome::TimedOut, self.limit, message)
    }
}
