//! The keeper process.

use std::collections::HashSet;
use std::ffi::CStr;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::process::Command;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{
    Pid, Signal, WaitOptions, getpid, kill_process, set_child_subreaper, setsid, wait, waitpid,
};

use crate::confine::{self, Entered, Restraints, Walls};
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
    let mut fds = lifeline::receive_fds(&socket)?;
    let lock = fds.split_off(fds.len().min(4));
    let [stdin, stdout, stderr, porter] = fds.try_into().map_err(|_| io::ErrorKind::InvalidInput)?;
    let mut lifeline = BufReader::new(socket);
    let mut line = String::new();
    lifeline.read_line(&mut line)?;
    let (program, streams): (Program, _) = (serde_json::from_str(&line)?, [stdin, stdout, stderr]);
    let mut tree = Tree { lifeline, child_signals, main: None, order: None, asked: HashSet::new() };

    let full = program.confinement.as_ref().filter(|confinement| confinement.walls == Walls::Full);
    let (keeper, porter) = (getpid(), UnixStream::from(porter));
    let entered = full.map(|confinement| confine::enter(confinement, &porter)).transpose();
    drop(porter);
    match entered {
        Ok(None) => tree.keep(&program, streams, None),
        Ok(Some(Entered::Inside(host_proc))) => {
            // The lock is a folder of the host's, and so a way out.
            drop(lock);
            tree.keep(&program, streams, Some(host_proc));
            return Ok(());
        }
        Ok(Some(Entered::Outside(init))) => {
            drop(streams);
            tree.outwait(init);
        }
        Err(error) => {
            tree.report(&Report::Unconfined { error: error.to_string() });
            if getpid() != keeper {
                return Ok(());
            }
        }
    }
    // It must be free by the time that anyone is told.
    drop(lock);
    tree.report(&Report::Gone);
    Ok(())
}

fn start(program: &Program, [stdin, stdout, stderr]: [OwnedFd; 3]) -> Result<Pid, Report> {
    let restraints = program.confinement.as_ref().map(Restraints::prepare).transpose();
    let restraints = restraints.map_err(|error| Report::Unconfined { error: error.to_string() })?;
    let (name, args) =
        program.argv.split_first().ok_or(Report::Failed { error: "no program is named".into() })?;
    let mut command = Command::new(name);
    command.args(args).env_clear().envs(program.env.iter().cloned()).current_dir(&program.dir);
    command.stdin(stdin).stdout(stdout).stderr(stderr);
    sys::start_in_own_session(&mut command, restraints);
    let child = command.spawn().map_err(|error| Report::Failed { error: error.to_string() })?;
    Ok(Pid::from_child(&child))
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
    /// Starts the program, and returns when no descendant is left.
    fn keep(&mut self, program: &Program, streams: [OwnedFd; 3], host_proc: Option<File>) {
        let started = start(program, streams).map(|main| {
            self.main = Some(main);
            let (reaper, pid) = host_proc.and_then(procs::self_and_child).unwrap_or((getpid(), main));
            Report::Started {
                pid: pid.as_raw_pid().cast_unsigned(),
                reaper: reaper.as_raw_pid().cast_unsigned(),
            }
        });
        self.report(&started.unwrap_or_else(|failure| failure));
        self.watch();
    }

    /// The kernel lets a namespace's PID 1 be collected only once everything in it is gone.
    fn outwait(&self, init: Pid) {
        if let Ok(Some((_, status))) = waitpid(Some(init), WaitOptions::empty())
            && status.exit_status() != Some(0)
        {
            self.report(&Report::Exited { status: Signal::KILL.as_raw() });
        }
    }

    /// It has no way to fail, since that would leave the tree behind.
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
