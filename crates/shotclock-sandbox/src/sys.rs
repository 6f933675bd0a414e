//! The system calls that have no safe wrapper.

#![expect(unsafe_code, reason = "forks, signal masks and mounts")]

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::ptr;

use rustix::process::{Pid, Signal, set_parent_process_death_signal, setsid};

use crate::confine::Restraints;

fn check<T: PartialEq + From<i8>>(result: T) -> io::Result<T> {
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
pub(crate) fn start_in_own_session(command: &mut Command, mut restraints: Option<Restraints>) {
    let unblocked = signal_set(libc::sigemptyset);
    // SAFETY: a keeper has one thread, so after its fork no lock is held.
    unsafe {
        command.pre_exec(move || {
            setsid()?;
            set_parent_process_death_signal(Some(Signal::KILL))?;
            restraints.as_mut().map_or(Ok(()), Restraints::apply)?;
            check(libc::sigprocmask(libc::SIG_SETMASK, &unblocked, ptr::null_mut())).map(drop)
        });
    }
}

/// For a keeper alone: forks into new namespaces. Returns the copy's id, or in the copy `None`.
pub(crate) fn fork_into(namespaces: libc::c_int) -> io::Result<Option<Pid>> {
    let flags = libc::c_long::from(namespaces | libc::SIGCHLD);
    // SAFETY: with no new stack this is `fork`, and a keeper has one thread.
    let pid = check(unsafe { libc::syscall(libc::SYS_clone, flags, 0_usize, 0_usize, 0_usize, 0_usize) })?;
    Ok(Pid::from_raw(pid as libc::pid_t))
}

/// Sets `attributes` on every mount of a tree, and cuts it off from the mounts that it was copied from.
pub(crate) fn restrict_mounts(
    tree: BorrowedFd<'_>,
    attributes: u64,
    mapping: Option<BorrowedFd<'_>>,
) -> io::Result<()> {
    let settings = libc::mount_attr {
        attr_set: attributes | mapping.map_or(0, |_| libc::MOUNT_ATTR_IDMAP),
        attr_clr: 0,
        propagation: libc::MS_PRIVATE as _,
        userns_fd: mapping.map_or(0, |mapping| mapping.as_raw_fd() as u64),
    };
    let (flags, size) = (libc::AT_EMPTY_PATH | libc::AT_RECURSIVE, size_of_val(&settings));
    // SAFETY: the path and the settings outlive the call, which only reads them.
    check(unsafe {
        libc::syscall(libc::SYS_mount_setattr, tree.as_raw_fd(), c"".as_ptr(), flags, &settings, size)
    })
    .map(drop)
}

/// A new network namespace has its loopback down.
pub(crate) fn raise_loopback() -> io::Result<()> {
    let socket = rustix::net::socket(rustix::net::AddressFamily::INET, rustix::net::SocketType::DGRAM, None)?;
    // SAFETY: all zeroes is a valid `ifreq`, and it outlives the call.
    unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&b"lo".map(|letter| letter as libc::c_char));
        request.ifr_ifru.ifru_flags = (libc::IFF_UP | libc::IFF_RUNNING) as libc::c_short;
        check(libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request)).map(drop)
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
