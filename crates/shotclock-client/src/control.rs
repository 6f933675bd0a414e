//! A run's control socket, and its clients.
//!
//! A client writes one [`Request`] as a line of JSON and reads the answer back.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::Duration;

use jiff::Timestamp;
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType, connect, socket_with};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use shotclock_core::command::{Command, CommandError};
use shotclock_core::journal::Process;
use shotclock_core::outcome::Ending;
use shotclock_core::views::record::Record;
use shotclock_core::views::timeline::Timeline;
use shotclock_store::{PrivateDir, RunFolder};
use tokio::io::{AsyncBufReadExt, AsyncReadExt};

/// How long either side waits for the other, for anything but a command.
pub const TIMEOUT: Duration = Duration::from_secs(2);
/// How long a command's answer may take. A server waits ten seconds for a linked run before it answers.
pub const COMMAND_TIMEOUT: Duration = Duration::from_secs(15);
/// The largest message for an agent.
pub const MESSAGE_BYTES: usize = 1 << 20;

/// What a client asks of a runner.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Record,
    Timeline,
    Processes,
    Cancel,
    Command(Command),
}

/// The id of the request that was decided, or why the command was refused.
pub type Answer = Result<Option<String>, CommandError>;

/// Why a command has no answer.
#[derive(Debug, thiserror::Error)]
pub enum ControlError {
    /// Nothing listens, or the runner hung up as it came to rest. The caller may look at the run and try again.
    #[error("no runner took the command: {0}")]
    NoRunner(io::Error),
    /// The runner may yet act on the command, so it must not be sent again.
    #[error(
        "the runner of {run} does not answer; it may be stopped (SIGSTOP), and may still act on this when it goes on"
    )]
    NoAnswer { run: String },
}

/// The record of any run. It changes nothing, so a run whose runner has died only reads as lost.
///
/// The time that it takes does not depend on the journal's size, unless the run has neither a stored record
/// nor a runner that answers.
pub fn record(folder: &RunFolder) -> shotclock_store::Result<Record> {
    match quick_record(folder) {
        Some(record) => Ok(record),
        None => folder.read(),
    }
}

/// [`record`], which also ends a run whose runner has died, and a parked one whose time is up.
pub fn reconciled_record(folder: &RunFolder) -> shotclock_store::Result<Record> {
    let record = match quick_record(folder) {
        Some(record) => record,
        None => folder.reconcile()?,
    };
    // Nothing runs for a parked run, so whoever looks at it is the one to see that its time is up. One that
    // cannot be written to is shown as it stands.
    if record.expires.is_some_and(|expires| expires <= Timestamp::now())
        && let Ok(Some(ended)) = folder.end_pending(Ending::expired())
    {
        return Ok(ended);
    }
    Ok(record)
}

fn quick_record(folder: &RunFolder) -> Option<Record> {
    if let Some(stored) = folder.read_result() {
        return Some(stored);
    }
    // A runner that does not answer may have come to rest meanwhile.
    ask(folder, &Request::Record, read_timeout(folder)).ok().or_else(|| folder.read_result())
}

/// The timeline of any run.
pub fn timeline(folder: &RunFolder) -> shotclock_store::Result<Timeline> {
    ask(folder, &Request::Timeline, read_timeout(folder))
        .or_else(|_| shotclock_store::stored_timeline(folder))
}

/// The programs that a live run has on this machine.
pub fn processes(folder: &RunFolder) -> Vec<Process> {
    ask(folder, &Request::Processes, read_timeout(folder)).unwrap_or_default()
}

/// A runner that is stopped is worth waiting for only as long as reading its journal would take.
fn read_timeout(folder: &RunFolder) -> Duration {
    const BYTES_A_MILLISECOND: u64 = 50_000;
    let bytes = folder.journal().metadata().map_or(0, |journal| journal.len());
    Duration::from_millis(100 + bytes / BYTES_A_MILLISECOND).min(TIMEOUT)
}

/// Asks a live run to end. Asked again, it skips the grace.
pub fn cancel(folder: &RunFolder) -> io::Result<()> {
    ask::<Record>(folder, &Request::Cancel, TIMEOUT).map(drop)
}

/// Gives a live run a command, and waits for its answer.
pub fn send_command(
    folder: &RunFolder,
    command: &Command,
    timeout: Duration,
) -> Result<Answer, ControlError> {
    ask(folder, &Request::Command(command.clone()), timeout).map_err(|error| match error.kind() {
        io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => {
            ControlError::NoAnswer { run: folder.id.clone() }
        }
        _ => ControlError::NoRunner(error),
    })
}

fn ask<T: DeserializeOwned>(folder: &RunFolder, request: &Request, timeout: Duration) -> io::Result<T> {
    let mut socket = at_socket(&folder.private, |path| open(path, timeout))?;
    let mut line = serde_json::to_vec(request)?;
    line.push(b'\n');
    socket.write_all(&line)?;
    let mut answer = Vec::new();
    socket.read_to_end(&mut answer)?;
    Ok(serde_json::from_slice(&answer)?)
}

/// A stopped runner's queue of connections fills up, and `connect` then waits as a write does.
fn open(path: &str, timeout: Duration) -> io::Result<UnixStream> {
    let socket = socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
    set_socket_timeout(&socket, Timeout::Send, Some(timeout))?;
    set_socket_timeout(&socket, Timeout::Recv, Some(timeout))?;
    connect(&socket, &SocketAddrUnix::new(path)?)?;
    Ok(socket.into())
}

/// Opens the run's control socket, in place of one that a dead runner has left.
pub fn bind(private: &PrivateDir) -> io::Result<UnixListener> {
    let listener = at_socket(private, |path| {
        _ = std::fs::remove_file(path);
        UnixListener::bind(path)
    })?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

/// A socket's path must fit in 108 bytes, so it is reached through its open folder.
fn at_socket<T>(private: &PrivateDir, act: impl FnOnce(&str) -> io::Result<T>) -> io::Result<T> {
    let folder = File::open(private.path())?;
    act(&format!("/proc/self/fd/{}/{}", folder.as_raw_fd(), PrivateDir::CONTROL_SOCKET))
}

pub async fn read_request(client: &mut tokio::net::UnixStream) -> io::Result<Request> {
    let mut line = String::new();
    tokio::io::BufReader::new(client.take(8 * MESSAGE_BYTES as u64)).read_line(&mut line).await?;
    Ok(serde_json::from_str(&line)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn send(folder: &RunFolder, text: String) -> Result<Answer, ControlError> {
        send_command(folder, &Command::Send { id: None, text }, Duration::from_millis(20))
    }

    #[test]
    fn a_runner_that_is_stopped_is_told_from_one_that_is_gone() {
        let dir = tempfile::tempdir().unwrap();
        let private = PrivateDir::at(dir.path().into());
        let folder = RunFolder { id: "a".into(), dir: dir.path().into(), private };
        assert!(matches!(send(&folder, "hello".into()), Err(ControlError::NoRunner(_))));

        // Nothing accepts. The first command fits in the socket, the second does not, and the last ones find
        // the queue of connections full.
        let listener = bind(&folder.private).unwrap();
        rustix::net::listen(&listener, 2).unwrap();
        for bytes in [1, MESSAGE_BYTES, 1, 1, 1] {
            assert!(matches!(send(&folder, "x".repeat(bytes)), Err(ControlError::NoAnswer { .. })));
        }

        drop(listener);
        assert!(matches!(send(&folder, "hello".into()), Err(ControlError::NoRunner(_))));
    }
}
