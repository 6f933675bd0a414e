//! A journal as lines to read, for the live view and for `logs`.

use std::time::Duration;

use anstyle::Style;
use jiff::Timestamp;
use shotclock_core::approval::Approval;
use shotclock_core::journal::{Entry, Event};
use shotclock_core::text::one_line;
use shotclock_core::time::clock;
use shotclock_core::views::remark::{Narrator, Remark, Tone};

use super::style::{self, DIM, PLAIN, WARN, paint};
use super::{as_text, fit};

/// Text with no newline in it is shown once it is this long.
const LINE_BYTES: usize = 4096;
const MARGIN: usize = 9;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Detail {
    /// What the agent says and does, cut to a terminal's width.
    Brief { width: usize },
    /// Also what it was told, and what its tools gave back.
    Full,
}

pub struct Transcript {
    detail: Detail,
    started: Option<Timestamp>,
    elapsed: Duration,
    narrator: Narrator,
    last_request: Option<String>,
    /// The start of a line of the agent's, and whether a subagent is saying it.
    unfinished: (String, bool),
    out: String,
}

impl Transcript {
    pub fn new(detail: Detail, started: Option<Timestamp>) -> Self {
        Self {
            detail,
            started,
            elapsed: Duration::ZERO,
            narrator: Narrator::default(),
            last_request: None,
            unfinished: Default::default(),
            out: String::new(),
        }
    }

    /// The lines that `entry` adds, if any.
    pub fn tell(&mut self, entry: &Entry) -> String {
        self.elapsed =
            entry.time.duration_since(*self.started.get_or_insert(entry.time)).try_into().unwrap_or_default();
        match &entry.event {
            Event::Text { text, parent } => self.say(text, parent.is_some()),
            Event::Usage(_) => {}
            event => {
                self.end_line();
                self.describe(event);
            }
        }
        std::mem::take(&mut self.out)
    }

    /// What the agent has said since its last newline.
    pub fn finish_line(&mut self) -> String {
        self.end_line();
        std::mem::take(&mut self.out)
    }

    fn say(&mut self, text: &str, by_subagent: bool) {
        if self.unfinished.1 != by_subagent {
            self.end_line();
            self.unfinished.1 = by_subagent;
        }
        for piece in text.split_inclusive('\n') {
            self.unfinished.0.push_str(piece);
            if piece.ends_with('\n') || self.unfinished.0.len() > LINE_BYTES {
                self.end_line();
            }
        }
    }

    fn end_line(&mut self) {
        let text = std::mem::take(&mut self.unfinished.0);
        if !text.trim().is_empty() {
            self.line(if self.unfinished.1 { DIM } else { PLAIN }, " ", text.trim_end());
        }
    }

    fn describe(&mut self, event: &Event) {
        if let Event::ApprovalRequested(approval) = event {
            let shown = self.request(approval);
            return self.out += &shown;
        }
        let remark =
            self.narrator.remark(event).filter(|remark| !remark.is_minor || self.detail == Detail::Full);
        let Some(Remark { tone, mark, text, quote, glimpse, .. }) = remark else { return };
        if !text.is_empty() {
            self.line(
                style::of(tone),
                mark,
                &fit(&text, if tone == Tone::Bad { usize::MAX } else { self.room() }),
            );
        }
        self.quote(quote, glimpse);
    }

    /// All of `text` in full detail, and otherwise its last few lines.
    fn quote(&mut self, text: &str, lines_in_brief: usize) {
        let most = if self.detail == Detail::Full { usize::MAX } else { lines_in_brief };
        let last: Vec<_> = text.lines().rev().filter(|line| !line.trim().is_empty()).take(most).collect();
        for line in last.into_iter().rev() {
            let line = fit(&as_text(line), self.room().saturating_sub(2));
            self.out += &format!("{:MARGIN$}{}\n", "", paint(DIM, format!("│ {line}")));
        }
    }

    pub fn last_request(&self) -> Option<&String> {
        self.last_request.as_ref()
    }

    /// Never cut to the terminal's width.
    pub fn request(&mut self, approval: &Approval) -> String {
        self.last_request = Some(approval.id.clone());
        let title = format!(
            "? {} {} waits for a person ({})",
            approval.id,
            one_line(&approval.tool, 80),
            as_text(&approval.why)
        );
        let lines = approval
            .in_full()
            .lines()
            .map(|line| format!("{:MARGIN$}│ {}\n", "", as_text(line)))
            .collect::<String>();
        format!("{} {}\n{lines}", paint(DIM, format!("{:>6}", clock(self.elapsed))), paint(WARN, title))
    }

    fn room(&self) -> usize {
        match self.detail {
            Detail::Brief { width } => width.saturating_sub(MARGIN),
            Detail::Full => usize::MAX,
        }
    }

    fn line(&mut self, style: Style, mark: &str, text: &str) {
        let time = paint(DIM, format!("{:>6}", clock(self.elapsed)));
        self.out += &format!("{time} {}\n", paint(style, format!("{mark} {}", as_text(text))));
    }
}
