//! How a runner hears from outside: on its control socket, by signals, and by a stdout that closes.

use std::cell::Cell;
use std::convert::Infallible;
use std::io::{self, Write};
use std::os::unix::net::{UnixListener, UnixStream};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::Signal;
use shotclock_core::command::Command;
use shotclock_core::outcome::Ending;
use tokio::io::AsyncWriteExt;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, watch};

use crate::context::Context;
use shotclock_client::control::{Answer, PATIENCE, Request, read_request};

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
