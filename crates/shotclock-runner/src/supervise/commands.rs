//! Commands that have come in on the control socket.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;

use shotclock_client::control::Answer;
use shotclock_core::command::Command;
use tokio::sync::mpsc;

/// A client that waits for the answer to its command. Dropping it tells the client to try again.
pub(crate) struct Caller {
    pub command: Command,
    pub pid: Option<i32>,
    pub socket: UnixStream,
}

impl Caller {
    /// A client writes nothing after its request, and the socket does not block.
    fn has_hung_up(&self) -> bool {
        matches!((&self.socket).read(&mut [0]), Ok(0))
    }

    pub fn answer(mut self, answer: &Answer) {
        tracing::debug!("answering a command with {answer:?}");
        _ = self.socket.write_all(&serde_json::to_vec(answer).unwrap_or_default());
    }
}

/// The commands that have yet to be answered, oldest first.
pub(crate) struct Commands(mpsc::Receiver<Caller>);

impl Commands {
    const CAPACITY: usize = 64;

    pub fn channel() -> (mpsc::Sender<Caller>, Self) {
        let (sender, receiver) = mpsc::channel(Self::CAPACITY);
        (sender, Self(receiver))
    }

    /// Safe to cancel. A client that has given up, as on a runner that was stopped, has reported a failure,
    /// so its command is dropped.
    pub async fn next(&mut self) -> Caller {
        while let Some(caller) = self.0.recv().await {
            if !caller.has_hung_up() {
                return caller;
            }
        }
        std::future::pending().await
    }
}
