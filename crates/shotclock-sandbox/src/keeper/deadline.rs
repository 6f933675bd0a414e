//! The deadline that a keeper holds, in case its runner is stopped or stuck.
//!
//! The runner sets two kernel timers, and the keeper watches them. Unlike a message, a new setting
//! cannot wait in a queue while the old one expires. Nobody reads the timers, so one that has expired
//! stays readable for both processes.

use std::io;
use std::os::fd::OwnedFd;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create, timerfd_settime,
};

const ZERO: Timespec = Timespec { tv_sec: 0, tv_nsec: 0 };
/// A delay of zero would disarm a timer.
const MIN_DELAY: Duration = Duration::from_nanos(1);
/// Over a century, and well within what the kernel can count.
const MAX_DELAY: Duration = Duration::from_secs(u32::MAX as u64);

/// The pair of timers that the runner and the keeper share.
#[derive(Debug)]
pub(super) struct Timers {
    /// Expires when the tree is to get SIGTERM.
    pub terminate: OwnedFd,
    /// Expires when the tree is to get SIGKILL. It counts only once the other has expired.
    pub kill: OwnedFd,
}

/// The runner's side of the timers.
#[derive(Debug)]
pub(super) struct Deadline {
    timers: Timers,
    state: State,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Unset,
    Set,
    Expired,
}

impl Deadline {
    pub fn new() -> io::Result<Self> {
        let create = || timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC);
        Ok(Self { timers: Timers { terminate: create()?, kill: create()? }, state: State::Unset })
    }

    pub fn timers(&self) -> &Timers {
        &self.timers
    }

    pub fn set(&mut self, after: Duration, grace: Duration) {
        self.move_terminate_timer(Some(after));
        if self.state != State::Expired {
            set_timer(&self.timers.kill, Some(after.saturating_add(grace)));
            self.state = State::Set;
        }
    }

    pub fn clear(&mut self) {
        self.move_terminate_timer(None);
        if self.state != State::Expired {
            self.state = State::Unset;
        }
    }

    pub fn has_expired(&self) -> bool {
        self.state == State::Expired || has_expired(&self.timers.terminate)
    }

    /// Moves the timer, unless it turns out to have expired: the keeper may have acted on that already.
    fn move_terminate_timer(&mut self, delay: Option<Duration>) {
        if self.state == State::Expired {
            return;
        }
        let was_running = set_timer(&self.timers.terminate, delay);
        if self.state == State::Set && !was_running {
            self.state = State::Expired;
            set_timer(&self.timers.terminate, Some(Duration::ZERO));
        }
    }
}

pub(super) fn has_expired(timer: &OwnedFd) -> bool {
    let ready = rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(timer, PollFlags::IN)], Some(&ZERO)));
    ready == Ok(1)
}

/// Arms a timer or disarms it. Returns whether it still had time to run.
fn set_timer(timer: &OwnedFd, delay: Option<Duration>) -> bool {
    let it_value = match delay {
        Some(delay) => Timespec::try_from(delay.clamp(MIN_DELAY, MAX_DELAY)).unwrap_or(ZERO),
        None => ZERO,
    };
    let setting = Itimerspec { it_interval: ZERO, it_value };
    let previous = timerfd_settime(timer, TimerfdTimerFlags::empty(), &setting);
    previous.is_ok_and(|previous| previous.it_value != ZERO)
}
