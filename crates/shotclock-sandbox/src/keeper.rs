//! The keeper process.

use std::collections::HashSet;
use std::ffi::CStr;
use std::io::{self, BufRead, BufReader, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::process::Command;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, set_child_subreaper, setsid, wait};

use crate::lifeline::{self, Order, Program, Report};
use crate::{procs, sys};

/// Without "shotclock" in it, so that `pkill -9 shotclock` leaves the keeper to clean up.
pub(crate) const NAME: &CStr = c"run-keeper";

/// While a tree is being ended, how often to look for children that have been handed over unannounced.
const RECHECK: Timespec = Timespec { tv_sec: 0, tv_nsec: 20_000_000 };

/// Call this first in `main`. In a keeper it never returns.
pub fn become_keeper_if_asked() {
    if std::env::args_os().next().is_some_and(|name| name.as_bytes() == NAME.to_bytes()) {
        std::process::exit(i32::from(keep().is_err()));
    }
}

fn keep() -> io::Result<()> {
    // Until this has been done a signal to the runner's group can kill the keeper, which is harmless
    // because it has started nothing.
    setsid()?;
    sys::close_inherited_fds();
    let child_signals = sys::block_signals()?;
    set_child_subreaper(Some(getpid()))?;
    rustix::thread::set_name(NAME)?;

    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut fds = lifeline::receive_fds(&socket)?.into_iter();
    let mut lifeline = BufReader::new(socket);
    let mut line = String::new();
    lifeline.read_line(&mut line)?;

    let started = start(&serde_json::from_str(&line)?, &mut fds);
    let mut tree = Tree {
        lifeline,
        child_signals,
        main: started.as_ref().ok().copied(),
        order: None,
        asked: HashSet::new(),
    };
    tree.report(&match started {
        Ok(pid) => Report::Started { pid: pid.as_raw_pid().cast_unsigned() },
        Err(error) => Report::Failed { error: error.to_string() },
    });
    tree.watch();
    // What is left is the lock, which must be free by the time that anyone is told.
    drop(fds);
    tree.report(&Report::Gone);
    Ok(())
}

fn start(program: &Program, fds: &mut impl Iterator<Item = OwnedFd>) -> io::Result<Pid> {
    let (Some((name, args)), Some(stdin), Some(stdout), Some(stderr)) =
        (program.argv.split_first(), fds.next(), fds.next(), fds.next())
    else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    let mut command = Command::new(name);
    command.args(args).env_clear().envs(program.env.iter().cloned()).current_dir(&program.dir);
    command.stdin(stdin).stdout(stdout).stderr(stderr);
    sys::start_in_own_session(&mut command);
    Ok(Pid::from_child(&command.spawn()?))
}

struct Tree {
    lifeline: BufReader<UnixStream>,
    child_signals: OwnedFd,
    main: Option<Pid>,
    order: Option<Order>,
    /// The processes that have had their SIGTERM.
    asked: HashSet<Pid>,
}

impl Tree {
    /// Returns when no descendant is left. It has no way to fail, since that would leave the tree behind.
    fn watch(&mut self) {
        while self.reap() {
            match self.order {
                // Only its own unreaped children, whose ids cannot have been reused. Theirs are next.
                Some(Order::Kill) => procs::children(getpid())
                    .into_iter()
                    .for_each(|child| _ = kill_process(child, Signal::KILL)),
                // An orphan that was forked just as the others were signalled would sit out the grace.
                Some(Order::Terminate) => self.terminate(procs::children(getpid())),
                None => {}
            }
            if self.await_news() {
                self.take_order();
            }
        }
    }

    /// Collects the children that have exited. Returns whether any is left.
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

    /// Waits for a child to change or for the runner to speak. Returns whether the runner did.
    fn await_news(&mut self) -> bool {
        let listening = self.order != Some(Order::Kill);
        if listening && !self.lifeline.buffer().is_empty() {
            return true;
        }
        let mut fds = [
            PollFd::new(&self.child_signals, PollFlags::IN),
            PollFd::new(self.lifeline.get_ref(), PollFlags::IN),
        ];
        _ = poll(&mut fds[..=usize::from(listening)], self.order.map(|_| &RECHECK));
        _ = rustix::io::read(&self.child_signals, &mut [0; 1024]);
        !fds[1].revents().is_empty()
    }

    fn take_order(&mut self) {
        let mut byte = [0];
        if self.lifeline.read_exact(&mut byte).is_ok() && byte[0] == Order::Terminate as u8 {
            self.order = Some(Order::Terminate);
            self.terminate(procs::descendants(getpid()));
        } else {
            self.order = Some(Order::Kill);
        }
    }

    fn terminate(&mut self, processes: Vec<Pid>) {
        for pid in processes.into_iter().filter(|pid| self.asked.insert(*pid)) {
            _ = kill_process(pid, Signal::TERM);
            // A stopped process runs its handler only once it is continued.
            _ = kill_process(pid, Signal::CONT);
        }
    }

    /// A runner that is gone needs no report.
    fn report(&self, report: &Report) {
        _ = lifeline::send_line(self.lifeline.get_ref(), report);
    }
}
