//! A stretch of the journal as rows to read.

use jiff::Timestamp;
use shotclock_core::journal::{Entry, Event};
use shotclock_core::text::{cut_middle, inert, one_line};
use shotclock_core::time::clock;
use shotclock_core::views::remark::{Narrator, Remark, Tone};
use shotclock_store::{RunFolder, Tail, entries_of, lines_of, seq_of};

/// The journal has the rest of a longer text.
const TEXT_BYTES: usize = 16 << 10;
/// A longer quote is folded.
const OPEN_LINES: usize = 6;

/// How much of the journal a page takes.
#[derive(Clone, Copy)]
pub(super) struct Window {
    pub entries: usize,
    pub bytes: u64,
    pub after: u64,
    pub until: u64,
}

pub(super) struct Transcript {
    pub lines: Vec<Line>,
    pub first: u64,
    pub last: u64,
    /// There are entries between the window's `after` and `first`.
    pub has_gap: bool,
}

pub(super) struct Line {
    pub seq: u64,
    pub time: String,
    pub tone: Tone,
    pub mark: &'static str,
    pub text: String,
    pub quote: String,
    /// The agent's own words, or a subagent's.
    pub is_speech: bool,
}

impl Line {
    /// What stands for its quote, if that is folded.
    pub fn fold(&self) -> Option<String> {
        let lines = self.quote.lines().count();
        let is_long = lines > OPEN_LINES || self.quote.len() > 100 * OPEN_LINES;
        is_long.then(|| {
            format!(
                "{} ({})",
                one_line(self.quote.trim_start(), 80),
                shotclock_core::text::count(lines, "line")
            )
        })
    }
}

fn shown(text: &str) -> String {
    inert(&cut_middle(text, TEXT_BYTES))
}

impl Transcript {
    pub fn read(folder: &RunFolder, window: Window, started: Timestamp) -> shotclock_store::Result<Self> {
        let bytes = Tail::after(folder, window.until)?.look_back(window.bytes)?;
        let lines: Vec<_> =
            lines_of(&bytes).filter(|line| seq_of(line).is_some_and(|seq| seq > window.after)).collect();
        let lines = &lines[lines.len().saturating_sub(window.entries)..];
        let [first, last] = [lines.first(), lines.last()]
            .map(|line| line.and_then(|line| seq_of(line)).unwrap_or(window.after));
        let (mut transcript, mut narrator) =
            (Self { lines: Vec::new(), first, last, has_gap: first > window.after + 1 }, Narrator::default());
        for line in lines {
            for entry in entries_of(line) {
                match entry {
                    Ok(entry) => transcript.add(&entry, &mut narrator, started),
                    Err(error) => transcript.add_damage(seq_of(line).unwrap_or_default(), &error),
                }
            }
        }
        Ok(transcript)
    }

    fn add_damage(&mut self, seq: u64, error: &shotclock_store::Error) {
        self.lines.push(Line {
            seq,
            time: String::new(),
            tone: Tone::Bad,
            mark: "!",
            text: error.to_string(),
            quote: String::new(),
            is_speech: false,
        });
    }

    fn add(&mut self, entry: &Entry, narrator: &mut Narrator, started: Timestamp) {
        let (tone, mark, text, quote) = match &entry.event {
            Event::Text { text, parent } => {
                (if parent.is_some() { Tone::Dim } else { Tone::Plain }, "", shown(text), String::new())
            }
            Event::ApprovalRequested(approval) => {
                let title = format!(
                    "{} {} waits for a person ({})",
                    approval.id,
                    one_line(&approval.tool, 80),
                    approval.why
                );
                (Tone::Warn, "?", shown(&title), shown(&approval.in_full()))
            }
            event => match narrator.remark(event) {
                Some(Remark { tone, mark, text, quote, .. })
                    if !(text.is_empty() && quote.trim().is_empty()) =>
                {
                    (tone, mark, shown(&text), shown(quote.trim_end()))
                }
                _ => return,
            },
        };
        let is_speech = matches!(entry.event, Event::Text { .. });
        match self.lines.last_mut() {
            Some(last) if is_speech && last.is_speech && last.tone == tone => last.text += &text,
            _ => {
                let time = clock(entry.time.duration_since(started).try_into().unwrap_or_default());
                self.lines.push(Line { seq: entry.seq, time, tone, mark, text, quote, is_speech });
            }
        }
    }
}
