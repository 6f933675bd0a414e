//! The runner's end of a keeper.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, set_child_subreaper, waitpid};

use super::deadline::Deadline;
use super::protocol::{self, Descriptors, KEEPER_NAME, Launch, Program, Report, StopRequest};
use crate::cgroup::Leaf;
use crate::confine::{ConfineError, Confinement, TrialLayers};
use crate::procs;

/// The children of this process that are not adopted orphans: its keepers, and any that it began with.
static OWN_CHILDREN: LazyLock<Mutex<Vec<Pid>>> = LazyLock::new(|| Mutex::new(procs::children(getpid())));

fn own_children() -> MutexGuard<'static, Vec<Pid>> {
    OWN_CHILDREN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The program's ends of its standard streams.
#[derive(Debug)]
pub struct Streams {
    pub stdin: OwnedFd,
    pub stdout: OwnedFd,
    pub stderr: OwnedFd,
    /// Where the keeper sends the sockets that listen on a sandbox's private network.
    pub listener_channel: Option<OwnedFd>,
}

/// A running keeper. Dropping this, like the death of this process, kills its tree.
#[derive(Debug)]
pub struct Keeper {
    child: Child,
    socket: UnixStream,
    deadline: Deadline,
}

impl Keeper {
    /// Starts `program` under a keeper, which holds `lock` open until the tree is gone.
    pub fn spawn(program: &Program, streams: Streams, lock: Option<BorrowedFd<'_>>) -> io::Result<Self> {
        Self::spawn_in(None, program, streams, lock)
    }

    /// The same, with the program in `cgroup`. The keeper stays outside, where it is no victim of the limits.
    pub fn spawn_in(
        cgroup: Option<&Leaf>,
        program: &Program,
        streams: Streams,
        lock: Option<BorrowedFd<'_>>,
    ) -> io::Result<Self> {
        let deadline = Deadline::new()?;
        let (socket, keepers_end) = UnixStream::pair()?;
        let child = spawn_keeper_process(keepers_end)?;

        let descriptors = Descriptors {
            stdin: streams.stdin.as_fd(),
            stdout: streams.stdout.as_fd(),
            stderr: streams.stderr.as_fd(),
            // Without a channel or a cgroup any descriptor will do, to keep the others in their places.
            listener_channel: streams.listener_channel.as_ref().unwrap_or(&streams.stderr).as_fd(),
            terminate_timer: deadline.timers().terminate.as_fd(),
            kill_timer: deadline.timers().kill.as_fd(),
            cgroup: cgroup.map_or(streams.stderr.as_fd(), Leaf::procs),
            lock,
        };
        descriptors.send(&socket)?;
        protocol::send_line(&socket, &Launch { program, joins_cgroup: cgroup.is_some() })?;
        Ok(Self { child, socket, deadline })
    }

    /// A socket that carries one line of JSON for each [`Report`].
    pub fn reports(&self) -> io::Result<UnixStream> {
        self.socket.try_clone()
    }

    /// Tells the keeper to end its tree. If the keeper has died, the end of its reports shows that.
    pub fn stop(&self, order: StopRequest) {
        _ = (&self.socket).write_all(&[order as u8]);
        // A stopped keeper continues by itself, but an order should not have to wait for that.
        _ = kill_process(Pid::from_child(&self.child), Signal::CONT);
    }

    /// Makes the keeper end the tree by itself: SIGTERM `after` from now, and SIGKILL `grace` later.
    ///
    /// This is a backstop for a runner that is stopped or stuck, so it belongs a little after the runner's
    /// own deadline. It replaces any earlier deadline, never blocks, and does not wake the keeper. A
    /// deadline that has expired can no longer be moved or cleared.
    pub fn set_deadline(&mut self, after: Duration, grace: Duration) {
        self.deadline.set(after, grace);
    }

    /// Withdraws the deadline, unless it has expired.
    pub fn clear_deadline(&mut self) {
        self.deadline.clear();
    }

    /// Whether the deadline has expired, so that the keeper ends whatever was still running then.
    ///
    /// It is true before any [`Report::Exited`] that the deadline has caused can be read.
    pub fn deadline_expired(&self) -> bool {
        self.deadline.has_expired()
    }

    /// For a keeper that died without reporting its tree gone: kills the orphans that this process has
    /// adopted from it. Call it until it returns true.
    pub fn sweep(&mut self) -> bool {
        if matches!(self.child.try_wait(), Ok(None)) {
            return false;
        }
        let own = own_children();
        let mut orphans = procs::children(getpid());
        orphans.retain(|pid| !own.contains(pid));
        for orphan in &orphans {
            _ = kill_process(*orphan, Signal::KILL);
            _ = waitpid(Some(*orphan), WaitOptions::NOHANG);
        }
        orphans.is_empty()
    }

    /// Reaps a keeper that has reported its tree gone.
    pub fn reap(&mut self) {
        _ = self.child.wait();
    }
}

fn spawn_keeper_process(socket: UnixStream) -> io::Result<Child> {
    // The list stays locked until the keeper is on it, so that no sweep takes the keeper for an orphan.
    let mut own = own_children();
    // Should something kill the keeper itself, its tree falls to this process and not to init.
    set_child_subreaper(Some(getpid()))?;
    let child = Command::new("/proc/self/exe")
        .arg0(KEEPER_NAME.to_string_lossy().as_ref())
        .env_clear()
        .stdin(OwnedFd::from(socket))
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?;
    own.push(Pid::from_child(&child));
    Ok(child)
}

/// Builds a sandbox with no program in it, to learn whether this machine can.
///
/// An overlay must also take changes. It is tried on its live layer and on others that are made in its work
/// folder and removed again, so its own need not exist yet, and the work folder can still be mounted with.
pub fn probe(mut confinement: Confinement) -> io::Result<()> {
    if let Some(path) = confinement.layout.find_removed_source() {
        return Err(io::Error::new(io::ErrorKind::NotFound, ConfineError::Removed { path }.to_string()));
    }
    let _layers = TrialLayers::swap_into(&mut confinement.layout)?;
    let null = || File::open("/dev/null").map(OwnedFd::from);
    let streams = Streams { stdin: null()?, stdout: null()?, stderr: null()?, listener_channel: None };
    let program =
        Program { argv: Vec::new(), env: Vec::new(), dir: "/".into(), confinement: Some(confinement) };
    let mut keeper = Keeper::spawn(&program, streams, None)?;
    let first_report = serde_json::Deserializer::from_reader(&keeper.socket).into_iter().next();
    keeper.reap();
    match first_report {
        Some(Ok(Report::Unconfined { error })) => Err(io::Error::other(error)),
        Some(Ok(_)) => Ok(()),
        Some(Err(error)) => Err(error.into()),
        None => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}
