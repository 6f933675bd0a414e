//! A stretch of the journal as rows to read.

use jiff::Timestamp;
use shotclock_core::journal::{Entry, Event};
use shotclock_core::text::{count, cut_middle, inert, one_line};
use shotclock_core::time::clock;
use shotclock_core::views::event_line::{EventFormatter, Tone};
use shotclock_store::{RunFolder, Tail, entries_of, lines_of, seq_of};

/// The journal has the rest of a longer text.
const MAX_TEXT_BYTES: usize = 16 << 10;
/// A quote with more lines, or more bytes, is folded.
const MAX_UNFOLDED_LINES: usize = 6;
const MAX_UNFOLDED_BYTES: usize = 600;
const MAX_TITLE_BYTES: usize = 80;

/// Which of the journal's entries a page takes.
#[derive(Clone, Copy)]
pub(super) struct Window {
    pub max_entries: usize,
    pub max_bytes: u64,
    pub stretch: Stretch,
}

/// As many entries as fit, by their `seq`.
#[derive(Clone, Copy)]
pub(super) enum Stretch {
    Latest { after: u64 },
    Until(u64),
    From(u64),
}

/// The rows of one [`Window`].
pub(super) struct Transcript {
    pub lines: Vec<Line>,
    /// The `seq` of the first entry that was read, and of the last.
    pub first: u64,
    pub last: u64,
    /// There are entries before `first` that the page lacks.
    pub has_gap: bool,
    /// The window is a fixed one, and does not follow the journal.
    pub is_past: bool,
    pub has_later: bool,
}

/// One row.
pub(super) struct Line {
    pub seq: u64,
    /// The entries after it that have no row, and that the timeline may link to.
    pub anchors: Vec<u64>,
    pub time: String,
    pub tone: Tone,
    pub mark: &'static str,
    pub text: String,
    pub quote: String,
    /// The text is the agent's own words, or a subagent's.
    pub is_speech: bool,
    pub is_a_subagents: bool,
    /// The id of the call that this row begins.
    pub call: Option<String>,
    /// The id of the call whose result this is, if that call is not in the window.
    pub result_of: Option<String>,
}

impl Transcript {
    pub fn read(folder: &RunFolder, window: Window, started: Timestamp) -> shotclock_store::Result<Self> {
        let (bytes, after) = match window.stretch {
            Stretch::Latest { after } => (Tail::after(folder, u64::MAX)?.look_back(window.max_bytes)?, after),
            Stretch::Until(seq) => (Tail::after(folder, seq)?.look_back(window.max_bytes)?, 0),
            Stretch::From(seq) => (Tail::after(folder, seq.saturating_sub(1))?.read(window.max_bytes)?, 0),
        };
        let mut stored: Vec<_> =
            lines_of(&bytes).filter(|line| seq_of(line).is_some_and(|seq| seq > after)).collect();
        if matches!(window.stretch, Stretch::From(_)) {
            stored.truncate(window.max_entries);
        }
        let stored = &stored[stored.len().saturating_sub(window.max_entries)..];
        let first = stored.first().and_then(|line| seq_of(line)).unwrap_or(after);
        let last = stored.last().and_then(|line| seq_of(line)).unwrap_or(after);
        let is_past = !matches!(window.stretch, Stretch::Latest { .. });
        let has_later = is_past && Tail::after(folder, last)?.has_more();

        let mut transcript =
            Self { lines: Vec::new(), first, last, has_gap: first - after > 1, is_past, has_later };
        let mut formatter = EventFormatter::default();
        for bytes in stored {
            match entries_of(bytes).next() {
                Some(Ok(entry)) => transcript.add(&entry, Line::of(&entry, &mut formatter, started)),
                Some(Err(error)) => {
                    transcript.lines.push(Line::damaged(seq_of(bytes).unwrap_or_default(), &error))
                }
                None => {}
            }
        }
        Ok(transcript)
    }

    fn add(&mut self, entry: &Entry, line: Option<Line>) {
        match (line, self.lines.last_mut()) {
            // Text is stored in pieces, which are joined into one row.
            (Some(line), Some(last)) if line.is_speech && last.is_speech && last.tone == line.tone => {
                last.text += &line.text;
            }
            (Some(line), _) if line.result_of.is_some() => self.add_result(line),
            (Some(line), _) => self.lines.push(line),
            (None, _) if matches!(entry.event, Event::Usage(_) | Event::Reasoning { .. }) => {}
            (None, Some(last)) => last.anchors.push(entry.seq),
            (None, None) => self.lines.push(Line::blank(entry.seq)),
        }
    }

    /// Calls may overlap, so a result goes below its own if another has begun since.
    fn add_result(&mut self, result: Line) {
        match self.lines.iter().rposition(|line| line.call == result.result_of) {
            Some(call) => {
                let is_a_subagents = self.lines[call].is_a_subagents;
                let result =
                    Line { mark: "", text: String::new(), result_of: None, is_a_subagents, ..result };
                let has_later_calls = self.lines[call + 1..].iter().any(|line| line.call.is_some());
                self.lines.insert(if has_later_calls { call + 1 } else { self.lines.len() }, result);
            }
            None => {
                self.lines.push(Line { mark: "↳", text: "the result of an earlier call".into(), ..result })
            }
        }
    }
}

impl Line {
    fn blank(seq: u64) -> Self {
        Self {
            seq,
            anchors: Vec::new(),
            time: String::new(),
            tone: Tone::Plain,
            mark: "",
            text: String::new(),
            quote: String::new(),
            is_speech: false,
            is_a_subagents: false,
            call: None,
            result_of: None,
        }
    }

    fn damaged(seq: u64, error: &shotclock_store::Error) -> Self {
        Self { tone: Tone::Bad, mark: "!", text: error.to_string(), ..Self::blank(seq) }
    }

    /// `None` for an event that there is nothing to say about.
    fn of(entry: &Entry, formatter: &mut EventFormatter, started: Timestamp) -> Option<Self> {
        let mut line = Self::blank(entry.seq);
        match &entry.event {
            Event::Text { text, parent } => {
                line.tone = if parent.is_some() { Tone::Dim } else { Tone::Plain };
                line.text = sanitize(text);
                line.is_speech = true;
                line.is_a_subagents = parent.is_some();
            }
            Event::ApprovalRequested(approval) => {
                let tool = one_line(&approval.tool, MAX_TITLE_BYTES);
                line.tone = Tone::Warn;
                line.mark = "?";
                line.text =
                    sanitize(&format!("{} {tool} waits for a person ({})", approval.id, approval.why));
                line.quote = sanitize(&approval.in_full());
            }
            event => {
                let remark = formatter.format(event)?;
                if remark.text.is_empty() && remark.quote.trim().is_empty() {
                    return None;
                }
                line.tone = remark.tone;
                line.mark = remark.mark;
                line.text = sanitize(remark.text.trim_start());
                line.quote = sanitize(remark.quote.trim_end());
            }
        }
        match &entry.event {
            Event::ToolStarted(call) => {
                line.call = Some(call.id.clone());
                line.is_a_subagents = call.parent.is_some();
            }
            Event::ToolEnded(result) => line.result_of = Some(result.id.clone()),
            _ => {}
        }
        line.time = clock(entry.time.duration_since(started).try_into().unwrap_or_default());
        Some(line)
    }

    /// What stands for the quote, if it is long enough to be folded.
    pub fn folded_summary(&self) -> Option<String> {
        let lines = self.quote.lines().count();
        if self.call.is_some() && lines > 0 {
            return Some("the whole of it".into());
        }
        if lines <= MAX_UNFOLDED_LINES && self.quote.len() <= MAX_UNFOLDED_BYTES {
            return None;
        }
        Some(format!("{} ({})", one_line(self.quote.trim_start(), MAX_TITLE_BYTES), count(lines, "line")))
    }
}

fn sanitize(text: &str) -> String {
    inert(&cut_middle(text, MAX_TEXT_BYTES))
}
