//! The three clocks that watch the model: `first_byte`, `idle` and `provider`. One runs at a time.

use super::clock::seconds;
use crate::job::Limits;
use crate::journal::LastProgress;
use crate::ledger::RunTime;
use crate::outcome::{Ending, Outcome, Reason};
use crate::time::exact;

/// What the model of one agent process did last, and since when it is awaited.
#[derive(Debug)]
pub struct Progress {
    last: Option<Step>,
    /// Since when the model has been expected to act.
    expected_since: RunTime,
    provider: Option<ProviderWait>,
    /// The agent has not started yet, so no clock runs.
    awaits_services: bool,
}

/// Something that counts as progress.
#[derive(Clone, Copy, Debug)]
struct Step {
    at: RunTime,
    what: &'static str,
}

/// The agent's retries of a model request.
#[derive(Debug)]
struct ProviderWait {
    since: RunTime,
    latest_notice: String,
}

impl Progress {
    pub fn starting(now: RunTime) -> Self {
        Self { last: None, expected_since: now, provider: None, awaits_services: false }
    }

    pub fn await_services(&mut self) {
        self.awaits_services = true;
    }

    pub fn awaits_services(&self) -> bool {
        self.awaits_services
    }

    pub fn made(&mut self, now: RunTime, what: &'static str) {
        self.last = Some(Step { at: now, what });
        self.expect(now);
    }

    /// The model is expected to act from now on, though it has made no progress.
    pub fn expect(&mut self, now: RunTime) {
        self.expected_since = now;
        self.provider = None;
    }

    /// Restarts `idle` alone: a wait for the provider goes on.
    pub fn restart_idle(&mut self, now: RunTime) {
        self.expected_since = now;
    }

    pub fn await_provider(&mut self, now: RunTime, notice: &str) {
        let since = self.provider.as_ref().map_or(now, |wait| wait.since);
        self.provider = Some(ProviderWait { since, latest_notice: notice.to_owned() });
    }

    pub fn awaits_provider(&self) -> bool {
        self.provider.is_some()
    }

    /// The clock that is running.
    pub fn limit(&self) -> Reason {
        match (&self.provider, self.last) {
            (Some(_), _) => Reason::Provider,
            (None, None) => Reason::FirstByte,
            (None, Some(_)) => Reason::Idle,
        }
    }

    /// When the clock that is running expires.
    pub fn deadline(&self, limits: &Limits) -> Option<RunTime> {
        match (&self.provider, self.last) {
            (Some(wait), _) => Some(wait.since + limits.provider.0?),
            (None, None) if self.awaits_services => None,
            (None, None) => Some(self.expected_since + limits.first_byte.0?),
            (None, Some(_)) => Some(self.expected_since + limits.idle.0?),
        }
    }

    /// The ending when the running clock expires. `awaited` names what `first_byte` was waiting for.
    pub fn timed_out(&self, limits: &Limits, awaited: &str) -> Ending {
        let (allowance, detail) = match (&self.provider, self.last) {
            (Some(wait), _) => {
                (limits.provider, format!("the provider kept failing: {}", wait.latest_notice))
            }
            (None, None) => (limits.first_byte, format!("still waiting for {awaited}")),
            (None, Some(step)) => (limits.idle, format!("the last was {}", step.what)),
        };
        let limit = self.limit();
        let waited = exact(allowance.0.unwrap_or_default());
        let message = format!("agent made no progress for {waited} (limits.{limit}); {detail}");
        Ending::at_limit(Outcome::TimedOut, limit, message)
    }

    pub fn describe(&self, now: RunTime) -> Option<LastProgress> {
        let step = self.last?;
        Some(LastProgress { what: step.what.into(), seconds_ago: seconds(now.since(step.at)) })
    }
}
