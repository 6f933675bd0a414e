//! The three clocks that watch the model: `first_byte`, `idle` and `provider`. One runs at a time.

use std::time::Duration;

use crate::job::Limits;
use crate::journal::LastProgress;
use crate::outcome::{Ending, Outcome, Reason};
use crate::time::exact;

#[derive(Debug)]
pub(super) struct Progress {
    last: Option<(Duration, &'static str)>,
    /// Since when the model has been expected to act.
    expected_since: Duration,
    /// The start of the wait for the provider, and its latest notice.
    provider: Option<(Duration, String)>,
}

impl Progress {
    pub fn starting(now: Duration) -> Self {
        Self { last: None, expected_since: now, provider: None }
    }

    pub fn made(&mut self, now: Duration, what: &'static str) {
        self.last = Some((now, what));
        self.expect(now);
    }

    /// Something other than progress has put the ball back in the model's court.
    pub fn expect(&mut self, now: Duration) {
        self.expected_since = now;
        self.provider = None;
    }

    /// Restarts `idle` alone: a wait for the provider goes on.
    pub fn restart_idle(&mut self, now: Duration) {
        self.expected_since = now;
    }

    pub fn await_provider(&mut self, now: Duration, notice: &str) {
        let since = self.provider.as_ref().map_or(now, |(since, _)| *since);
        self.provider = Some((since, notice.to_owned()));
    }

    pub fn awaits_provider(&self) -> bool {
        self.provider.is_some()
    }

    /// When the clock that is running expires. `excused` holds off `idle`.
    pub fn deadline(&self, limits: &Limits, excused: bool) -> Option<Duration> {
        match (&self.provider, self.last) {
            (Some((since, _)), _) => Some(*since + limits.provider.0?),
            (None, None) => Some(self.expected_since + limits.first_byte.0?),
            (None, Some(_)) if excused => None,
            (None, Some(_)) => Some(self.expected_since + limits.idle.0?),
        }
    }

    /// The ending when the running clock expires. `awaited` names what `first_byte` was waiting for.
    pub fn timed_out(&self, limits: &Limits, awaited: &str) -> Ending {
        let (limit, allowance, what) = match (&self.provider, self.last) {
            (Some((_, notice)), _) => {
                (Reason::Provider, limits.provider, format!("the provider kept failing: {notice}"))
            }
            (None, None) => (Reason::FirstByte, limits.first_byte, format!("still waiting for {awaited}")),
            (None, Some((_, last))) => (Reason::Idle, limits.idle, format!("the last was {last}")),
        };
        let waited = exact(allowance.0.unwrap_or_default());
        Ending::at_limit(
            Outcome::TimedOut,
            limit,
            format!("agent made no progress for {waited} (limits.{limit}); {what}"),
        )
    }

    pub fn describe(&self, now: Duration) -> Option<LastProgress> {
        self.last.map(|(at, what)| LastProgress {
            what: what.into(),
            seconds_ago: seconds(now.saturating_sub(at)),
        })
    }
}

/// Seconds for the record, to the millisecond.
pub(super) fn seconds(duration: Duration) -> f64 {
    duration.as_millis() as f64 / 1000.0
}
