//! The driver's clock, and how it relates to the run's.

use std::ops::Add;
use std::time::Duration;

use jiff::Timestamp;

use crate::ledger::{RunTime, Timesheet};

/// A moment on the driver's clock, which starts with the machine and never stops.
///
/// Teardowns and the timers of a pause go by this clock. Every other limit goes by [`RunTime`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct RealTime(Duration);

impl From<Duration> for RealTime {
    fn from(since_start: Duration) -> Self {
        Self(since_start)
    }
}

impl From<RealTime> for Duration {
    fn from(time: RealTime) -> Self {
        time.0
    }
}

impl Add<Duration> for RealTime {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration))
    }
}

/// The present moment, on both clocks and as a time of day.
#[derive(Debug)]
pub struct Clock {
    epoch: Timestamp,
    real: RealTime,
    time_of_day: Timestamp,
    now: RunTime,
    /// A pause has begun since the deadline was last announced.
    is_deadline_stale: bool,
}

impl Clock {
    pub fn new(epoch: Timestamp, timesheet: &Timesheet) -> Self {
        Self {
            epoch,
            real: RealTime::default(),
            time_of_day: epoch,
            now: timesheet.spent(epoch),
            is_deadline_stale: false,
        }
    }

    pub fn advance(&mut self, real: RealTime, timesheet: &Timesheet) {
        // All the events of one read come with the same time, so a flood seldom pays for the conversion.
        if real != self.real {
            self.real = real;
            self.time_of_day = self.time_of_day_at(real);
            self.now = timesheet.spent(self.time_of_day);
        }
    }

    pub fn now(&self) -> RunTime {
        self.now
    }

    pub fn real(&self) -> RealTime {
        self.real
    }

    pub fn time_of_day(&self) -> Timestamp {
        self.time_of_day
    }

    pub fn time_of_day_at(&self, real: RealTime) -> Timestamp {
        self.epoch.checked_add(real.0).unwrap_or(Timestamp::MAX)
    }

    /// When the run's clock shows `time`, if there is no further pause.
    pub fn real_time_of(&self, time: RunTime) -> RealTime {
        if time >= self.now {
            self.real + time.since(self.now)
        } else {
            RealTime(self.real.0.saturating_sub(self.now.since(time)))
        }
    }

    pub fn mark_deadline_stale(&mut self) {
        self.is_deadline_stale = true;
    }

    /// Returns whether a pause has moved the deadline since the last call.
    pub fn take_stale_deadline(&mut self) -> bool {
        std::mem::take(&mut self.is_deadline_stale)
    }
}

/// Seconds for the record, to the millisecond.
pub fn seconds(duration: Duration) -> f64 {
    duration.as_millis() as f64 / 1000.0
}
