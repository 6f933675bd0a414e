//! Joining a program to this process's own standard streams, by relays, so that it holds none of them.

use std::convert::Infallible;
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::thread::{self, JoinHandle};

use shotclock_sandbox::platform;
use shotclock_sandbox::terminal::Terminal;
use tokio::signal::unix::{SignalKind, signal};

pub(crate) struct Console {
    terminal: Option<Terminal>,
    outputs: Vec<JoinHandle<()>>,
}

impl Console {
    /// Also returns the program's stdin, stdout and stderr.
    pub fn open() -> io::Result<(Self, [OwnedFd; 3])> {
        if io::stdin().is_terminal() && io::stdout().is_terminal() {
            let (terminal, theirs) = Terminal::open()?;
            relay(io::stdin(), terminal.stream()?)?;
            let outputs = vec![relay(terminal.stream()?, io::stdout())?];
            let streams = [theirs.try_clone()?, theirs.try_clone()?, theirs];
            return Ok((Self { terminal: Some(terminal), outputs }, streams));
        }

        let (their_stdin, stdin) = io::pipe()?;
        let (stdout, their_stdout) = io::pipe()?;
        let (stderr, their_stderr) = io::pipe()?;
        let streams: [OwnedFd; 3] = [their_stdin.into(), their_stdout.into(), their_stderr.into()];
        for stream in &streams {
            platform::share_pipe(stream.as_fd())?;
        }
        relay(io::stdin(), stdin)?;
        let outputs = vec![relay(stdout, io::stdout())?, relay(stderr, io::stderr())?];
        Ok((Self { terminal: None, outputs }, streams))
    }

    /// Keeps the program's terminal at the size of the user's, for as long as it is polled.
    pub async fn follow_size(&self) -> Infallible {
        if let Some(terminal) = &self.terminal
            && let Ok(mut changes) = signal(SignalKind::window_change())
        {
            while changes.recv().await.is_some() {
                _ = terminal.resize();
            }
        }
        std::future::pending().await
    }

    /// Waits for the last output of a program whose tree is gone, and gives the user's terminal back.
    pub fn close(self) {
        for output in self.outputs {
            _ = output.join();
        }
    }
}

/// Copies on a thread, until either end is closed.
fn relay(
    mut from: impl Read + Send + 'static,
    mut to: impl Write + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    thread::Builder::new().spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        // A prompt ends in no newline, so every piece is flushed.
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            if to.write_all(&buffer[..count]).and_then(|()| to.flush()).is_err() {
                break;
            }
        }
    })
}
