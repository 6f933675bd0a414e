//! A run's control socket, and its clients.
//!
//! A client writes one [`Request`] as a line of JSON and reads the answer back.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::Duration;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use shotclock_core::command::{Command, CommandError};
use shotclock_core::outcome::Ending;
use shotclock_core::views::record::Record;
use shotclock_core::views::timeline::Timeline;
use shotclock_store::{PrivateDir, RunFolder};
use tokio::io::{AsyncBufReadExt, AsyncReadExt};

/// How long either side waits for the other.
pub const PATIENCE: Duration = Duration::from_secs(2);
pub const MESSAGE_BYTES: usize = 1 << 20;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Record,
    Timeline,
    Cancel,
    Command(Command),
}

/// The id of the request that was decided, or why the command was refused.
pub type Answer = Result<Option<String>, CommandError>;

/// The record of any run, in time that does not depend on the size of its journal. The exceptions are a
/// runner that does not answer, and the first look at one that has died.
pub fn reconciled_record(folder: &RunFolder) -> shotclock_store::Result<Record> {
    let quick =
        folder.read_result().or_else(|| ask(folder, &Request::Record, Some(patience_with(folder))).ok());
    let record = quick.or_else(|| folder.read_result()).map_or_else(|| folder.replay(), Ok)?;
    // Nothing runs for a parked run, so whoever looks at it is the one to see that its time is up.
    if record.expires.is_some_and(|expires| expires <= Timestamp::now()) {
        return Ok(folder.end_pending(Ending::expired()).ok().flatten().unwrap_or(record));
    }
    Ok(record)
}

/// The same for its timeline.
pub fn timeline(folder: &RunFolder) -> shotclock_store::Result<Timeline> {
    ask(folder, &Request::Timeline, Some(patience_with(folder)))
        .or_else(|_| shotclock_store::stored_timeline(folder))
}

/// A runner that is stopped is worth waiting for only as long as reading its journal would take.
fn patience_with(folder: &RunFolder) -> Duration {
    const BYTES_A_MILLISECOND: u64 = 50_000;
    let bytes = folder.journal().metadata().map_or(0, |journal| journal.len());
    Duration::from_millis(100 + bytes / BYTES_A_MILLISECOND).min(PATIENCE)
}

/// Asks a live run to end. Asked again, it skips the grace.
pub fn cancel(folder: &RunFolder) -> io::Result<()> {
    ask::<Record>(folder, &Request::Cancel, Some(PATIENCE)).map(drop)
}

/// Waits for the answer, also while a hook holds up the agent's start. An error means that there is none.
pub fn command(folder: &RunFolder, command: &Command) -> io::Result<Answer> {
    ask(folder, &Request::Command(command.clone()), None)
}

fn ask<T: DeserializeOwned>(
    folder: &RunFolder,
    request: &Request,
    patience: Option<Duration>,
) -> io::Result<T> {
    let mut socket = at_socket(&folder.private, |path| UnixStream::connect(path))?;
    socket.set_read_timeout(patience)?;
    socket.write_all(format!("{}\n", serde_json::to_string(request)?).as_bytes())?;
    let mut answer = Vec::new();
    socket.read_to_end(&mut answer)?;
    Ok(serde_json::from_slice(&answer)?)
}

pub fn bind(private: &PrivateDir) -> io::Result<UnixListener> {
    let listener = at_socket(private, |path| {
        _ = std::fs::remove_file(path);
        UnixListener::bind(path)
    })?;
    listener.set_nonblocking(true).map(|()| listener)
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
