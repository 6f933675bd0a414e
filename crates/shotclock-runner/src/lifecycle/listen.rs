//! How a runner hears from outside: by signals, and on its control socket.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::io;
use std::time::Duration;

use shotclock_client::control::{Request, read_request};
use shotclock_core::journal::Process;
use shotclock_core::outcome::Ending;
use shotclock_core::text::one_line;
use shotclock_sandbox::platform;
use shotclock_sandbox::procs;
use tokio::io::AsyncWriteExt;
use tokio::net::{UnixListener, UnixStream};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::mpsc;

use crate::cancel::Cancels;
use crate::recorder::Recorder;
use crate::supervise::{Caller, Commands};

const MAX_LISTED_PROCESSES: usize = 100;
const MAX_COMMAND_BYTES: usize = 1000;
/// Clients are served one at a time, so a slow one is dropped well before the next would give up.
const CLIENT_TIMEOUT: Duration = Duration::from_millis(500);

pub(super) struct Listener<'a> {
    pub recorder: &'a Recorder,
    pub cancels: &'a Cancels,
    /// Commands go to whichever stage the run is in.
    pub callers: RefCell<Option<mpsc::Sender<Caller>>>,
    pub on_sigterm: Option<Ending>,
    /// The journal is closed and the hooks have run, so there is nothing left for a client to cancel.
    pub is_over: Cell<bool>,
}

/// Everything below the runner: the agent, its tools, the services and the checks.
fn live_processes(recorder: &Recorder) -> Vec<Process> {
    let mut processes = Vec::new();
    for (pid, command) in procs::list_below_self(MAX_LISTED_PROCESSES) {
        let command = one_line(&recorder.redactor().text(&command), MAX_COMMAND_BYTES);
        processes.push(Process { pid, command });
    }
    processes
}

struct Signals {
    interrupt: Signal,
    terminate: Signal,
    /// `None` under `nohup`.
    hangup: Option<Signal>,
    /// Suspended, the runner would keep no clock while the agent went on.
    suspend: Signal,
}

impl Signals {
    fn take_over() -> io::Result<Self> {
        // A limit on file size then fails the write, as a full disk does, where it would have killed the runner.
        drop(signal(SignalKind::from_raw(platform::signal::SIGXFSZ))?);
        let hangup = if platform::hangups_are_ignored() { None } else { Some(signal(SignalKind::hangup())?) };
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            hangup,
            suspend: signal(SignalKind::from_raw(platform::signal::SIGTSTP))?,
        })
    }
}

impl Listener<'_> {
    /// The commands that come from here on, which are for one attempt.
    pub fn commands(&self) -> Commands {
        let (callers, commands) = Commands::channel();
        self.callers.replace(Some(callers));
        commands
    }

    /// Takes over the signals and the socket. The future serves them for as long as it is polled.
    pub fn listen(
        &self,
        socket: std::os::unix::net::UnixListener,
    ) -> io::Result<impl Future<Output = Infallible>> {
        let socket = UnixListener::from_std(socket)?;
        let signals = Signals::take_over()?;
        Ok(async move {
            tokio::select! {
                never = self.serve_signals(signals) => never,
                never = self.serve_clients(socket) => never,
            }
        })
    }

    async fn serve_signals(&self, mut signals: Signals) -> Infallible {
        loop {
            tokio::select! {
                _ = signals.interrupt.recv() => self.cancels.add(Ending::cancelled("by SIGINT")),
                _ = signals.terminate.recv() => self.on_sigterm(),
                Some(()) = async { signals.hangup.as_mut()?.recv().await } => self.cancels.add(Ending::cancelled("by SIGHUP")),
                _ = signals.suspend.recv() => self.on_suspend(),
            }
        }
    }

    fn on_sigterm(&self) {
        self.cancels.add(self.on_sigterm.clone().unwrap_or_else(|| Ending::cancelled("by SIGTERM")));
    }

    fn on_suspend(&self) {
        // Nothing may follow the event that brought the run to rest.
        let is_live = self.recorder.so_far().has_a_runner();
        if is_live {
            self.recorder.warn("a run cannot be suspended; cancel it with Ctrl-C, or start it with --detach");
        }
    }

    async fn serve_clients(&self, socket: UnixListener) -> Infallible {
        loop {
            match socket.accept().await {
                Ok((client, _)) => _ = tokio::time::timeout(CLIENT_TIMEOUT, self.serve(client)).await,
                Err(error) => {
                    tracing::warn!("could not accept a client: {error}");
                    // The process is most likely out of descriptors, so trying again at once would spin.
                    tokio::time::sleep(CLIENT_TIMEOUT).await;
                }
            }
        }
    }

    /// Closing the socket without an answer tells the client to look again.
    async fn serve(&self, mut client: UnixStream) -> io::Result<()> {
        let answer = match read_request(&mut client).await? {
            Request::Record => serde_json::to_vec(&self.recorder.record())?,
            Request::Timeline => serde_json::to_vec(&self.recorder.timeline())?,
            Request::Processes => serde_json::to_vec(&live_processes(self.recorder))?,
            Request::Cancel if self.is_over.get() => return Ok(()),
            Request::Cancel => {
                self.cancels.add(Ending::cancelled("on request"));
                serde_json::to_vec(&self.recorder.record())?
            }
            Request::Command(command) => {
                let pid = client.peer_cred()?.pid();
                if let Some(callers) = &*self.callers.borrow() {
                    _ = callers.try_send(Caller { command, pid, socket: client.into_std()? });
                }
                return Ok(());
            }
        };
        client.write_all(&answer).await
    }
}
