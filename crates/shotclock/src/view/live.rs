//! Progress on stderr while a run is going.
//!
//! A thread of its own paints, so that a stderr which nobody reads holds up no deadline. The runner only
//! leaves entries on a board, and a flood that outruns the painter is left to the journal.

use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use shotclock_core::agent::describe_call;
use shotclock_core::approval::Approval;
use shotclock_core::job::Login;
use shotclock_core::journal::{Activity, Entry, Event};
use shotclock_core::text::tail;
use shotclock_core::time::clock;
use shotclock_core::usage::dollars;
use shotclock_core::views::record::Record;
use shotclock_runner::Observer;
use shotclock_store::RunFolder;

use super::asking::Prompt;
use super::style::{BOLD, DIM, PLAIN, WARN, paint};
use super::transcript::{Detail, Transcript};
use super::{as_text, asking, fit, width_of};

const HEARTBEAT: Duration = Duration::from_secs(30);
const FRAME: Duration = Duration::from_millis(50);
/// The most of the agent's output that one frame shows.
const FRAME_ENTRIES: usize = 100;
const FRAME_BYTES: usize = 64 << 10;
const ERASE_LINE: &str = "\r\x1b[2K";

#[derive(Default)]
struct Board {
    entries: Vec<Entry>,
    bytes: usize,
    overflowed: bool,
    status: Status,
    /// The oldest pending request, and the one that the terminal is asking about.
    pending: Option<Approval>,
    shown: Option<Prompt>,
    finished: bool,
}

#[derive(Clone, Copy, Default)]
struct Status {
    iteration: u32,
    deadline: Option<i64>,
    cost_usd: Option<f64>,
    activity: Option<Activity>,
}

#[derive(Default)]
struct Shared {
    board: Mutex<Board>,
    changed: Condvar,
}

impl Shared {
    fn board(&self) -> MutexGuard<'_, Board> {
        self.board.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits until `ready`, for at most `patience`.
    fn wait(&self, patience: Duration, ready: impl Fn(&Board) -> bool) -> MutexGuard<'_, Board> {
        self.changed
            .wait_timeout_while(self.board(), patience, |board| !ready(board))
            .unwrap_or_else(PoisonError::into_inner)
            .0
    }
}

pub struct Live {
    shared: Arc<Shared>,
    painter: JoinHandle<()>,
}

impl Live {
    pub fn start(record: &Record, folder: &RunFolder) -> Self {
        let shared = Arc::new(Shared::default());
        let (theirs, record, folder) = (shared.clone(), record.clone(), folder.clone());
        Self { shared, painter: thread::spawn(move || Painter::new(&record).paint(&theirs, folder)) }
    }

    pub fn observer(&self) -> Observer {
        let shared = self.shared.clone();
        Box::new(move |entries, record| {
            let mut board = shared.board();
            let was_empty = board.entries.is_empty();
            entries.iter().for_each(|entry| board.post(entry));
            let Record { iterations: iteration, deadline, activity, .. } = *record;
            board.status = Status { iteration, deadline, cost_usd: record.usage.cost_usd, activity };
            if board.pending.as_ref().map(|approval| &approval.id)
                != record.approvals.first().map(|approval| &approval.id)
            {
                board.pending = record.approvals.first().cloned();
            }
            if was_empty {
                shared.changed.notify_one();
            }
        })
    }

    pub fn finish(self) {
        self.shared.board().finished = true;
        self.shared.changed.notify_one();
        _ = self.painter.join();
    }
}

impl Board {
    fn post(&mut self, entry: &Entry) {
        let is_the_agents =
            matches!(entry.event, Event::Text { .. } | Event::ToolStarted(_) | Event::ToolEnded(_));
        self.overflowed |= is_the_agents && (self.entries.len() >= FRAME_ENTRIES || self.bytes > FRAME_BYTES);
        // The runner's own events may go past the limit, though not without end.
        if (is_the_agents && self.overflowed) || self.entries.len() >= 2 * FRAME_ENTRIES {
            return;
        }
        let mut entry = entry.clone();
        match &mut entry.event {
            Event::Text { text, .. } => self.bytes += text.len(),
            Event::ToolStarted(call) => self.bytes += call.input.as_str().len().min(FRAME_BYTES / 8),
            // Only its last line is ever shown.
            Event::ToolEnded(result) => result.output = tail(&result.output, 1000).to_owned(),
            _ => {}
        }
        self.entries.push(entry);
    }
}

struct Painter {
    transcript: Transcript,
    is_terminal: bool,
    header: String,
    max_iterations: u32,
    /// Each open call's id, description and start.
    calls: Vec<(String, String, Instant)>,
    skipping: bool,
}

impl Painter {
    fn new(record: &Record) -> Self {
        let login = match record.login {
            Some(Login::Key) => " (login: API key)",
            Some(Login::Host) => " (login: the host's)",
            Some(_) => " (login: none)",
            None => "",
        };
        let agent = record.agent.map(|kind| kind.to_string()).unwrap_or_default();
        let place =
            as_text(&format!("{agent}{login} in {}, sandbox {}", record.workspace.display(), record.sandbox));
        Self {
            transcript: Transcript::new(
                Detail::Brief { width: width_of(io::stderr()) },
                Some(record.started),
            ),
            is_terminal: io::stderr().is_terminal()
                && std::env::var_os("TERM").is_none_or(|term| term != "dumb"),
            header: format!("{} {}\n", paint(BOLD, format!("run {}", record.run)), paint(DIM, place)),
            max_iterations: record.max_iterations,
            calls: Vec::new(),
            skipping: false,
        }
    }

    fn paint(mut self, shared: &Arc<Shared>, folder: RunFolder) {
        let (mut to_listen_for, mut held_back) = (Some(folder), String::new());
        _ = write!(anstream::stderr(), "{}", self.header);
        let mut heartbeat = Instant::now() + HEARTBEAT;
        loop {
            let to_next_second =
                Duration::from_millis(1000 - Timestamp::now().subsec_millisecond().unsigned_abs() as u64);
            let patience = if self.is_terminal {
                to_next_second
            } else {
                heartbeat.saturating_duration_since(Instant::now())
            };
            let board = {
                let mut board = shared
                    .wait(patience, |board| board.finished || board.overflowed || !board.entries.is_empty());
                let (pending, shown) = (board.pending.clone(), board.shown.clone());
                let fresh = Board {
                    status: board.status,
                    pending,
                    shown,
                    finished: board.finished,
                    ..Board::default()
                };
                std::mem::replace(&mut *board, fresh)
            };

            let mut frame = std::mem::take(&mut held_back) + &self.lines(&board);
            let asked = board
                .pending
                .as_ref()
                .filter(|_| self.is_terminal && !board.finished && asking::has_a_person());
            if let Some(approval) = asked {
                // Painting again would wipe out what is being typed.
                if board.shown.as_ref().is_some_and(|shown| shown.approval.id == approval.id) {
                    frame.truncate(frame.floor_char_boundary(FRAME_BYTES));
                    held_back = frame;
                    drop(shared.wait(FRAME, |board| board.finished));
                    continue;
                }
                if self.transcript.last_request() != Some(&approval.id) {
                    frame += &self.transcript.request(approval);
                }
                _ = write!(io::stderr(), "{ERASE_LINE}");
                let prompt = Prompt::new(approval.clone());
                frame += &prompt.text();
                shared.board().shown = Some(prompt);
                if let Some((folder, shared)) = to_listen_for.take().zip(Some(shared.clone())) {
                    thread::spawn(move || asking::listen(&folder, || shared.board().shown.clone()));
                }
            } else if self.is_terminal {
                shared.board().shown = None;
                // Ledger `anstream`, which takes this for colour and would strip it under NO_COLOR.
                _ = write!(io::stderr(), "{ERASE_LINE}");
                if !board.finished {
                    frame += &self.status_line(board.status, width_of(io::stderr()).saturating_sub(1));
                }
            } else if Instant::now() >= heartbeat {
                heartbeat = Instant::now() + HEARTBEAT;
                frame += &(self.status_line(board.status, usize::MAX) + "\n");
            }
            _ = anstream::stderr().write_all(frame.as_bytes());
            if board.finished {
                return;
            }
            drop(shared.wait(FRAME, |board| board.finished));
        }
    }

    fn lines(&mut self, board: &Board) -> String {
        let mut lines = String::new();
        for entry in &board.entries {
            match &entry.event {
                Event::ToolStarted(call) => self.calls.push((
                    call.id.clone(),
                    describe_call(&call.tool, call.input.as_str()),
                    Instant::now(),
                )),
                Event::ToolEnded(result) => self.calls.retain(|(id, ..)| *id != result.id),
                _ => {}
            }
            lines += &self.transcript.tell(entry);
        }
        if board.overflowed || board.finished {
            self.calls.clear();
            lines += &self.transcript.finish_line();
        }
        if board.overflowed && !self.skipping {
            lines += &paint(DIM, "       · too much to show here; `shotclock logs` has all of it\n");
        }
        self.skipping = board.overflowed;
        lines
    }

    /// `18:42 left · iteration 1/3 · $0.12 · 0:07 in Bash: cargo test`, less whatever does not fit.
    fn status_line(&self, status: Status, width: usize) -> String {
        let left = status
            .deadline
            .map(|deadline| deadline.saturating_sub(Timestamp::now().as_second()).max(0).unsigned_abs());
        let countdown =
            left.map_or("starting".into(), |left| format!("{} left", clock(Duration::from_secs(left))));
        let is_paused = matches!(status.activity, Some(Activity::Waiting | Activity::Quota));
        let (countdown, left) = if is_paused { ("paused".into(), None) } else { (countdown, left) };
        let countdown = fit(&format!("{countdown:>11}"), width);
        let doing = match (status.activity, self.calls.last()) {
            (None, _) => None,
            (Some(Activity::Working), Some((_, call, since))) => {
                Some(format!("{} in {call}", clock(since.elapsed())))
            }
            (Some(Activity::Working), None) => Some("waiting for the model".into()),
            (Some(Activity::Background), _) => Some("waiting for background tasks".into()),
            (Some(Activity::Provider), _) => Some("waiting for the provider".into()),
            (Some(Activity::Validation), _) => Some("checking the output".into()),
            (Some(Activity::Waiting), _) => Some("waiting for a person".into()),
            (Some(Activity::Quota), _) => Some("waiting for the usage limit to reset".into()),
            (Some(Activity::Stopping), _) => Some("finishing".into()),
        };
        let word = if width < 60 { "" } else { "iteration " };
        let iteration =
            (status.iteration > 0).then(|| format!("{word}{}/{}", status.iteration, self.max_iterations));
        let rest: String = [iteration, status.cost_usd.map(dollars), doing]
            .into_iter()
            .flatten()
            .map(|part| format!(" · {part}"))
            .collect();
        let urgency = if left.is_some_and(|left| left < 60) { WARN } else { PLAIN };
        paint(urgency.bold(), &countdown) + &fit(&as_text(&rest), width.saturating_sub(countdown.len()))
    }
}
