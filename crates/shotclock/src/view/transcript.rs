//! A journal as lines to read, for the live view and for `logs`.

use std::time::Duration;

use anstyle::Style;
use jiff::Timestamp;
use shotclock_core::approval::Approval;
use shotclock_core::journal::{Entry, Event};
use shotclock_core::text::one_line;
use shotclock_core::time::clock;
use shotclock_core::views::event_line::{EventFormatter, Tone};

use super::style::{self, DIM, PLAIN, WARN, paint};
use super::{as_text, fit};

/// Text with no newline in it is shown once it is this long.
const MAX_LINE_BYTES: usize = 4096;
/// The columns of the time and the mark, before the text.
const MARGIN: usize = 9;

/// How much a transcript shows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Detail {
    /// What the agent says and does, cut to a terminal's width.
    Brief { width: usize },
    /// Also what it was told, and what its tools gave back.
    Full,
}

/// Turns a journal's entries, in their order, into lines.
pub struct Transcript {
    detail: Detail,
    started: Option<Timestamp>,
    elapsed: Duration,
    formatter: EventFormatter,
    last_request: Option<String>,
    /// The start of a line of text, and who is writing it.
    partial_line: String,
    author: Author,
    /// The lines that the current call has made.
    out: String,
}

/// Whose text a line is.
#[derive(Clone, Copy, PartialEq)]
enum Author {
    Agent,
    Subagent,
}

impl Transcript {
    /// Times are counted from `started`, or else from the first entry.
    pub fn new(detail: Detail, started: Option<Timestamp>) -> Self {
        Self {
            detail,
            started,
            elapsed: Duration::ZERO,
            formatter: EventFormatter::default(),
            last_request: None,
            partial_line: String::new(),
            author: Author::Agent,
            out: String::new(),
        }
    }

    /// The lines that `entry` adds, if any.
    pub fn render(&mut self, entry: &Entry) -> String {
        let started = *self.started.get_or_insert(entry.time);
        self.elapsed = entry.time.duration_since(started).try_into().unwrap_or_default();
        match &entry.event {
            Event::Text { text, parent: None } => self.add_text(text, Author::Agent),
            Event::Text { text, parent: Some(_) } => self.add_text(text, Author::Subagent),
            // These arrive in the middle of a line, and show nothing.
            Event::Usage(_) | Event::Reasoning { .. } => {}
            Event::ApprovalRequested(approval) => {
                self.end_line();
                let request = self.request(approval);
                self.out += &request;
            }
            event => {
                self.end_line();
                self.add_event(event);
            }
        }
        std::mem::take(&mut self.out)
    }

    /// What the agent has said since its last newline.
    pub fn finish_line(&mut self) -> String {
        self.end_line();
        std::mem::take(&mut self.out)
    }

    /// The id of the last request that was shown.
    pub fn last_request(&self) -> Option<&String> {
        self.last_request.as_ref()
    }

    /// The lines of a request. They are never cut to the terminal's width, since a person decides by them.
    pub fn request(&mut self, approval: &Approval) -> String {
        self.last_request = Some(approval.id.clone());
        let tool = one_line(&approval.tool, 80);
        let title = format!("? {} {tool} waits for a person ({})", approval.id, as_text(&approval.why));
        let mut text = format!("{} {}\n", self.time(), paint(WARN, title));
        for line in approval.in_full().lines() {
            text += &format!("{:MARGIN$}│ {}\n", "", as_text(line));
        }
        text
    }

    fn add_text(&mut self, text: &str, author: Author) {
        if self.author != author {
            self.end_line();
            self.author = author;
        }
        for piece in text.split_inclusive('\n') {
            self.partial_line.push_str(piece);
            if piece.ends_with('\n') || self.partial_line.len() > MAX_LINE_BYTES {
                self.end_line();
            }
        }
    }

    fn end_line(&mut self) {
        let text = std::mem::take(&mut self.partial_line);
        if text.trim().is_empty() {
            return;
        }
        let style = match self.author {
            Author::Agent => PLAIN,
            Author::Subagent => DIM,
        };
        self.add_line(style, " ", text.trim_end());
    }

    fn add_event(&mut self, event: &Event) {
        let Some(line) = self.formatter.format(event) else { return };
        if line.is_minor && self.detail != Detail::Full {
            return;
        }
        if !line.text.is_empty() {
            // A failure is shown whole.
            let width = if line.tone == Tone::Bad { usize::MAX } else { self.text_width() };
            self.add_line(style::of(line.tone), line.mark, &fit(&line.text, width));
        }
        self.add_quote(&line.quote, line.brief_lines);
    }

    /// All of `text` in full detail, and otherwise its last `brief_lines`.
    fn add_quote(&mut self, text: &str, brief_lines: usize) {
        let max_lines = if self.detail == Detail::Full { usize::MAX } else { brief_lines };
        let last: Vec<_> =
            text.lines().rev().filter(|line| !line.trim().is_empty()).take(max_lines).collect();
        for line in last.into_iter().rev() {
            let line = fit(&as_text(line), self.text_width().saturating_sub(2));
            self.out += &format!("{:MARGIN$}{}\n", "", paint(DIM, format!("│ {line}")));
        }
    }

    fn add_line(&mut self, style: Style, mark: &str, text: &str) {
        let line = format!("{} {}\n", self.time(), paint(style, format!("{mark} {}", as_text(text))));
        self.out += &line;
    }

    fn time(&self) -> String {
        paint(DIM, format!("{:>6}", clock(self.elapsed)))
    }

    fn text_width(&self) -> usize {
        match self.detail {
            Detail::Brief { width } => width.saturating_sub(MARGIN),
            Detail::Full => usize::MAX,
        }
    }
}
