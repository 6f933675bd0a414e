//! How the outside reaches a run: its control socket, signals, and a stdout that closes.
//!
//! On the socket, a client writes one [`Request`] as a line of JSON and reads the run's record back.

use std::convert::Infallible;
use std::fs::File;
use std::io::{self, BufReader, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::Signal;
use serde::{Deserialize, Serialize};
use shotclock_core::outcome::Ending;
use shotclock_core::record::Record;
use shotclock_store::RunFolder;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use crate::context::Context;

/// How long either side waits for the other.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(tag = "command", rename_all = "snake_case")]
enum Request {
    Record,
    Cancel,
}

/// The record of any run, in time that does not depend on the size of its journal. The exceptions are a
/// runner that does not answer, and the first look at one that has died.
pub fn record(folder: &RunFolder) -> shotclock_store::Result<Record> {
    let quick =
        folder.read_result().or_else(|| ask(folder, Request::Record).ok()).or_else(|| folder.read_result());
    quick.map_or_else(|| folder.replay(), Ok)
}

/// Asks a live run to end. Asked again, it skips the grace.
pub fn cancel(folder: &RunFolder) -> io::Result<()> {
    ask(folder, Request::Cancel).map(drop)
}

fn ask(folder: &RunFolder, request: Request) -> io::Result<Record> {
    let mut socket = at_socket(&folder.private, |path| UnixStream::connect(path))?;
    socket.set_read_timeout(Some(PATIENCE))?;
    socket.write_all(format!("{}\n", serde_json::to_string(&request)?).as_bytes())?;
    Ok(serde_json::from_reader(BufReader::new(socket))?)
}

pub(crate) fn bind(private: &Path) -> io::Result<UnixListener> {
    let listener = at_socket(private, |path| UnixListener::bind(path))?;
    listener.set_nonblocking(true).map(|()| listener)
}

/// A socket's path must fit in 108 bytes, so it is reached through its open folder.
fn at_socket<T>(private: &Path, act: impl FnOnce(&str) -> io::Result<T>) -> io::Result<T> {
    let folder = File::open(private)?;
    act(&format!("/proc/self/fd/{}/control.sock", folder.as_raw_fd()))
}

/// The requests to cancel so far.
#[derive(Clone, Debug, Default)]
pub(crate) struct Cancels(watch::Sender<Vec<&'static str>>);

impl Cancels {
    fn add(&self, why: &'static str) {
        self.0.send_modify(|cancels| cancels.push(why));
    }

    /// For a cause that may come with a signal, and must not count as a second one.
    fn add_if_first(&self, why: &'static str) {
        if self.count() == 0 {
            self.add(why);
        }
    }

    pub fn count(&self) -> usize {
        self.0.borrow().len()
    }

    /// The ending that the first request asks for.
    pub fn ending(&self) -> Option<Ending> {
        self.0.borrow().first().map(|why| Ending::cancelled(why))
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
            {
                cancels.add_if_first("because stdout was closed");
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
                _ = interrupt.recv() => "by SIGINT",
                _ = suspend.recv() => {
                    if context.scribe.borrow().so_far().ended.is_none() {
                        context.warn("a run cannot be suspended; cancel it with Ctrl-C, or start it with --detach");
                    }
                    continue;
                }
                _ = terminate.recv() => "by SIGTERM",
                Some(()) = async { hangup.as_mut()?.recv().await } => "by SIGHUP",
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

async fn serve(context: &Context, mut client: tokio::net::UnixStream) -> io::Result<()> {
    let mut line = String::new();
    tokio::io::BufReader::new((&mut client).take(4096)).read_line(&mut line).await?;
    match serde_json::from_str(&line)? {
        Request::Record => {}
        Request::Cancel => context.cancels.add("by `shotclock cancel`"),
    }
    let record = serde_json::to_vec(&context.scribe.borrow_mut().record())?;
    client.write_all(&record).await
}
