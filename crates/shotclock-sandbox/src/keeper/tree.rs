//! The keeper's main loop, which reaps its descendants and signals them when their time has come.

use std::collections::HashSet;
use std::io::{BufReader, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, wait, waitpid};

use super::deadline::{Timers, has_expired};
use super::protocol::{self, Report, StopRequest};
use super::watchdog::Watchdog;
use crate::procs;

/// While a tree is being ended, how often to look for orphans. No signal announces an adoption.
const RESCAN_INTERVAL: Duration = Duration::from_millis(20);

/// How far the ending of a tree has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Running,
    Terminating,
    Killing,
}

/// A keeper's descendants, and everything that can tell it to end them.
pub(super) struct Tree {
    runner: BufReader<UnixStream>,
    child_signals: OwnedFd,
    timers: Timers,
    watchdog: Watchdog,
    phase: Phase,
    deadline_expired: bool,
    /// The program, until it has been reaped.
    main: Option<Pid>,
    /// The processes that have had their SIGTERM.
    terminated: HashSet<Pid>,
}

impl Tree {
    /// To be called after any fork, since each process needs a watchdog of its own.
    pub fn new(runner: BufReader<UnixStream>, child_signals: OwnedFd, timers: Timers) -> Self {
        Self {
            runner,
            child_signals,
            timers,
            watchdog: Watchdog::start(),
            phase: Phase::Running,
            deadline_expired: false,
            main: None,
            terminated: HashSet::new(),
        }
    }

    /// Sends `report`, unless the runner has gone.
    pub fn report(&self, report: &Report) {
        _ = protocol::send_line(self.runner.get_ref(), report);
    }

    /// Returns when no descendant is left. It has no way to fail, since that would leave the tree behind.
    pub fn supervise(&mut self, main: Pid) {
        self.main = Some(main);
        while self.reap() {
            match self.phase {
                Phase::Running => {}
                // An orphan that was forked just as the others were signalled would sit out the grace.
                Phase::Terminating => self.send_sigterm(procs::children(getpid())),
                // The id of an unreaped child cannot have been reused. Its own children are adopted
                // when it dies, and so are killed in a later round.
                Phase::Killing => {
                    for child in procs::children(getpid()) {
                        _ = kill_process(child, Signal::KILL);
                    }
                }
            }
            if self.wait_for_event() {
                self.read_order();
            }
            self.check_deadline();
        }
    }

    /// In the keeper outside a PID namespace, waits for the one that is its PID 1. The kernel lets that
    /// process be reaped only once everything else in the namespace is gone.
    pub fn wait_for_init(&self, init: Pid) {
        loop {
            match waitpid(Some(init), WaitOptions::NOHANG | WaitOptions::UNTRACED) {
                Ok(None) => {
                    self.watchdog.poll(&mut [PollFd::new(&self.child_signals, PollFlags::IN)], None);
                    self.discard_child_signals();
                }
                // The runner's SIGCONT reaches only this process.
                Ok(Some((_, status))) if status.stopped() => _ = kill_process(init, Signal::CONT),
                Ok(Some((_, status))) => {
                    if status.exit_status() != Some(0) {
                        self.report(&Report::Exited { status: Signal::KILL.as_raw() });
                    }
                    return;
                }
                Err(_) => return,
            }
        }
    }

    /// Reaps the children that have exited. Returns whether any is left.
    fn reap(&mut self) -> bool {
        loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if Some(pid) == self.main => {
                    self.main = None;
                    self.report(&Report::Exited { status: status.as_raw() });
                }
                Ok(Some(_)) => {}
                Err(Errno::CHILD) => return false,
                Ok(None) | Err(_) => return true,
            }
        }
    }

    /// Waits for a child to change, a timer to expire or an order. Returns whether an order can be read.
    fn wait_for_event(&self) -> bool {
        let children = PollFd::new(&self.child_signals, PollFlags::IN);
        if self.phase == Phase::Killing {
            self.watchdog.poll(&mut [children], Some(RESCAN_INTERVAL));
            self.discard_child_signals();
            return false;
        }
        if !self.runner.buffer().is_empty() {
            return true;
        }

        let next_timer = if self.deadline_expired { &self.timers.kill } else { &self.timers.terminate };
        let orders = PollFd::new(self.runner.get_ref(), PollFlags::IN);
        let mut fds = [orders, children, PollFd::new(next_timer, PollFlags::IN)];
        let timeout = (self.phase == Phase::Terminating).then_some(RESCAN_INTERVAL);
        self.watchdog.poll(&mut fds, timeout);
        self.discard_child_signals();

        let [orders, ..] = fds;
        !orders.revents().is_empty()
    }

    fn discard_child_signals(&self) {
        _ = rustix::io::read(&self.child_signals, &mut [0; 1024]);
    }

    /// A socket that has closed counts as an order to kill.
    fn read_order(&mut self) {
        let mut byte = [0];
        if self.runner.read_exact(&mut byte).is_ok() && byte[0] == StopRequest::Terminate as u8 {
            self.terminate();
        } else {
            self.phase = Phase::Killing;
        }
    }

    fn check_deadline(&mut self) {
        if self.phase == Phase::Killing {
            return;
        }
        if self.deadline_expired {
            if has_expired(&self.timers.kill) {
                self.phase = Phase::Killing;
            }
        } else if has_expired(&self.timers.terminate) {
            self.deadline_expired = true;
            self.terminate();
        }
    }

    fn terminate(&mut self) {
        self.phase = Phase::Terminating;
        self.send_sigterm(procs::descendants(getpid()));
    }

    /// Signals those of `processes` that have not had their SIGTERM yet.
    fn send_sigterm(&mut self, processes: Vec<Pid>) {
        for pid in processes {
            if self.terminated.insert(pid) {
                _ = kill_process(pid, Signal::TERM);
                // A stopped process runs its handler only once it is continued.
                _ = kill_process(pid, Signal::CONT);
            }
        }
    }
}
