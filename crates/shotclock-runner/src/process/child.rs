//! A program under a keeper: its streams and the keeper's reports, as one sequence of events.

use std::collections::VecDeque;
use std::io;
use std::ops::RangeInclusive;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use shotclock_core::outcome::Exit;
use shotclock_gateway::PortGuard;
use shotclock_sandbox::procs::Pid;
use shotclock_sandbox::{Keeper, Program, Report, StopRequest, Streams, platform};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;

use super::event::{NotStarted, ProcessEvent, ServiceFailure, Stream};
use super::startup::{RunningServices, ServiceRequest, Startup, Successor, frame};
use super::trees::{ListedTree, Trees};

pub(crate) const READ_BYTES: usize = 256 << 10;
/// What a full pipe of the usual size holds. Writes seldom fill its pages to the last byte.
const FULL_PIPE_BYTES: RangeInclusive<usize> = (32 << 10)..=(64 << 10);
/// A program that has this much input unread is not reading, and is sent no more.
const MAX_UNSENT_BYTES: usize = 32 << 20;
/// How long after the runner's own deadline the keeper takes it that the runner is stopped.
const BACKSTOP_DELAY: Duration = Duration::from_secs(2);
const SWEEP_INTERVAL: Duration = Duration::from_millis(2);

/// Where a program's stderr goes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Stderr {
    Separate,
    /// To stdout, in the order of writing.
    Merged,
}

/// A program's way through the gateway.
#[derive(Debug)]
pub(crate) struct GatewayPort {
    pub port: u16,
    /// Dropping it closes the port and its connections.
    pub guard: PortGuard,
    /// Where the keeper of a private network sends the sockets that listen inside it.
    pub listener_channel: Option<OwnedFd>,
}

/// A running program. Dropping it kills the program's tree.
#[derive(Debug)]
pub(crate) struct Process {
    keeper: Keeper,
    _gateway: Option<PortGuard>,
    /// What the tree descends from, once it has started.
    reaper: Option<Pid>,
    /// The list that the tree is to join once it has started.
    counted_in: Option<Trees>,
    listed: Option<ListedTree>,
    /// `None` once the keeper has died.
    reports: Option<Lines<BufReader<UnixStream>>>,
    has_exited: bool,
    stdin: Option<pipe::Sender>,
    unsent: VecDeque<u8>,
    close_when_sent: bool,
    /// The program's stdout and stderr, each until it is closed.
    outputs: [Option<pipe::Receiver>; 2],
    held: Option<HeldEvent>,
    /// Set while the program waits for its services.
    startup: Option<Startup>,
    services: RunningServices,
    buffer: Box<[u8]>,
}

/// An event that waits until the bytes that were in each pipe at its time have been read.
#[derive(Debug)]
struct HeldEvent {
    event: ProcessEvent,
    unread: [usize; 2],
}

impl Process {
    /// Starts `program`. Its keeper holds `lock` open until the tree is gone.
    pub fn spawn(
        program: &Program,
        stderr: Stderr,
        lock: Option<BorrowedFd<'_>>,
        gateway: Option<GatewayPort>,
    ) -> io::Result<Self> {
        Self::spawn_among(None, program, stderr, lock, gateway)
    }

    /// The same, with the tree counting toward the limits of the run that `trees` belong to.
    pub fn spawn_among(
        trees: Option<&Trees>,
        program: &Program,
        stderr: Stderr,
        lock: Option<BorrowedFd<'_>>,
        gateway: Option<GatewayPort>,
    ) -> io::Result<Self> {
        let (their_stdin, stdin) = io::pipe()?;
        let (stdout, their_stdout) = io::pipe()?;
        let (stderr, their_stderr) = match stderr {
            Stderr::Merged => (None, their_stdout.try_clone()?),
            Stderr::Separate => {
                let (ours, theirs) = io::pipe()?;
                (Some(pipe::Receiver::from_owned_fd(ours.into())?), theirs)
            }
        };
        if program.confinement.is_some() {
            for pipe in [their_stdin.as_fd(), their_stdout.as_fd(), their_stderr.as_fd()] {
                platform::share_pipe(pipe)?;
            }
        }
        let stdin = pipe::Sender::from_owned_fd(stdin.into())?;
        let stdout = pipe::Receiver::from_owned_fd(stdout.into())?;
        let theirs = [their_stdin.into(), their_stdout.into(), their_stderr.into()];
        let process = Self::spawn_on(theirs, trees, program, lock, gateway)?;
        Ok(Self { stdin: Some(stdin), outputs: [Some(stdout), stderr], ..process })
    }

    /// Starts `program` on standard streams that the caller serves, so that it has no events for its output.
    pub fn spawn_on(
        [stdin, stdout, stderr]: [OwnedFd; 3],
        trees: Option<&Trees>,
        program: &Program,
        lock: Option<BorrowedFd<'_>>,
        mut gateway: Option<GatewayPort>,
    ) -> io::Result<Self> {
        let listener_channel = gateway.as_mut().and_then(|gateway| gateway.listener_channel.take());
        let streams = Streams { stdin, stdout, stderr, listener_channel };
        let cgroup = trees.and_then(Trees::cgroup);
        let keeper = Keeper::spawn_in(cgroup.as_deref(), program, streams, lock)?;
        let reports = keeper.reports()?;
        reports.set_nonblocking(true)?;
        Ok(Self {
            keeper,
            _gateway: gateway.map(|gateway| gateway.guard),
            reaper: None,
            counted_in: trees.cloned(),
            listed: None,
            reports: Some(BufReader::with_capacity(512, UnixStream::from_std(reports)?).lines()),
            has_exited: false,
            stdin: None,
            unsent: VecDeque::new(),
            close_when_sent: false,
            outputs: [None, None],
            held: None,
            startup: None,
            services: RunningServices::default(),
            buffer: vec![0; READ_BYTES].into(),
        })
    }

    pub fn reaper(&self) -> Option<Pid> {
        self.reaper
    }

    /// For a starter that has just been spawned. From here on, the events and the input are its successor's.
    pub fn start_services(&mut self, request: &ServiceRequest, successor: &Successor) -> io::Result<()> {
        self.send(frame(request)?);
        self.startup = Some(Startup::new(request, successor)?);
        Ok(())
    }

    /// What the services' processes descend from.
    pub fn services_host(&self) -> Option<Pid> {
        self.services.host
    }

    /// The services that the program has started without.
    pub fn failed_services(&self) -> &[ServiceFailure] {
        &self.services.failures
    }

    /// The bytes of the last [`ProcessEvent::Output`].
    pub fn output(&mut self, count: usize) -> &mut [u8] {
        &mut self.buffer[..count]
    }

    /// Sends SIGTERM to the whole tree.
    pub fn terminate(&mut self) {
        self.stop(StopRequest::Terminate);
    }

    /// Sends SIGKILL to the whole tree.
    pub fn kill(&mut self) {
        self.stop(StopRequest::Kill);
    }

    fn stop(&mut self, request: StopRequest) {
        self.keeper.stop(request);
        self.stdin = None;
        if let Some(startup) = &mut self.startup {
            startup.is_abandoned = true;
        }
    }

    /// Has the keeper end the tree soon after `limit`, should the runner be stopped and not get to it.
    pub fn set_backstop(&mut self, limit: Duration, grace: Duration) {
        self.keeper.set_deadline(limit + BACKSTOP_DELAY, grace);
    }

    pub fn clear_backstop(&mut self) {
        self.keeper.clear_deadline();
    }

    /// Queues bytes for stdin. It never waits, since the program may have stopped reading.
    pub fn send(&mut self, bytes: Vec<u8>) {
        if let Some(startup) = &mut self.startup {
            startup.held_input.extend(bytes);
        } else if self.unsent.is_empty() {
            self.unsent = bytes.into();
        } else if self.unsent.len() < MAX_UNSENT_BYTES {
            self.unsent.extend(bytes);
        }
    }

    pub fn close_stdin_when_sent(&mut self) {
        self.close_when_sent = true;
    }

    /// Safe to cancel. Not to be called after [`ProcessEvent::Gone`].
    pub async fn next(&mut self) -> ProcessEvent {
        loop {
            let event = self.next_of_the_tree().await;
            let Some(startup) = &mut self.startup else { return event };
            let Some(event) = startup.translate(event, &self.buffer) else { continue };
            if let Some(mut startup) = self.startup.take_if(|_| matches!(event, ProcessEvent::Started { .. }))
            {
                self.send(std::mem::take(&mut startup.held_input));
                self.services = startup.into_services(self.reaper);
            }
            return event;
        }
    }

    async fn next_of_the_tree(&mut self) -> ProcessEvent {
        loop {
            if let Some(event) = self.drain() {
                return event;
            }
            if self.close_when_sent && self.unsent.is_empty() && self.startup.is_none() {
                self.stdin = None;
            }
            if let Some(event) = self.wait_for_io().await {
                return event;
            }
        }
    }

    /// Waits for one report, write or read. Returns an event if that was output.
    async fn wait_for_io(&mut self) -> Option<ProcessEvent> {
        let Some(reports) = &mut self.reports else {
            self.outlive_keeper().await;
            return None;
        };
        let has_started = self.reaper.is_some();
        let [stdout, stderr] = &mut self.outputs;
        let (unsent, _) = self.unsent.as_slices();
        let write = async { Some(self.stdin.as_mut()?.write(unsent).await) };
        let read_stdout = async { Some(stdout.as_mut()?.read(&mut self.buffer).await) };
        // There is one buffer, so stderr is read only once it is known to be ready.
        let stderr_is_ready = async { Some(stderr.as_ref()?.readable().await) };
        tokio::select! {
            line = reports.next_line() => {
                self.on_line(line.ok().flatten());
                None
            }
            Some(sent) = write, if !unsent.is_empty() => {
                self.on_sent(sent);
                None
            }
            Some(read) = read_stdout, if has_started => self.on_read(Stream::Stdout, read),
            Some(_) = stderr_is_ready, if has_started => {
                let read = self.outputs[Stream::Stderr as usize].as_ref()?.try_read(&mut self.buffer);
                self.on_read(Stream::Stderr, read)
            }
        }
    }

    fn on_line(&mut self, line: Option<String>) {
        match line.and_then(|line| serde_json::from_str(&line).ok()) {
            Some(report) => self.on_report(report),
            None => self.reports = None,
        }
    }

    fn on_sent(&mut self, sent: io::Result<usize>) {
        match sent {
            Ok(count) => _ = self.unsent.drain(..count),
            Err(_) => self.stdin = None,
        }
    }

    fn on_read(&mut self, stream: Stream, read: io::Result<usize>) -> Option<ProcessEvent> {
        let pipe = &mut self.outputs[stream as usize];
        match read {
            Ok(count @ 1..) => {
                // Only a program that fills its pipe gets a larger one, since a user's pipes share one quota.
                if let Some(pipe) = pipe
                    && FULL_PIPE_BYTES.contains(&count)
                {
                    _ = platform::set_pipe_capacity(pipe, 4 * READ_BYTES);
                }
                Some(ProcessEvent::Output(stream, count))
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => None,
            Ok(0) | Err(_) => {
                *pipe = None;
                None
            }
        }
    }

    fn on_report(&mut self, report: Report) {
        match report {
            Report::Started { pid, reaper } => {
                self.reaper = Pid::from_raw(reaper.cast_signed());
                self.listed =
                    self.counted_in.take().zip(self.reaper).map(|(trees, reaper)| trees.add(reaper));
                self.held = Some(HeldEvent { event: ProcessEvent::Started { pid }, unread: [0; 2] });
            }
            Report::Unconfined { error } => self.on_end(ProcessEvent::Failed(NotStarted::Sandbox(error))),
            Report::Failed { error } => self.on_end(ProcessEvent::Failed(NotStarted::Program(error))),
            // A sandbox that is killed says so whether or not its program had exited.
            Report::Exited { .. } if self.has_exited => {}
            Report::Exited { status } => {
                self.on_end(ProcessEvent::Exited(exit_of(ExitStatus::from_raw(status))))
            }
            Report::Gone => {
                self.listed = None;
                self.keeper.reap();
                self.on_end(ProcessEvent::Gone);
            }
        }
    }

    /// The unread bytes are counted now, so that an orphan which keeps writing cannot put the event off.
    fn on_end(&mut self, event: ProcessEvent) {
        self.has_exited = true;
        let unread = self.outputs.each_ref().map(|pipe| match pipe {
            Some(pipe) => platform::unread_bytes(pipe).unwrap_or(0),
            None => 0,
        });
        self.held = Some(HeldEvent { event, unread });
    }

    /// The output that came before the held event, and then that event.
    fn drain(&mut self) -> Option<ProcessEvent> {
        let held = self.held.as_mut()?;
        for stream in [Stream::Stdout, Stream::Stderr] {
            let unread = &mut held.unread[stream as usize];
            if let Some(pipe) = &self.outputs[stream as usize]
                && *unread > 0
                && let Ok(count @ 1..) = platform::read_now(pipe, &mut self.buffer[..READ_BYTES.min(*unread)])
            {
                *unread -= count;
                return Some(ProcessEvent::Output(stream, count));
            }
        }
        self.held.take().map(|held| held.event)
    }

    /// Something has killed the keeper, and the program with it. The tree is now this process's to end.
    async fn outlive_keeper(&mut self) {
        if !self.has_exited {
            self.on_end(ProcessEvent::Exited(Exit::Signal(platform::signal::SIGKILL)));
            return;
        }
        while !self.keeper.sweep() {
            tokio::time::sleep(SWEEP_INTERVAL).await;
        }
        self.on_report(Report::Gone);
    }
}

fn exit_of(status: ExitStatus) -> Exit {
    match status.code() {
        Some(code) => Exit::Code(code),
        None => Exit::Signal(status.signal().unwrap_or_default()),
    }
}
