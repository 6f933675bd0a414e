//! The keeper process, from its start to its last report.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::process::Command;

use rustix::process::{Pid, getpid, ioctl_tiocsctty, set_child_subreaper, setsid};

use super::deadline::Timers;
use super::oom::RaisedOomScore;
use super::protocol::{Descriptors, KEEPER_NAME, Launch, Program, Report};
use super::tree::Tree;
use crate::confine::{self, ConfineError, Entered, Restrictions};
use crate::{procs, sys};

/// What the keeper holds only until the program has started.
struct ChildFds {
    streams: [OwnedFd; 3],
    cgroup: Option<OwnedFd>,
}

/// Call this first in `main`. In a keeper it never returns.
pub fn become_keeper_if_asked() {
    let name = std::env::args_os().next().unwrap_or_default();
    if name.as_bytes() != KEEPER_NAME.to_bytes() {
        return;
    }
    match run() {
        Ok(()) => std::process::exit(0),
        Err(_) => std::process::exit(1),
    }
}

fn run() -> io::Result<()> {
    // Until `setsid` a signal to the runner's group can kill the keeper, which is harmless because it
    // has started nothing.
    setsid()?;
    sys::close_inherited_fds();
    let child_signals = sys::block_signals()?;
    let outer_keeper = getpid();
    set_child_subreaper(Some(outer_keeper))?;
    rustix::thread::set_name(KEEPER_NAME)?;

    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let fds = Descriptors::receive(&socket)?;
    let timers = Timers { terminate: fds.terminate_timer, kill: fds.kill_timer };
    let mut runner = BufReader::new(socket);
    let mut line = String::new();
    runner.read_line(&mut line)?;
    let Launch::<Program> { program, joins_cgroup } = serde_json::from_str(&line)?;
    let child_fds =
        ChildFds { streams: [fds.stdin, fds.stdout, fds.stderr], cgroup: joins_cgroup.then_some(fds.cgroup) };

    let score = RaisedOomScore::raise().ok();
    let entered = confine::enter(program.confinement.as_ref(), fds.listener_channel);
    let mut tree = Tree::new(runner, child_signals, timers);
    match entered {
        Ok(Entered::Host) => run_program(&mut tree, &program, child_fds, None, score),
        Ok(Entered::Inside { host_proc }) => {
            // The lock is a descriptor of one of the host's folders, and so a way out of the sandbox.
            drop(fds.lock);
            run_program(&mut tree, &program, child_fds, Some(host_proc), score);
            return Ok(());
        }
        Ok(Entered::Outside { init }) => {
            drop(child_fds);
            drop(score);
            tree.wait_for_init(init);
        }
        Err(error) => {
            tree.report(&error.into());
            // Only the outer keeper can tell when the namespaces are empty.
            if getpid() != outer_keeper {
                return Ok(());
            }
        }
    }
    // The lock must be free by the time that the runner hears of the end.
    drop(fds.lock);
    tree.report(&Report::Gone);
    Ok(())
}

/// Starts the program, and returns when no descendant is left.
///
/// Inside a PID namespace, `host_proc` gives the ids that the runner knows the processes by.
fn run_program(
    tree: &mut Tree,
    program: &Program,
    fds: ChildFds,
    host_proc: Option<File>,
    score: Option<RaisedOomScore>,
) {
    let spawned = spawn(program, fds);
    drop(score);
    let main = match spawned {
        Ok(main) => main,
        Err(failure) => {
            tree.report(&failure);
            return;
        }
    };
    let (reaper, pid) = host_proc.and_then(procs::self_and_child).unwrap_or((getpid(), main));
    tree.report(&Report::Started {
        pid: pid.as_raw_pid().cast_unsigned(),
        reaper: reaper.as_raw_pid().cast_unsigned(),
    });
    tree.supervise(main);
}

fn spawn(program: &Program, fds: ChildFds) -> Result<Pid, Report> {
    let ChildFds { streams: [stdin, stdout, stderr], cgroup } = fds;
    let mut restrictions = program.confinement.as_ref().map(Restrictions::prepare).transpose()?;
    let Some((name, args)) = program.argv.split_first() else {
        if let Some(confinement) = &program.confinement {
            confine::try_overlays(&confinement.layout)?;
        }
        return Err(Report::Failed { error: "no program is named".into() });
    };

    let mut command = Command::new(name);
    command.args(args).env_clear().envs(program.env.iter().cloned()).current_dir(&program.dir);
    let has_a_terminal = stdin.is_terminal();
    command.stdin(stdin).stdout(stdout).stderr(stderr);
    sys::start_in_own_session(&mut command, move || {
        if has_a_terminal {
            // Ctrl-C and job control work only on a session's controlling terminal.
            ioctl_tiocsctty(rustix::stdio::stdin())?;
        }
        if let Some(cgroup) = &cgroup {
            // The id 0 means the writer. The kernel goes by the rights of the runner, which opened the file.
            rustix::io::write(cgroup, b"0")?;
        }
        match &mut restrictions {
            Some(restrictions) => restrictions.apply(),
            None => Ok(()),
        }
    });
    match command.spawn() {
        Ok(child) => Ok(Pid::from_child(&child)),
        // A missing folder gives the same error as a missing program.
        Err(error) if error.kind() == io::ErrorKind::NotFound && !program.dir.exists() => {
            Err(ConfineError::Removed { path: program.dir.clone() }.into())
        }
        Err(error) => Err(Report::Failed { error: error.to_string() }),
    }
}

impl From<ConfineError> for Report {
    fn from(error: ConfineError) -> Self {
        match error {
            ConfineError::Removed { .. } => Self::Failed { error: error.to_string() },
            _ => Self::Unconfined { error: error.to_string() },
        }
    }
}
