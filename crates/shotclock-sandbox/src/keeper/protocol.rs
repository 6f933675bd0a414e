//! What the runner and a keeper say to each other on their socket.
//!
//! The runner sends the [`Descriptors`], then a [`Launch`] as a line of JSON, then one byte for each
//! [`StopRequest`]. The keeper sends a line of JSON for each [`Report`].

use std::ffi::{CStr, OsString};
use std::io::{self, Write};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::confine::Confinement;
use crate::fd_passing::{receive_fds, send_fds};

/// The `argv[0]` that makes this binary a keeper. It has no "shotclock" in it, so that
/// `pkill -9 shotclock` leaves the keeper to clean up.
pub(super) const KEEPER_NAME: &CStr = c"run-keeper";

/// What a keeper is to start.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Program {
    /// Empty only for a probe, which tries the sandbox out and starts nothing.
    pub argv: Vec<String>,
    /// The whole environment. Of two values for one name, the later holds.
    pub env: Vec<(OsString, OsString)>,
    pub dir: PathBuf,
    pub confinement: Option<Confinement>,
}

/// A [`Program`], borrowed in the runner and owned in the keeper.
#[derive(Serialize, Deserialize)]
pub(super) struct Launch<P> {
    pub program: P,
    pub joins_cgroup: bool,
}

/// How a keeper is to end its tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum StopRequest {
    /// SIGTERM to the whole tree.
    Terminate = b'T',
    /// SIGKILL until nothing is left, as when the runner's socket closes.
    Kill = b'K',
}

/// What a keeper tells the runner.
///
/// In order: `Started` and `Exited`, or else `Unconfined` or `Failed`; and then `Gone`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Report {
    /// The ids that the host has for the program, and for the process that its tree descends from.
    Started { pid: u32, reaper: u32 },
    /// This machine could not build the sandbox, so nothing was started.
    Unconfined { error: String },
    /// The program could not be started, through no fault of the sandbox. If its folder or a path that
    /// it was granted has been removed, `error` names that path.
    Failed { error: String },
    /// The program has exited. `status` is as `wait` gives it.
    Exited { status: i32 },
    /// No process of the tree is left.
    Gone,
}

/// The descriptors that a keeper is given: borrowed in the runner, and owned in the keeper.
pub(super) struct Descriptors<Fd> {
    pub stdin: Fd,
    pub stdout: Fd,
    pub stderr: Fd,
    /// Where to send the sockets that listen inside the sandbox. Unused if it has no ports.
    pub listener_channel: Fd,
    pub terminate_timer: Fd,
    pub kill_timer: Fd,
    /// The `cgroup.procs` of the program's cgroup. Unused unless [`Launch::joins_cgroup`].
    pub cgroup: Fd,
    /// Held open until the tree is gone.
    pub lock: Option<Fd>,
}

impl Descriptors<BorrowedFd<'_>> {
    pub fn send(self, socket: &UnixStream) -> io::Result<()> {
        let mut fds = vec![
            self.stdin,
            self.stdout,
            self.stderr,
            self.listener_channel,
            self.terminate_timer,
            self.kill_timer,
            self.cgroup,
        ];
        fds.extend(self.lock);
        send_fds(socket, &fds)
    }
}

impl Descriptors<OwnedFd> {
    pub fn receive(socket: &UnixStream) -> io::Result<Self> {
        let mut fds = receive_fds(socket)?.into_iter();
        let mut next = || fds.next().ok_or(io::ErrorKind::InvalidInput);
        Ok(Self {
            stdin: next()?,
            stdout: next()?,
            stderr: next()?,
            listener_channel: next()?,
            terminate_timer: next()?,
            kill_timer: next()?,
            cgroup: next()?,
            lock: next().ok(),
        })
    }
}

pub(super) fn send_line(mut socket: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    socket.write_all(&line)
}
