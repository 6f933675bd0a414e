//! The system calls that have no safe wrapper. All of the project's `unsafe` code is here.

#![expect(unsafe_code, reason = "forks, signal masks, timers, mounts and lookups")]

use std::mem::{self, MaybeUninit};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;
use std::{fs, io, ptr};

use rustix::net::{AddressFamily, SocketType};
use rustix::process::{Pid, Signal, set_parent_process_death_signal, setsid};

/// Turns a C function's -1 into the error that it left in `errno`.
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
    let all = signal_set(libc::sigfillset);
    let mut watched = signal_set(libc::sigemptyset);
    // SAFETY: the sets are initialised, no handler is installed, and the new descriptor has no other owner.
    unsafe {
        // If SIGCHLD was inherited as ignored, the kernel would reap children unseen.
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        check(libc::sigprocmask(libc::SIG_SETMASK, &all, ptr::null_mut()))?;
        libc::sigaddset(&mut watched, libc::SIGCHLD);
        let fd = check(libc::signalfd(-1, &watched, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK))?;
        Ok(OwnedFd::from_raw_fd(fd))
    }
}

/// Whether two processes have one address space. False also where the kernel will not say.
pub(crate) fn share_address_space(one: Pid, other: Pid) -> bool {
    const KCMP_VM: libc::c_int = 1;
    // SAFETY: the call takes no pointer, and changes nothing.
    unsafe {
        libc::syscall(libc::SYS_kcmp, one.as_raw_pid(), other.as_raw_pid(), KCMP_VM, 0_usize, 0_usize) == 0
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

/// In a binary with glibc linked in, limits lookups of hosts and users to the sources that glibc has built in.
///
/// Any other source in `nsswitch.conf`, such as `myhostname`, is a shared library. Loading one brings in a second C
/// library, and the process crashes when the source answers. Call this before any thread is started.
pub fn use_built_in_lookups() {
    #[cfg(target_env = "gnu")]
    if cfg!(target_feature = "crt-static") {
        unsafe extern "C" {
            fn __nss_configure_lookup(
                database: *const libc::c_char,
                sources: *const libc::c_char,
            ) -> libc::c_int;
        }
        for (database, sources) in [(c"hosts", c"files dns"), (c"passwd", c"files"), (c"group", c"files")] {
            // SAFETY: both strings are static. The call fails only for an unknown database, or for want of memory.
            unsafe { __nss_configure_lookup(database.as_ptr(), sources.as_ptr()) };
        }
    }
}

/// A timer that sends this process SIGCONT. It lasts as long as the process, and a fork does not inherit it.
pub(crate) struct ContinueTimer(libc::timer_t);

impl ContinueTimer {
    pub fn new() -> io::Result<Self> {
        let mut timer = ptr::null_mut();
        // SAFETY: all zeroes is a valid `sigevent`, and both pointers outlive the call.
        unsafe {
            let mut event: libc::sigevent = mem::zeroed();
            event.sigev_notify = libc::SIGEV_SIGNAL;
            event.sigev_signo = libc::SIGCONT;
            check(libc::timer_create(libc::CLOCK_MONOTONIC, &mut event, &mut timer))?;
        }
        Ok(Self(timer))
    }

    /// Makes the timer fire once, after `delay`, in place of any earlier setting.
    pub fn set(&self, delay: Duration) {
        // SAFETY: the timer exists, all zeroes is a valid `itimerspec`, and it outlives the call.
        unsafe {
            let mut setting: libc::itimerspec = mem::zeroed();
            setting.it_value.tv_sec = delay.as_secs() as _;
            setting.it_value.tv_nsec = delay.subsec_nanos() as _;
            libc::timer_settime(self.0, 0, &setting, ptr::null_mut());
        }
    }
}

/// Closes whatever the runner's own caller left open, so that the tree does not inherit it.
pub(crate) fn close_inherited_fds() {
    // SAFETY: this runs first in a new process, where nothing owns a descriptor above the standard three.
    unsafe { libc::syscall(libc::SYS_close_range, 3, libc::c_uint::MAX, 0) };
}

/// For a keeper alone: makes `command` start a session, and call `before_exec` in the new process.
///
/// The session keeps `kill 0` in the tree from reaching the keeper. The program dies if the keeper does.
pub(crate) fn start_in_own_session(
    command: &mut Command,
    mut before_exec: impl FnMut() -> io::Result<()> + Send + Sync + 'static,
) {
    let unblocked = signal_set(libc::sigemptyset);
    // SAFETY: a keeper has one thread, so after its fork no lock is held.
    unsafe {
        command.pre_exec(move || {
            setsid()?;
            set_parent_process_death_signal(Some(Signal::KILL))?;
            before_exec()?;
            check(libc::sigprocmask(libc::SIG_SETMASK, &unblocked, ptr::null_mut()))?;
            Ok(())
        });
    }
}

/// Forks a process that has one thread. Returns the child's id, or in the child `None`.
pub(crate) fn fork() -> io::Result<Option<Pid>> {
    if fs::read_dir("/proc/self/task")?.count() != 1 {
        return Err(io::Error::other("a process with threads cannot detach"));
    }
    // SAFETY: there is one thread, so the child holds no lock that another would have released.
    let pid = check(unsafe { libc::fork() })?;
    Ok(Pid::from_raw(pid))
}

/// For a keeper alone: forks into new namespaces. Returns the child's id, or in the child `None`.
pub(crate) fn fork_into(namespaces: libc::c_int) -> io::Result<Option<Pid>> {
    let flags = libc::c_long::from(namespaces | libc::SIGCHLD);
    // SAFETY: with no new stack this is `fork`, and a keeper has one thread.
    let pid = check(unsafe { libc::syscall(libc::SYS_clone, flags, 0_usize, 0_usize, 0_usize, 0_usize) })?;
    Ok(Pid::from_raw(pid as libc::pid_t))
}

/// Sets `attributes` on every mount of a tree, and cuts it off from the mounts that it was copied from.
///
/// `id_mapping` is a user namespace, through which the owners of the tree's files are then seen.
pub(crate) fn restrict_mounts(
    tree: BorrowedFd<'_>,
    attributes: u64,
    id_mapping: Option<BorrowedFd<'_>>,
) -> io::Result<()> {
    let mut settings = libc::mount_attr {
        attr_set: attributes,
        attr_clr: 0,
        propagation: libc::MS_PRIVATE as _,
        userns_fd: 0,
    };
    if let Some(namespace) = id_mapping {
        settings.attr_set |= libc::MOUNT_ATTR_IDMAP;
        settings.userns_fd = namespace.as_raw_fd() as u64;
    }
    let flags = libc::AT_EMPTY_PATH | libc::AT_RECURSIVE;
    let size = size_of_val(&settings);
    // SAFETY: the path and the settings outlive the call, which only reads them.
    check(unsafe {
        libc::syscall(libc::SYS_mount_setattr, tree.as_raw_fd(), c"".as_ptr(), flags, &settings, size)
    })?;
    Ok(())
}

/// Brings up the loopback interface, which is down in a new network namespace.
pub(crate) fn raise_loopback() -> io::Result<()> {
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    // SAFETY: all zeroes is a valid `ifreq`, and it outlives the call.
    unsafe {
        let mut request: libc::ifreq = mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&b"lo".map(|letter| letter as libc::c_char));
        request.ifr_ifru.ifru_flags = (libc::IFF_UP | libc::IFF_RUNNING) as libc::c_short;
        check(libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request))?;
    }
    Ok(())
}

/// Opens a pseudo-terminal. Returns its controlling end, and then the end that a program is given.
pub(crate) fn open_pty() -> io::Result<(OwnedFd, OwnedFd)> {
    let (mut ours, mut theirs) = (0, 0);
    // SAFETY: the null pointers stand for a name, settings and a size that are not wanted.
    check(unsafe {
        libc::openpty(&raw mut ours, &raw mut theirs, ptr::null_mut(), ptr::null(), ptr::null())
    })?;
    // SAFETY: both descriptors have just been opened, and nothing else owns them.
    let (ours, theirs) = unsafe { (OwnedFd::from_raw_fd(ours), OwnedFd::from_raw_fd(theirs)) };
    // Unlike the originals, the clones are closed on exec.
    Ok((ours.try_clone()?, theirs.try_clone()?))
}
