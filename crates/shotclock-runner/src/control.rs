//! How the outside reaches a run: its control socket, signals, and a stdout that closes.
//!
//! On the socket, a client writes one [`Request`] as a line of JSON and reads the answer back.

use std::cell::Cell;
use std::convert::Infallible;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::Signal;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use shotclock_core::machine::Command;
use shotclock_core::outcome::Ending;
use shotclock_core::record::Record;
use shotclock_core::timeline::Timeline;
use shotclock_store::RunFolder;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, watch};

use crate::context::Context;
use crate::{dormant, history};

/// How long either side waits for the other.
const PATIENCE: Duration = Duration::from_secs(2);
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
pub type Answer = Result<Option<String>, String>;

/// The record of any run, in time that does not depend on the size of its journal. The exceptions are a
/// runner that does not answer, and the first look at one that has died.
pub fn record(folder: &RunFolder) -> shotclock_store::Result<Record> {
    let quick =
        folder.read_result().or_else(|| ask(folder, &Request::Record, Some(patience_with(folder))).ok());
    let record = quick.or_else(|| folder.read_result()).map_or_else(|| folder.replay(), Ok)?;
    // Nothing runs for a parked run, so whoever looks at it is the one to see that its time is up.
    if record.expires.is_some_and(|expires| expires <= Timestamp::now()) {
        return Ok(dormant::end(folder, Ending::expired()).ok().flatten().unwrap_or(record));
    }
    Ok(record)
}

/// The same for its timeline.
pub fn timeline(folder: &RunFolder) -> shotclock_store::Result<Timeline> {
    ask(folder, &Request::Timeline, Some(patience_with(folder))).or_else(|_| history::stored_timeline(folder))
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
pub(crate) fn command(folder: &RunFolder, command: &Command) -> io::Result<Answer> {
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

/// A command that the supervisor has yet to answer. Dropping it tells the client to try again.
pub(crate) struct Caller {
    pub command: Command,
    pub pid: Option<i32>,
    client: UnixStream,
}

impl Caller {
    pub fn answer(mut self, answer: &Answer) {
        _ = self.client.write_all(&serde_json::to_vec(answer).unwrap_or_default());
    }
}

pub(crate) struct Commands {
    sender: mpsc::Sender<Caller>,
    /// Taken by the supervisor, and dropped with it.
    pub receiver: Cell<Option<mpsc::Receiver<Caller>>>,
}

impl Default for Commands {
    fn default() -> Self {
        let (sender, receiver) = mpsc::channel(64);
        Self { sender, receiver: Some(receiver).into() }
    }
}

pub fn bind(private: &Path) -> io::Result<UnixListener> {
    let listener = at_socket(private, |path| {
        _ = std::fs::remove_file(path);
        UnixListener::bind(path)
    })?;
    listener.set_nonblocking(true).map(|()| listener)
}

/// A socket's path must fit in 108 bytes, so it is reached through its open folder.
fn at_socket<T>(private: &Path, act: impl FnOnce(&str) -> io::Result<T>) -> io::Result<T> {
    let folder = File::open(private)?;
    act(&format!("/proc/self/fd/{}/control.sock", folder.as_raw_fd()))
}

/// The requests to cancel so far.
#[derive(Clone, Debug, Default)]
pub(crate) struct Cancels(watch::Sender<Vec<Ending>>);

impl Cancels {
    fn add(&self, ending: Ending) {
        self.0.send_modify(|cancels| cancels.push(ending));
    }

    pub fn count(&self) -> usize {
        self.0.borrow().len()
    }

    /// The ending that the first request asks for.
    pub fn ending(&self) -> Option<Ending> {
        self.0.borrow().first().cloned()
    }

    /// Resolves once there are more than `seen`.
    pub async fn beyond(&self, seen: usize) {
        _ = self.0.subscribe().wait_for(|cancels| cancels.len() > seen).await;
    }

    /// Cancels when whoever was to read the result has gone.
    pub fn watch_stdout(&self) {
        let cancels = self.clone();
        std::thread::spawn(move || {
            // With no events asked for, only an error or a hang-up ends the wait.
            if rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(&io::stdout(), PollFlags::empty())], None))
                .is_ok()
                // It may come with a signal, and must not count as a second one.
                && cancels.count() == 0
            {
                cancels.add(Ending::cancelled("because stdout was closed"));
            }
        });
    }
}

/// Takes over the signals and the socket. The future serves them for as long as it is polled.
pub(crate) fn listen(
    context: &Context,
    listener: UnixListener,
) -> io::Result<impl Future<Output = Infallible>> {
    let listener = tokio::net::UnixListener::from_std(listener)?;
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let mut hangup =
        (!shotclock_sandbox::hangups_are_ignored()).then(|| signal(SignalKind::hangup())).transpose()?;
    // A limit on file size then fails the write, as a full disk does, where it would have killed the runner.
    drop(signal(SignalKind::from_raw(Signal::XFSZ.as_raw()))?);

    // Suspended, the runner would keep no clock, while the agent went on.
    let mut suspend = signal(SignalKind::from_raw(Signal::TSTP.as_raw()))?;

    let signals = async move {
        loop {
            context.cancels.add(tokio::select! {
                _ = interrupt.recv() => Ending::cancelled("by SIGINT"),
                _ = suspend.recv() => {
                    if context.scribe.borrow().so_far().ended.is_none() {
                        context.warn("a run cannot be suspended; cancel it with Ctrl-C, or start it with --detach");
                    }
                    continue;
                }
                _ = terminate.recv() => context.on_sigterm.get().cloned().unwrap_or(Ending::cancelled("by SIGTERM")),
                Some(()) = async { hangup.as_mut()?.recv().await } => Ending::cancelled("by SIGHUP"),
            });
        }
    };
    let clients = async move {
        loop {
            match listener.accept().await {
                Ok((client, _)) => _ = tokio::time::timeout(PATIENCE / 4, serve(context, client)).await,
                // Out of descriptors, most likely. Trying again at once would spin.
                Err(_) => tokio::time::sleep(PATIENCE / 4).await,
            }
        }
    };
    Ok(async {
        tokio::select! {
            never = signals => never,
            never = clients => never,
        }
    })
}

pub async fn read_request(client: &mut tokio::net::UnixStream) -> io::Result<Request> {
    let mut line = String::new();
    tokio::io::BufReader::new(client.take(8 * MESSAGE_BYTES as u64)).read_line(&mut line).await?;
    Ok(serde_json::from_str(&line)?)
}

async fn serve(context: &Context, mut client: tokio::net::UnixStream) -> io::Result<()> {
    match read_request(&mut client).await? {
        Request::Record => {}
        Request::Timeline => {
            let timeline = serde_json::to_vec(&context.scribe.borrow().timeline())?;
            return client.write_all(&timeline).await;
        }
        Request::Command(command) => {
            let pid = client.peer_cred()?.pid();
            _ = context.commands.sender.try_send(Caller { command, pid, client: client.into_std()? });
            return Ok(());
        }
        Request::Cancel if context.is_over.get() => return Ok(()),
        Request::Cancel => context.cancels.add(Ending::cancelled("by `shotclock cancel`")),
    }
    let record = serde_json::to_vec(&context.scribe.borrow_mut().record())?;
    client.write_all(&record).await
}
