//! What the runner and the command line need from Linux, apart from the keeper and the sandbox.
//!
//! Every signature here uses the standard library's types, so that callers need no system crate.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::path::Path;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{DumpableBehavior, Pid, getpgrp, set_dumpable_behavior, setsid, test_kill_process};
use rustix::termios::{QueueSelector, tcflush, tcgetpgrp};
use rustix::time::{ClockId, clock_gettime};

use crate::sys;
pub use crate::sys::{hangups_are_ignored, use_built_in_lookups};

/// Signal numbers, some of which differ between processors.
pub mod signal {
    pub use libc::{SIGHUP, SIGINT, SIGKILL, SIGTERM, SIGTSTP, SIGXFSZ};
}

/// The time on a clock that every process of this machine shares, in a sandbox too.
///
/// [`std::time::Instant`] reads the same clock. Setting the date does not move it, and it stands still
/// while the machine sleeps. Readings from before a reboot mean nothing after it.
pub fn monotonic_now() -> Duration {
    // The conversion fails only for a negative time, which this clock never has.
    Duration::try_from(clock_gettime(ClockId::Monotonic)).unwrap_or_default()
}

/// The processor time that the calling thread has used.
pub fn thread_cpu_time() -> Duration {
    Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default()
}

/// Makes a pipe hold `bytes`. All of a user's pipes share one quota, so this can be refused.
pub fn set_pipe_capacity(pipe: impl AsFd, bytes: usize) -> io::Result<()> {
    rustix::pipe::fcntl_setpipe_size(pipe, bytes)?;
    Ok(())
}

/// Lets any user who holds `pipe` open it again by name, as `/dev/stderr` for example.
///
/// Opening checks the pipe's mode, and a sandbox that root starts runs as another user.
pub fn share_pipe(pipe: impl AsFd) -> io::Result<()> {
    Ok(rustix::fs::fchmod(pipe, rustix::fs::Mode::from(0o666))?)
}

/// How many bytes are waiting to be read from `pipe`.
pub fn unread_bytes(pipe: impl AsFd) -> io::Result<usize> {
    let bytes = rustix::io::ioctl_fionread(pipe)?;
    Ok(usize::try_from(bytes).unwrap_or(usize::MAX))
}

/// Reads from `pipe` at once, whether or not an async runtime has seen it become readable.
pub fn read_now(pipe: impl AsFd, buffer: &mut [u8]) -> io::Result<usize> {
    Ok(rustix::io::read(pipe, buffer)?)
}

/// Blocks until nothing reads this process's stdout any more. If stdout is a file, that is never.
pub fn wait_for_stdout_to_close() -> io::Result<()> {
    let stdout = io::stdout();
    // With no events asked for, only an error or a hang-up ends the wait.
    rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(&stdout, PollFlags::empty())], None))?;
    Ok(())
}

/// Points this process's stderr at `target`.
pub fn redirect_stderr(target: impl AsFd) -> io::Result<()> {
    Ok(rustix::stdio::dup2_stderr(target)?)
}

/// Whether stdin is a terminal with this process in its foreground. Reading it in the background
/// would stop the process.
pub fn is_in_foreground() -> bool {
    tcgetpgrp(io::stdin()) == Ok(getpgrp())
}

/// Throws away what has been typed on the terminal and not yet read.
pub fn discard_typed_input() -> io::Result<()> {
    Ok(tcflush(io::stdin(), QueueSelector::IFlush)?)
}

/// Leaves the caller's terminal and process group, so that no signal to either reaches this process.
pub fn start_session() -> io::Result<()> {
    setsid()?;
    Ok(())
}

/// Keeps the user's other processes from reading this one's memory, environment and descriptors.
pub fn forbid_inspection() -> io::Result<()> {
    Ok(set_dumpable_behavior(DumpableBehavior::NotDumpable)?)
}

/// Which of the two processes [`detach`] has returned in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Caller,
    Detached,
}

/// Forks. The copy is in a session of its own, with its standard streams on `/dev/null`, by the time
/// that this returns in either.
pub fn detach() -> io::Result<Side> {
    let null = File::options().read(true).write(true).open("/dev/null")?;
    // The caller reads to the end of this pipe, which comes when the copy drops the other end.
    let (mut until_detached, in_progress) = io::pipe()?;
    if sys::fork()?.is_some() {
        drop(in_progress);
        io::copy(&mut until_detached, &mut io::sink())?;
        return Ok(Side::Caller);
    }
    start_session()?;
    rustix::stdio::dup2_stdin(&null)?;
    rustix::stdio::dup2_stdout(&null)?;
    redirect_stderr(&null)?;
    Ok(Side::Detached)
}

/// The free bytes of the disk that holds `path`, or `None` if its file system gives no sizes.
pub fn free_disk_bytes(path: &Path) -> Option<u64> {
    const MIN_FREE_INODES: u64 = 16;
    let disk = rustix::fs::statvfs(path).ok()?;
    if disk.f_blocks == 0 {
        return None;
    }
    // A disk that has no inodes left takes no new file. Some have no such limit, and count none.
    if disk.f_files > 0 && disk.f_ffree < MIN_FREE_INODES {
        return Some(0);
    }
    Some(disk.f_bfree.saturating_mul(disk.f_frsize))
}

/// Whether a process of this user's has the id `pid`.
pub fn is_running(pid: u32) -> bool {
    Pid::from_raw(pid.cast_signed()).is_some_and(|pid| test_kill_process(pid).is_ok())
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Whether `path` is a file that this user may execute.
pub fn is_executable(path: &Path) -> bool {
    path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok()
}

/// Whether `path` is in one of the folders that the kernel makes up.
pub fn is_kernel_path(path: &Path) -> bool {
    ["/proc", "/dev", "/sys"].iter().any(|folder| path.starts_with(folder))
}

/// Whether anything listens on TCP `port` in this process's network.
pub fn is_listening(port: u16) -> bool {
    const LISTEN_STATE: &str = "0A";
    let suffix = format!(":{port:04X}");
    for table in ["/proc/net/tcp", "/proc/net/tcp6"] {
        let sockets = fs::read_to_string(table).unwrap_or_default();
        for socket in sockets.lines() {
            let fields: Vec<_> = socket.split_whitespace().collect();
            if let [_slot, local, _remote, LISTEN_STATE, ..] = fields[..]
                && local.ends_with(&suffix)
            {
                return true;
            }
        }
    }
    false
}

/// Whether AppArmor keeps ordinary programs from using user namespaces, as it does on Ubuntu 24.04.
pub fn apparmor_restricts_user_namespaces() -> bool {
    fs::read_to_string("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
        .is_ok_and(|switch| switch.trim() == "1")
}

/// The first two numbers of the kernel's release, such as `(6, 12)`.
pub fn kernel_version() -> Option<(u32, u32)> {
    let release = fs::read_to_string("/proc/sys/kernel/osrelease").ok()?;
    let mut numbers = release.split(|character: char| !character.is_ascii_digit());
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn unread_bytes_are_counted_until_they_are_read() {
        let (reader, mut writer) = io::pipe().unwrap();
        writer.write_all(b"hello").unwrap();
        assert_eq!(unread_bytes(&reader).unwrap(), 5);
        assert_eq!(read_now(&reader, &mut [0; 2]).unwrap(), 2);
        assert_eq!(unread_bytes(&reader).unwrap(), 3);
    }

    #[test]
    fn a_listening_port_is_found() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        assert!(is_listening(listener.local_addr().unwrap().port()));
        assert!(!is_listening(0));
    }

    #[test]
    fn a_file_system_without_sizes_is_not_a_full_disk() {
        assert_eq!(free_disk_bytes(Path::new("/proc")), None);
    }

    #[test]
    fn a_folder_is_not_executable() {
        assert!(is_executable(&std::env::current_exe().unwrap()));
        assert!(!is_executable(Path::new("/")));
    }
}
