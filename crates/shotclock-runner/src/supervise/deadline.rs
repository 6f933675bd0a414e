//! Telling the journal and the agent's shells when the iteration ends.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use shotclock_core::journal::Event;
use shotclock_core::outcome::Reason;
use tokio::time::Instant;

use crate::environment::{Announcement, Sandbox};
use crate::recorder::Recorder;

/// The time of day counts as having jumped once it is this far from the monotonic clock.
const MAX_DRIFT: SignedDuration = SignedDuration::from_secs(3);

/// An iteration's deadline on the monotonic clock, which the limits go by.
#[derive(Clone, Copy)]
pub(super) struct Deadline {
    pub iteration: u32,
    pub at: Instant,
    pub budget: Duration,
    pub limit: Reason,
}

impl Deadline {
    /// The deadline in Unix seconds. The time of day is read first and the sum is rounded down, so that the
    /// kill never comes before the announced second.
    fn in_unix_seconds(&self) -> i64 {
        (Timestamp::now() + self.left()).as_second()
    }

    fn left(&self) -> Duration {
        self.at.saturating_duration_since(Instant::now())
    }

    /// Whether the time of day has jumped since `announced`, as when a laptop wakes.
    pub fn has_drifted_from(&self, announced: Announcement) -> bool {
        !self.left().is_zero() && (self.in_unix_seconds() - announced.deadline).abs() >= MAX_DRIFT.as_secs()
    }

    /// Puts the deadline in the journal.
    pub fn record(&self, recorder: &Recorder) -> Announcement {
        let Self { iteration, limit, .. } = *self;
        let deadline = self.in_unix_seconds();
        let timeout_seconds = self.budget.as_secs();
        recorder.push(Event::Deadline { iteration, deadline, timeout_seconds, limit });
        Announcement { iteration, deadline, timeout_seconds }
    }

    /// Rewrites what the agent's shells and `shotclock left` read. Returns a warning.
    pub fn tell_shells(
        &self,
        sandbox: &Sandbox<'_>,
        announced: Announcement,
    ) -> shotclock_store::Result<Option<String>> {
        let environment = sandbox.environment();
        let run = sandbox.agent_variables(announced);
        environment.agent_files.announce(&run.with_dependents(&environment.plan.job.env.agent), self.left())
    }
}
