//! Progress on stderr while a run is going.
//!
//! A thread of its own renders, so that a stderr which nobody reads holds up no deadline. The runner only
//! queues entries for the next frame, and a flood that outruns the renderer is left to the journal.

use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use shotclock_core::agent::describe_call;
use shotclock_core::approval::Approval;
use shotclock_core::job::Login;
use shotclock_core::journal::{Entry, Event};
use shotclock_core::text::tail;
use shotclock_core::views::record::Record;
use shotclock_runner::Observer;
use shotclock_store::RunFolder;

use super::prompt::{self, Prompt};
use super::status_line::{OpenCall, Status};
use super::style::{BOLD, DIM, paint};
use super::transcript::{Detail, Transcript};
use super::{as_text, width_of};

/// How often a stderr that is no terminal gets a status line.
const HEARTBEAT: Duration = Duration::from_secs(30);
const FRAME_INTERVAL: Duration = Duration::from_millis(50);
/// The most of the agent's output that one frame shows.
const MAX_FRAME_ENTRIES: usize = 100;
const MAX_FRAME_BYTES: usize = 64 << 10;
/// How much of the end of a call's output is queued. Only its last line is ever shown.
const OUTPUT_TAIL_BYTES: usize = 1000;
const ERASE_LINE: &str = "\r\x1b[2K";

/// The view of a run that this process executes.
pub struct Live {
    shared: Arc<Shared>,
    renderer: JoinHandle<()>,
}

impl Live {
    pub fn start(record: &Record, folder: &RunFolder) -> Self {
        let shared = Arc::new(Shared::default());
        let renderer = thread::spawn({
            let shared = shared.clone();
            let record = record.clone();
            let folder = folder.clone();
            move || Renderer::new(shared, &record, folder).run(&header(&record))
        });
        Self { shared, renderer }
    }

    /// What the runner calls with each batch of entries.
    pub fn observer(&self) -> Observer {
        let shared = self.shared.clone();
        Box::new(move |entries, record| shared.update(entries, record))
    }

    /// Returns once the last frame is written.
    pub fn finish(self) {
        self.shared.lock().is_finished = true;
        self.shared.changed.notify_one();
        _ = self.renderer.join();
    }
}

/// What the runner, the renderer and the reader of decisions share.
#[derive(Default)]
struct Shared {
    frame: Mutex<Frame>,
    changed: Condvar,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Frame> {
        self.frame.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn update(&self, entries: &[Entry], record: &Record) {
        let mut frame = self.lock();
        let was_empty = frame.entries.is_empty();
        for entry in entries {
            frame.push(entry);
        }
        frame.status = Status::of(record);
        let oldest = record.approvals.first();
        if frame.pending.as_ref().map(|approval| &approval.id) != oldest.map(|approval| &approval.id) {
            frame.pending = oldest.cloned();
        }
        if was_empty {
            self.changed.notify_one();
        }
    }

    /// Waits until the frame `is_ready`, for at most `timeout`.
    fn wait(&self, timeout: Duration, is_ready: impl Fn(&Frame) -> bool) -> MutexGuard<'_, Frame> {
        let waited = self.changed.wait_timeout_while(self.lock(), timeout, |frame| !is_ready(frame));
        let (frame, _) = waited.unwrap_or_else(PoisonError::into_inner);
        frame
    }
}

/// What is to be shown next.
#[derive(Default)]
struct Frame {
    entries: Vec<Entry>,
    /// Roughly how much text `entries` will make.
    bytes: usize,
    /// Whether some of the agent's entries were left out.
    has_overflowed: bool,
    status: Status,
    /// The oldest request that waits for a person.
    pending: Option<Approval>,
    /// The request that the terminal is asking about.
    prompt: Option<Prompt>,
    is_finished: bool,
}

impl Frame {
    fn push(&mut self, entry: &Entry) {
        // Reasoning is not shown, and must not crowd out what is.
        if matches!(entry.event, Event::Reasoning { .. }) {
            return;
        }
        if matches!(entry.event, Event::Text { .. } | Event::ToolStarted(_) | Event::ToolEnded(_)) {
            self.has_overflowed |= self.entries.len() >= MAX_FRAME_ENTRIES || self.bytes > MAX_FRAME_BYTES;
            if self.has_overflowed {
                return;
            }
        }
        // The runner's own events may go past the limit, though not without end.
        if self.entries.len() >= 2 * MAX_FRAME_ENTRIES {
            return;
        }
        let mut entry = entry.clone();
        match &mut entry.event {
            Event::Text { text, .. } => self.bytes += text.len(),
            Event::ToolStarted(call) => self.bytes += call.input.as_str().len().min(MAX_FRAME_BYTES / 8),
            Event::ToolEnded(result) => result.output = tail(&result.output, OUTPUT_TAIL_BYTES).to_owned(),
            _ => {}
        }
        self.entries.push(entry);
    }

    fn has_news(&self) -> bool {
        self.is_finished || self.has_overflowed || !self.entries.is_empty()
    }

    /// Takes the entries, with a copy of the state that outlasts a frame.
    fn take(&mut self) -> Self {
        Self {
            entries: std::mem::take(&mut self.entries),
            bytes: std::mem::take(&mut self.bytes),
            has_overflowed: std::mem::take(&mut self.has_overflowed),
            status: self.status,
            pending: self.pending.clone(),
            prompt: self.prompt.clone(),
            is_finished: self.is_finished,
        }
    }

    fn is_prompting_for(&self, approval: &Approval) -> bool {
        self.prompt.as_ref().is_some_and(|prompt| prompt.approval.id == approval.id)
    }
}

/// The thread that writes frames to stderr.
struct Renderer {
    shared: Arc<Shared>,
    transcript: Transcript,
    is_terminal: bool,
    max_iterations: u32,
    open_calls: Vec<OpenCall>,
    /// Whether the last frame overflowed, so that a long flood is mentioned once.
    is_skipping: bool,
    /// Text that is not written yet. It builds up while a person is typing.
    buffer: String,
    next_heartbeat: Instant,
    /// The run's folder, until the first prompt hands it to the thread that reads decisions.
    folder: Option<RunFolder>,
}

impl Renderer {
    fn new(shared: Arc<Shared>, record: &Record, folder: RunFolder) -> Self {
        let detail = Detail::Brief { width: width_of(io::stderr()) };
        let is_dumb = std::env::var_os("TERM").is_some_and(|term| term == "dumb");
        Self {
            shared,
            transcript: Transcript::new(detail, Some(record.started)),
            is_terminal: io::stderr().is_terminal() && !is_dumb,
            max_iterations: record.max_iterations,
            open_calls: Vec::new(),
            is_skipping: false,
            buffer: String::new(),
            next_heartbeat: Instant::now() + HEARTBEAT,
            folder: Some(folder),
        }
    }

    fn run(mut self, header: &str) {
        _ = write!(anstream::stderr(), "{header}");
        loop {
            let frame = self.shared.wait(self.until_status_changes(), Frame::has_news).take();
            self.render(&frame);
            if frame.is_finished {
                return;
            }
            drop(self.shared.wait(FRAME_INTERVAL, |frame| frame.is_finished));
        }
    }

    fn until_status_changes(&self) -> Duration {
        if self.is_terminal {
            // The countdown moves on each whole second.
            let millis = Timestamp::now().subsec_millisecond().unsigned_abs();
            Duration::from_millis(1000 - u64::from(millis))
        } else {
            self.next_heartbeat.saturating_duration_since(Instant::now())
        }
    }

    fn render(&mut self, frame: &Frame) {
        self.add_entries(frame);
        if let Some(approval) = &frame.pending
            && self.is_terminal
            && !frame.is_finished
            && prompt::is_interactive()
        {
            if frame.is_prompting_for(approval) {
                // Writing now would wipe out what is being typed.
                self.buffer.truncate(self.buffer.floor_char_boundary(MAX_FRAME_BYTES));
                return;
            }
            self.add_prompt(approval);
        } else if self.is_terminal {
            self.shared.lock().prompt = None;
            erase_line();
            if !frame.is_finished {
                self.add_status(frame.status, width_of(io::stderr()).saturating_sub(1));
            }
        } else if Instant::now() >= self.next_heartbeat {
            self.next_heartbeat = Instant::now() + HEARTBEAT;
            self.add_status(frame.status, usize::MAX);
            self.buffer.push('\n');
        }
        _ = anstream::stderr().write_all(std::mem::take(&mut self.buffer).as_bytes());
    }

    fn add_entries(&mut self, frame: &Frame) {
        for entry in &frame.entries {
            match &entry.event {
                Event::ToolStarted(call) => self.open_calls.push(OpenCall {
                    id: call.id.clone(),
                    description: describe_call(&call.tool, call.input.as_str()),
                    started: Instant::now(),
                }),
                Event::ToolEnded(result) => self.open_calls.retain(|call| call.id != result.id),
                _ => {}
            }
            self.buffer += &self.transcript.render(entry);
        }
        if frame.has_overflowed || frame.is_finished {
            // The ends of these calls may be among the entries that were left out.
            self.open_calls.clear();
            self.buffer += &self.transcript.finish_line();
        }
        if frame.has_overflowed && !self.is_skipping {
            self.buffer += &paint(DIM, "       · too much to show here; `shotclock logs` has all of it\n");
        }
        self.is_skipping = frame.has_overflowed;
    }

    fn add_status(&mut self, status: Status, width: usize) {
        self.buffer += &status.render(self.max_iterations, self.open_calls.last(), width);
    }

    fn add_prompt(&mut self, approval: &Approval) {
        if self.transcript.last_request() != Some(&approval.id) {
            self.buffer += &self.transcript.request(approval);
        }
        erase_line();
        let prompt = Prompt::new(approval.clone());
        self.buffer += &prompt.text();
        self.shared.lock().prompt = Some(prompt);
        if let Some(folder) = self.folder.take() {
            let shared = self.shared.clone();
            thread::spawn(move || prompt::read_decisions(&folder, || shared.lock().prompt.clone()));
        }
    }
}

/// Bypasses `anstream`, which takes the code for a colour and would strip it under `NO_COLOR`.
fn erase_line() {
    _ = write!(io::stderr(), "{ERASE_LINE}");
}

fn header(record: &Record) -> String {
    let login = match record.login {
        Some(Login::Key) => " (login: API key)",
        Some(Login::Host) => " (login: the host's)",
        Some(Login::Cloud) => " (login: the cloud's)",
        Some(_) => " (login: none)",
        None => "",
    };
    let agent = record.agent.map(|kind| kind.to_string()).unwrap_or_default();
    let place = format!("{agent}{login} in {}, sandbox {}", record.workspace.display(), record.sandbox);
    format!("{} {}\n", paint(BOLD, format!("run {}", record.run)), paint(DIM, as_text(&place)))
}
