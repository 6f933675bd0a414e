//! Continues a keeper that has been stopped.
//!
//! SIGSTOP cannot be blocked, and a stopped keeper would report no exit, hold no deadline and miss the
//! runner's death. So a keeper keeps putting off a timer that sends it SIGCONT, which then fires only
//! if the keeper has stood still.

use std::time::Duration;

use rustix::event::{PollFd, Timespec, poll};

use crate::sys::ContinueTimer;

/// The longest that a keeper sleeps before it puts the timer off again.
const HEARTBEAT: Duration = Duration::from_secs(1);
/// The longest that a keeper stays stopped.
const MAX_STOP: Duration = Duration::from_millis(1500);

/// The timer of one keeper process.
pub(super) struct Watchdog {
    /// `None` if the kernel refused a timer. The keeper is then continued by the runner's next order.
    timer: Option<ContinueTimer>,
}

impl Watchdog {
    pub fn start() -> Self {
        let watchdog = Self { timer: ContinueTimer::new().ok() };
        watchdog.reset();
        watchdog
    }

    /// Waits until one of `fds` is ready, or for `timeout`. It may return early.
    pub fn poll(&self, fds: &mut [PollFd<'_>], timeout: Option<Duration>) {
        let timeout = timeout.unwrap_or(HEARTBEAT).min(HEARTBEAT);
        self.reset();
        _ = poll(fds, Timespec::try_from(timeout).ok().as_ref());
        self.reset();
    }

    fn reset(&self) {
        if let Some(timer) = &self.timer {
            timer.set(MAX_STOP);
        }
    }
}
