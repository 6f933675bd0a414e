//! A program under a keeper: its streams and the keeper's reports, as one sequence of news.

use std::collections::VecDeque;
use std::io;
use std::ops::RangeInclusive;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::pin::pin;
use std::process::ExitStatus;
use std::time::Duration;

use shotclock_core::machine::CONFIRMATION;
use shotclock_core::outcome::Exit;
use shotclock_core::text::GAP;
use shotclock_gateway::Door;
use shotclock_sandbox::procs::Pid;
use shotclock_sandbox::{Keeper, Order, Program, Report, Streams};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;
use tokio::time::{Instant, sleep, sleep_until};

pub(crate) const READ_BYTES: usize = 256 << 10;
/// What a full pipe of the usual size holds. Writes seldom fill its pages to the last byte.
const FULL_PIPE_BYTES: RangeInclusive<usize> = (32 << 10)..=(64 << 10);
/// A program that has this much unread is not reading, and is sent no more.
const MOST_UNREAD: usize = 32 << 20;
/// From SIGTERM to SIGKILL for checks, hooks and git. It is added to limits that have already run out.
const HELPER_GRACE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Stream {
    Stdout,
    Stderr,
}

#[derive(Debug)]
pub(crate) enum News {
    Started {
        pid: u32,
    },
    Failed(NotStarted),
    /// This many bytes are in [`Process::buffer`].
    Output(Stream, usize),
    /// Comes after everything that the program itself wrote.
    Exited(Exit),
    Gone,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum NotStarted {
    #[error("{0}")]
    Sandbox(String),
    #[error("{0}")]
    Program(String),
}

impl From<io::Error> for NotStarted {
    fn from(error: io::Error) -> Self {
        Self::Program(error.to_string())
    }
}

/// A program's way through the gateway, which closes when its tree is gone.
#[derive(Debug)]
pub(crate) struct Passage {
    pub door: Door,
    pub port: u16,
    pub porter: Option<OwnedFd>,
}

#[derive(Debug)]
pub(crate) struct Process {
    keeper: Keeper,
    _door: Option<Door>,
    /// What the tree descends from, once it has started.
    reaper: Option<Pid>,
    /// `None` once the keeper has died.
    reports: Option<Lines<BufReader<UnixStream>>>,
    exited: bool,
    stdin: Option<pipe::Sender>,
    unsent: VecDeque<u8>,
    close_when_sent: bool,
    outputs: [Option<pipe::Receiver>; 2],
    /// News that waits until the bytes that were in each pipe at its time have been read.
    held: Option<(News, [usize; 2])>,
    pub buffer: Box<[u8]>,
}

impl Process {
    /// With `merge`, stderr goes to stdout in the order of writing.
    pub fn spawn(
        program: &Program,
        merge: bool,
        lock: Option<BorrowedFd<'_>>,
        passage: Option<Passage>,
    ) -> io::Result<Self> {
        let (door, porter) = passage.map_or((None, None), |passage| (Some(passage.door), passage.porter));
        let ((their_stdin, stdin), (stdout, their_stdout)) = (io::pipe()?, io::pipe()?);
        let (stderr, their_stderr) = if merge {
            (None, their_stdout.try_clone()?)
        } else {
            io::pipe().map(|(ours, theirs)| (Some(ours), theirs))?
        };
        // Opening `/dev/stderr` checks the pipe's mode, and root's sandbox runs as another user.
        for pipe in [their_stdin.as_fd(), their_stdout.as_fd(), their_stderr.as_fd()] {
            if program.confinement.is_some() {
                rustix::fs::fchmod(pipe, rustix::fs::Mode::from(0o666))?;
            }
        }
        let streams = Streams {
            stdin: their_stdin.into(),
            stdout: their_stdout.into(),
            stderr: their_stderr.into(),
            porter,
        };
        let receiver = |pipe: io::PipeReader| pipe::Receiver::from_owned_fd(pipe.into());
        let (stdin, outputs) = (
            Some(pipe::Sender::from_owned_fd(stdin.into())?),
            [Some(receiver(stdout)?), stderr.map(receiver).transpose()?],
        );

        let keeper = Keeper::spawn(program, streams, lock)?;
        let reports = keeper.reports()?;
        reports.set_nonblocking(true)?;
        Ok(Self {
            keeper,
            _door: door,
            reaper: None,
            reports: Some(BufReader::with_capacity(512, UnixStream::from_std(reports)?).lines()),
            exited: false,
            stdin,
            unsent: VecDeque::new(),
            close_when_sent: false,
            outputs,
            held: None,
            buffer: vec![0; READ_BYTES].into(),
        })
    }

    pub fn reaper(&self) -> Option<Pid> {
        self.reaper
    }

    pub fn order(&mut self, order: Order) {
        self.keeper.order(order);
        self.stdin = None;
    }

    /// Queues bytes for stdin. It never waits: the program may have stopped reading.
    pub fn send(&mut self, bytes: Vec<u8>, then_close: bool) {
        if self.unsent.is_empty() {
            self.unsent = bytes.into();
        } else if self.unsent.len() < MOST_UNREAD {
            self.unsent.extend(bytes);
        }
        self.close_when_sent |= then_close;
    }

    /// Safe to cancel. Not to be called after [`News::Gone`].
    pub async fn next(&mut self) -> News {
        loop {
            if let Some(news) = self.drain() {
                return news;
            }
            if self.close_when_sent && self.unsent.is_empty() {
                self.stdin = None;
            }
            let Some(reports) = &mut self.reports else {
                self.outlive_keeper().await;
                continue;
            };
            let [stdout, stderr] = &mut self.outputs;
            tokio::select! {
                line = reports.next_line() => match line.ok().flatten().and_then(|line| serde_json::from_str(&line).ok()) {
                    Some(report) => self.on_report(report),
                    None => self.reports = None,
                },
                Some(sent) = async { Some(self.stdin.as_mut()?.write(self.unsent.as_slices().0).await) }, if !self.unsent.is_empty() => match sent {
                    Ok(count) => drop(self.unsent.drain(..count)),
                    Err(_) => self.stdin = None,
                },
                Some(read) = async { Some(stdout.as_mut()?.read(&mut self.buffer).await) }, if self.reaper.is_some() => {
                    if let Some(news) = self.on_read(Stream::Stdout, read) {
                        return news;
                    }
                }
                Some(_) = async { Some(stderr.as_ref()?.readable().await) }, if self.reaper.is_some() => {
                    let read = self.outputs[1].as_ref().map_or(Ok(0), |stderr| stderr.try_read(&mut self.buffer));
                    if let Some(news) = self.on_read(Stream::Stderr, read) {
                        return news;
                    }
                }
            }
        }
    }

    fn on_read(&mut self, stream: Stream, read: io::Result<usize>) -> Option<News> {
        let pipe = &mut self.outputs[stream as usize];
        match read {
            Ok(count @ 1..) => {
                // Only for a program that fills its pipe, since a user's pipes share one quota.
                if let Some(pipe) = pipe.as_ref().filter(|_| FULL_PIPE_BYTES.contains(&count)) {
                    _ = rustix::pipe::fcntl_setpipe_size(pipe, 4 * READ_BYTES);
                }
                return Some(News::Output(stream, count));
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Ok(0) | Err(_) => *pipe = None,
        }
        None
    }

    fn on_report(&mut self, report: Report) {
        let news = match report {
            Report::Started { pid, reaper } => {
                self.reaper = Pid::from_raw(reaper.cast_signed());
                return self.held = Some((News::Started { pid }, [0; 2]));
            }
            Report::Unconfined { error } => News::Failed(NotStarted::Sandbox(error)),
            Report::Failed { error } => News::Failed(NotStarted::Program(error)),
            // A sandbox that is killed says so whether or not its program had exited.
            Report::Exited { .. } if self.exited => return,
            Report::Exited { status } => {
                let status = ExitStatus::from_raw(status);
                News::Exited(
                    status.code().map_or(Exit::Signal(status.signal().unwrap_or_default()), Exit::Code),
                )
            }
            Report::Gone => {
                self.keeper.reap();
                News::Gone
            }
        };
        self.exited = true;
        // Counted now, so that an orphan which keeps writing cannot put the news off.
        let waiting = |pipe: &Option<pipe::Receiver>| {
            pipe.as_ref().and_then(|pipe| rustix::io::ioctl_fionread(pipe).ok())
        };
        self.held = Some((news, self.outputs.each_ref().map(|pipe| waiting(pipe).unwrap_or(0) as usize)));
    }

    fn drain(&mut self) -> Option<News> {
        let (_, waiting) = self.held.as_mut()?;
        for stream in [Stream::Stdout, Stream::Stderr] {
            let (left, pipe) = (&mut waiting[stream as usize], &self.outputs[stream as usize]);
            if let Some(pipe) = pipe.as_ref().filter(|_| *left > 0)
                && let Ok(count @ 1..) = rustix::io::read(pipe, &mut self.buffer[..READ_BYTES.min(*left)])
            {
                *left -= count;
                return Some(News::Output(stream, count));
            }
        }
        self.held.take().map(|(news, _)| news)
    }

    /// Something has killed the keeper, and the program with it. Its tree is now this process's to end.
    async fn outlive_keeper(&mut self) {
        if !self.exited {
            return self.on_report(Report::Exited { status: rustix::process::Signal::KILL.as_raw() });
        }
        while !self.keeper.sweep() {
            sleep(Duration::from_millis(2)).await;
        }
        self.on_report(Report::Gone);
    }
}

#[derive(Debug, PartialEq)]
pub(crate) enum Finish {
    Exited(Exit),
    Interrupted,
    NotStarted(NotStarted),
}

/// Runs a program to its end or until `interrupt`, and then ends whatever it has left running.
pub(crate) async fn run_to_end(
    spawned: io::Result<Process>,
    input: Vec<u8>,
    interrupt: impl Future,
    mut sink: impl FnMut(Stream, &[u8]),
) -> Finish {
    let mut process = match spawned {
        Ok(process) => process,
        Err(error) => return Finish::NotStarted(error.into()),
    };
    process.send(input, true);
    let mut interrupt = pin!(interrupt);
    // How it finished, and when to go on to the next order.
    let mut ending: Option<(Finish, Instant, Order)> = None;
    loop {
        let finish = tokio::select! {
            biased;
            _ = &mut interrupt, if ending.is_none() => Finish::Interrupted,
            Some(order) = async { let (_, at, order) = ending.as_ref()?; sleep_until(*at).await; Some(*order) } => {
                if order == Order::Kill {
                    break;
                }
                process.order(Order::Kill);
                ending = ending.map(|(finish, at, _)| (finish, at + CONFIRMATION / 2, Order::Kill));
                continue;
            }
            news = process.next() => match news {
                News::Started { .. } => continue,
                News::Output(stream, count) => {
                    sink(stream, &process.buffer[..count]);
                    tokio::task::yield_now().await;
                    continue;
                }
                News::Failed(error) => Finish::NotStarted(error),
                News::Exited(exit) => Finish::Exited(exit),
                News::Gone => break,
            },
        };
        if ending.is_none() {
            process.order(Order::Terminate);
            ending = Some((finish, Instant::now() + HELPER_GRACE, Order::Terminate));
        }
    }
    ending.map_or(Finish::Interrupted, |(finish, ..)| finish)
}

/// The start and the end of what a program printed.
#[derive(Debug, Default)]
pub(crate) struct Printed {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    has_gap: bool,
}

impl Printed {
    const HALF: usize = 32 << 10;

    pub fn push(&mut self, bytes: &[u8]) {
        let (head, tail) = bytes.split_at(bytes.len().min(Self::HALF - self.head.len()));
        self.head.extend_from_slice(head);
        self.tail.extend(tail);
        let excess = self.tail.len().saturating_sub(Self::HALF);
        self.has_gap |= excess > 0;
        self.tail.drain(..excess);
    }

    pub fn text(&self) -> String {
        let (gap, (older, newer)) = (if self.has_gap { GAP } else { "" }, self.tail.as_slices());
        String::from_utf8_lossy(&[&self.head, gap.as_bytes(), older, newer].concat()).into_owned()
    }

    /// The last of it, as one line for a message.
    pub fn last_words(&self) -> String {
        use shotclock_core::text::{one_line, tail};
        one_line(tail(self.text().trim_end(), 600), 600)
    }
}
