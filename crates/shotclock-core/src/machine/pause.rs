//! The run's own time, which stands still during a pause. Every limit goes by it.

use std::time::Duration;

#[derive(Debug, Default)]
pub(super) struct Watch {
    /// The driver's time.
    pub real: Duration,
    /// What earlier runners have spent.
    head_start: Duration,
    paused: Duration,
    stopped_at: Option<Duration>,
}

impl Watch {
    pub fn after(spent: Duration) -> Self {
        Self { head_start: spent, ..Self::default() }
    }

    pub fn now(&self) -> Duration {
        self.head_start + self.stopped_at.unwrap_or(self.real) - self.paused
    }

    /// When the driver's clock will show that this one has got to `time`, if there is no further pause.
    pub fn real_time_of(&self, time: Duration) -> Duration {
        (self.real + time).saturating_sub(self.now())
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped_at.is_some()
    }

    pub fn stop(&mut self) {
        self.stopped_at.get_or_insert(self.real);
    }

    /// Returns whether it was stopped.
    pub fn start(&mut self) -> bool {
        self.stopped_at.take().map(|since| self.paused += self.real - since).is_some()
    }
}
