//! The runner's end of a keeper.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, set_child_subreaper, waitpid};

use crate::lifeline::{self, Order, Program, Report};
use crate::{Confinement, keeper, procs};

/// The children of this process that are not strays: its keepers, and any that it was born with.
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
    /// Where the keeper of a `full` sandbox sends the sockets that listen inside it.
    pub porter: Option<OwnedFd>,
}

/// Dropping this, like the death of this process, kills the tree.
#[derive(Debug)]
pub struct Keeper {
    child: Child,
    lifeline: UnixStream,
}

impl Keeper {
    /// Starts `program` under a keeper, which holds `lock` open until the tree is gone.
    pub fn spawn(program: &Program, streams: Streams, lock: Option<BorrowedFd<'_>>) -> io::Result<Self> {
        let (lifeline, theirs) = UnixStream::pair()?;
        let mut own = own_children();
        // Should something kill the keeper itself, its tree falls to this process and not to init.
        set_child_subreaper(Some(getpid()))?;
        let child = Command::new("/proc/self/exe")
            .arg0(keeper::NAME.to_string_lossy().as_ref())
            .env_clear()
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        own.push(Pid::from_child(&child));
        drop(own);

        let Streams { stdin, stdout, stderr, porter } = &streams;
        let fds = [stdin, stdout, stderr, porter.as_ref().unwrap_or(stderr)];
        let fds: Vec<_> = fds.into_iter().map(AsFd::as_fd).chain(lock).collect();
        lifeline::send_fds(&lifeline, &fds)?;
        lifeline::send_line(&lifeline, program)?;
        Ok(Self { child, lifeline })
    }

    /// A socket that carries one line of JSON for each [`Report`].
    pub fn reports(&self) -> io::Result<UnixStream> {
        self.lifeline.try_clone()
    }

    /// An order that cannot be sent has no keeper left to obey it, which the reports show.
    pub fn order(&self, order: Order) {
        _ = (&self.lifeline).write_all(&[order as u8]);
        // The tree can stop its keeper as it can any process of its user's.
        _ = kill_process(Pid::from_child(&self.child), Signal::CONT);
    }

    /// For a keeper that died without reporting its tree gone: kills what it left to this process.
    /// Call it until it returns true.
    pub fn sweep(&mut self) -> bool {
        if matches!(self.child.try_wait(), Ok(None)) {
            return false;
        }
        let own = own_children();
        let strays: Vec<_> = procs::children(getpid()).into_iter().filter(|pid| !own.contains(pid)).collect();
        for stray in &strays {
            _ = kill_process(*stray, Signal::KILL);
            _ = waitpid(Some(*stray), WaitOptions::NOHANG);
        }
        strays.is_empty()
    }

    /// Collects a keeper that has reported its tree gone.
    pub fn reap(&mut self) {
        _ = self.child.wait();
    }
}

/// Builds the walls around nothing, to learn whether this machine can.
pub fn probe(confinement: Confinement) -> io::Result<()> {
    let null = || File::open("/dev/null").map(OwnedFd::from);
    let streams = Streams { stdin: null()?, stdout: null()?, stderr: null()?, porter: None };
    let program =
        Program { argv: Vec::new(), env: Vec::new(), dir: "/".into(), confinement: Some(confinement) };
    let mut keeper = Keeper::spawn(&program, streams, None)?;
    let first = serde_json::Deserializer::from_reader(&keeper.lifeline).into_iter().next();
    keeper.reap();
    match first.ok_or(io::ErrorKind::UnexpectedEof)?? {
        Report::Unconfined { error } => Err(io::Error::other(error)),
        _ => Ok(()),
    }
}
