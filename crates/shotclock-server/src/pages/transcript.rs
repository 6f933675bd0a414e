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

/// Which of the journal's entries a page takes: the latest that fit, between two values of `seq`.
#[derive(Clone, Copy)]
pub(super) struct Window {
    pub max_entries: usize,
    pub max_bytes: u64,
    pub after: u64,
    /// `None` for the journal's end.
    pub until: Option<u64>,
}

/// The rows of one [`Window`].
pub(super) struct Transcript {
    pub lines: Vec<Line>,
    /// The `seq` of the first entry that was read, and of the last.
    pub first: u64,
    pub last: u64,
    /// There are entries between the window's `after` and `first`.
    pub has_gap: bool,
}

/// One row.
pub(super) struct Line {
    pub seq: u64,
    pub time: String,
    pub tone: Tone,
    pub mark: &'static str,
    pub text: String,
    pub quote: String,
    /// The text is the agent's own words, or a subagent's.
    pub is_speech: bool,
}

impl Transcript {
    pub fn read(folder: &RunFolder, window: Window, started: Timestamp) -> shotclock_store::Result<Self> {
        let bytes = Tail::after(folder, window.until.unwrap_or(u64::MAX))?.look_back(window.max_bytes)?;
        let is_in_window = |line: &&[u8]| seq_of(line).is_some_and(|seq| seq > window.after);
        let stored: Vec<_> = lines_of(&bytes).filter(is_in_window).collect();
        let stored = &stored[stored.len().saturating_sub(window.max_entries)..];
        let first = stored.first().and_then(|line| seq_of(line)).unwrap_or(window.after);
        let last = stored.last().and_then(|line| seq_of(line)).unwrap_or(window.after);

        let mut transcript = Self { lines: Vec::new(), first, last, has_gap: first - window.after > 1 };
        let mut formatter = EventFormatter::default();
        for bytes in stored {
            let line = match entries_of(bytes).next() {
                Some(Ok(entry)) => Line::of(&entry, &mut formatter, started),
                Some(Err(error)) => Some(Line::damaged(seq_of(bytes).unwrap_or_default(), &error)),
                None => None,
            };
            if let Some(line) = line {
                transcript.push(line);
            }
        }
        Ok(transcript)
    }

    /// EventRedactor is stored in pieces, which are joined into one row.
    fn push(&mut self, line: Line) {
        match self.lines.last_mut() {
            Some(last) if line.is_speech && last.is_speech && last.tone == line.tone => {
                last.text += &line.text
            }
            _ => self.lines.push(line),
        }
    }
}

impl Line {
    fn blank(seq: u64) -> Self {
        Self {
            seq,
            time: String::new(),
            tone: Tone::Plain,
            mark: "",
            text: String::new(),
            quote: String::new(),
            is_speech: false,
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
                line.text = sanitize(&remark.text);
                line.quote = sanitize(remark.quote.trim_end());
            }
        }
        line.time = clock(entry.time.duration_since(started).try_into().unwrap_or_default());
        Some(line)
    }

    /// What stands for the quote, if it is long enough to be folded.
    pub fn folded_summary(&self) -> Option<String> {
        let lines = self.quote.lines().count();
        if lines <= MAX_UNFOLDED_LINES && self.quote.len() <= MAX_UNFOLDED_BYTES {
            return None;
        }
        Some(format!("{} ({})", one_line(self.quote.trim_start(), MAX_TITLE_BYTES), count(lines, "line")))
    }
}

fn sanitize(text: &str) -> String {
    inert(&cut_middle(text, MAX_TEXT_BYTES))
}
