//! The system calls that have no safe wrapper.

#![expect(unsafe_code, reason = "forks and signal masks")]

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::ptr;

use rustix::process::{Signal, set_parent_process_death_signal, setsid};

pub(crate) fn check<T: PartialEq + From<i8>>(result: T) -> io::Result<T> {
    if result == T::from(-1) { Err(io::Error::last_os_error()) } else { Ok(result) }
}

fn signal_set(fill: unsafe extern "C" fn(*mut libc::sigset_t) -> libc::c_int) -> libc::sigset_t {
    let mut set = MaybeUninit::uninit();
    // SAFETY: `sigfillset` and `sigemptyset` initialise the whole set.
    unsafe {
        fill(set.as_mut_ptr());
        set.assume_init()
    }
}

/// Blocks every signal, and returns a descriptor that is readable when a child has changed.
pub(crate) fn block_signals() -> io::Result<OwnedFd> {
    let mut child = signal_set(libc::sigemptyset);
    // SAFETY: the sets are initialised, no handler is installed, and the new descriptor has no other owner.
    unsafe {
        // If this came in ignored, children would be reaped unseen.
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        check(libc::sigprocmask(libc::SIG_SETMASK, &signal_set(libc::sigfillset), ptr::null_mut()))?;
        libc::sigaddset(&mut child, libc::SIGCHLD);
        Ok(OwnedFd::from_raw_fd(check(libc::signalfd(-1, &child, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK))?))
    }
}

/// Closes whatever the runner's own caller left open, so that the tree does not inherit it.
pub(crate) fn close_inherited_fds() {
    // SAFETY: this runs first in a new process, where nothing owns a descriptor above the standard three.
    unsafe { libc::syscall(libc::SYS_close_range, 3, libc::c_uint::MAX, 0) };
}

/// Keeps `kill 0` in the tree from reaching the keeper, and takes the program along if the keeper dies.
pub(crate) fn start_in_own_session(command: &mut Command) {
    let unblocked = signal_set(libc::sigemptyset);
    // SAFETY: the closure only makes system calls.
    unsafe {
        command.pre_exec(move || {
            setsid()?;
            set_parent_process_death_signal(Some(Signal::KILL))?;
            check(libc::sigprocmask(libc::SIG_SETMASK, &unblocked, ptr::null_mut())).map(drop)
        });
    }
}

/// Whether this process was started by `nohup` or its like.
pub fn hangups_are_ignored() -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with no new action this only reads, and all zeroes is a valid `sigaction`.
    unsafe {
        libc::sigaction(libc::SIGHUP, ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Caller,
    Detached,
}

/// Forks. The copy is in a session of its own, with its standard streams on `/dev/null`, by the time
/// that this returns in either.
pub fn detach() -> io::Result<Side> {
    if std::fs::read_dir("/proc/self/task")?.count() != 1 {
        return Err(io::Error::other("a process with threads cannot detach"));
    }
    let null = std::fs::File::options().read(true).write(true).open("/dev/null")?;
    let (mut detached, in_progress) = io::pipe()?;
    // SAFETY: there is one thread, so the copy holds no lock that another would have released.
    if check(unsafe { libc::fork() })? != 0 {
        drop(in_progress);
        io::copy(&mut detached, &mut io::sink())?;
        return Ok(Side::Caller);
    }
    setsid()?;
    rustix::stdio::dup2_stdin(&null)?;
    rustix::stdio::dup2_stdout(&null)?;
    rustix::stdio::dup2_stderr(&null)?;
    Ok(Side::Detached)
}
