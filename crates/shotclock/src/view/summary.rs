//! How a run ended: the outcome, its cause, where the time went, and what to type next.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use anstyle::Style;
use jiff::Timestamp;
use shotclock_core::journal::Stop;
use shotclock_core::outcome::{Outcome, Reason};
use shotclock_core::text::{count, one_line};
use shotclock_core::time::{brief, clock, from_seconds};
use shotclock_core::usage::{Usage, dollars};
use shotclock_core::views::record::{Record, Seconds, State};
use shotclock_store::RunFolder;

use super::style::{self, BOLD, DIM, GOOD, MODEL, PLAIN, RUNNER, TOOL, WARN, paint};
use super::{LABEL_WIDTH, as_text, fit, labelled};

const BAR_WIDTH: usize = 48;
const MIN_WRAP_WIDTH: usize = 16;

/// For the end of `run` and `wait`, which have printed the agent's text already.
pub fn in_brief(record: &Record, width: usize) -> String {
    Summary { record, width, length: Length::Brief, out: String::new() }.render()
}

/// For `show`.
pub fn in_full(record: &Record, width: usize) -> String {
    Summary { record, width, length: Length::Full, out: String::new() }.render()
}

/// How much a summary says.
#[derive(Clone, Copy, PartialEq)]
enum Length {
    Brief,
    Full,
}

impl Length {
    fn max_message_lines(self) -> usize {
        match self {
            Self::Brief => 8,
            Self::Full => 32,
        }
    }

    fn max_open_calls(self) -> usize {
        match self {
            Self::Brief => 3,
            Self::Full => usize::MAX,
        }
    }
}

/// One part of the bar of a run's time. Each has a glyph of its own, so that the bar reads without colour.
struct Share {
    name: &'static str,
    seconds: f64,
    style: Style,
    glyph: &'static str,
}

/// A summary while it is written.
struct Summary<'a> {
    record: &'a Record,
    width: usize,
    length: Length,
    out: String,
}

impl Summary<'_> {
    fn render(mut self) -> String {
        let record = self.record;
        self.out = self.headline();
        self.add_message();
        self.add_time();
        if let Some(stop) = &record.at_stop {
            self.add_stop(stop);
        }
        self.add_usage();
        self.add_approvals();
        self.add_warnings();
        if self.length == Length::Full {
            self.add_details();
        }
        if let Some(report) = &record.report {
            self.add_row("report", PLAIN, &report.display().to_string());
        }
        let patch = patch_of(record);
        if let Some(patch) = &patch {
            self.add_row("changes", PLAIN, &patch.display().to_string());
        }
        self.add_row("next", BOLD, &next_command(record, patch.as_deref()));
        self.out
    }

    fn headline(&self) -> String {
        let record = self.record;
        let now = Timestamp::now();
        let (mark, preposition) = match record.outcome {
            None if matches!(record.state, State::Waiting | State::Parked) => ("●", "after"),
            None => ("●", "for"),
            Some(Outcome::Succeeded) => ("✓", "in"),
            Some(Outcome::Skipped | Outcome::Cancelled) => ("■", "after"),
            Some(_) => ("✗", "after"),
        };
        let mut facts = format!("{preposition} {}", brief(record.duration(now)));
        if record.iterations > 1 {
            facts += &format!(", {} iterations", record.iterations);
        }
        if let Some(left) = record.time_left(now) {
            facts += &format!(", {} left", clock(left));
        }
        let status = paint(style::of_outcome(record.outcome).bold(), format!("{mark} {}", record.status()));
        format!("{status} {facts}\n")
    }

    fn add_message(&mut self) {
        let record = self.record;
        let mut message = as_text(record.message.as_deref().unwrap_or_default());
        if let Some(limit) = record.stopped_by
            && record.reason != Some(limit)
        {
            message += &format!("\n{} had stopped the agent or made it wrap up", limit.limit_key());
        }
        let lines = message.lines().filter(|line| !line.trim().is_empty());
        for line in lines.take(self.length.max_message_lines()) {
            for part in wrap(line, self.width.saturating_sub(2)) {
                self.out += &format!("  {part}\n");
            }
        }
    }

    fn add_time(&mut self) {
        let Seconds { model, tools, background, provider, validation, .. } = self.record.seconds;
        let shares = [
            Share { name: "model", seconds: model, style: MODEL, glyph: "█" },
            Share { name: "tools", seconds: tools, style: TOOL, glyph: "▓" },
            Share { name: "background", seconds: background, style: RUNNER, glyph: "░" },
            Share { name: "provider", seconds: provider, style: WARN, glyph: "▚" },
            Share { name: "checks", seconds: validation, style: GOOD, glyph: "▒" },
        ];
        let total: f64 = shares.iter().map(|share| share.seconds).sum();
        if total <= 0.0 {
            return;
        }
        let cells = BAR_WIDTH.min(self.width.saturating_sub(LABEL_WIDTH + 1));
        let mut bar = String::new();
        let mut legend = Vec::new();
        let mut seconds_drawn = 0.0;
        let mut cells_drawn = 0;
        for share in shares.iter().filter(|share| share.seconds > 0.0) {
            // Rounding the running total, and not each share, keeps the bar at its width.
            seconds_drawn += share.seconds;
            let end = (seconds_drawn / total * cells as f64).round() as usize;
            bar += &paint(share.style, share.glyph.repeat(end - cells_drawn));
            cells_drawn = end;
            let glyph = paint(share.style, share.glyph);
            legend.push(format!("{glyph} {} {}", share.name, brief_seconds(share.seconds)));
        }
        self.out += &labelled("time", &[bar], self.width);
        self.out += &labelled("", &legend, self.width);
    }

    fn add_stop(&mut self, stop: &Stop) {
        for open in stop.open_calls.iter().take(self.length.max_open_calls()) {
            self.add_cut_row("open call", &format!("for {}: {}", brief_seconds(open.seconds), open.call));
        }
        if let Some(last) = &stop.last_progress {
            let ago = brief_seconds(last.seconds_ago);
            self.add_cut_row("progress", &format!("last {ago} before the stop: {}", last.what));
        }
        if self.length == Length::Full {
            for process in &stop.processes {
                self.add_cut_row("process", &format!("{} {}", process.pid, process.command));
            }
        }
    }

    fn add_usage(&mut self) {
        let usage = &self.record.usage;
        if *usage == Usage::default() {
            return;
        }
        let cost = match usage.cost_usd {
            Some(cost) => dollars(cost),
            None => paint(DIM, "cost unknown"),
        };
        let mut items = vec![cost];
        items.extend(usage.describe_tokens());
        self.out += &labelled("usage", &items, self.width);
    }

    fn add_approvals(&mut self) {
        let record = self.record;
        if record.denials > 0 {
            self.add_wrapped_row("denied", WARN, &count(record.denials as usize, "call"));
        }
        for approval in &record.approvals {
            self.add_wrapped_row("pending", WARN, &format!("{} {}", approval.id, approval.describe()));
            if self.length == Length::Full {
                for line in approval.in_full().lines() {
                    self.add_row("", PLAIN, &format!("│ {line}"));
                }
            }
        }
    }

    fn add_warnings(&mut self) {
        let record = self.record;
        for refusal in &record.refused {
            self.add_wrapped_row("refused", WARN, &one_line(&refusal.what, 300));
            let remedy = refusal.flag.as_ref().unwrap_or(&refusal.allow);
            self.add_row("", PLAIN, &format!("allow it with {}", one_line(remedy, 400)));
        }
        for warning in &record.warnings {
            self.add_wrapped_row("warning", WARN, &one_line(warning, 1000));
        }
    }

    fn add_details(&mut self) {
        let record = self.record;
        if let Some(summary) = &record.summary {
            self.add_wrapped_row("summary", PLAIN, &one_line(summary, 400));
        }
        let rows = [
            ("run", Some(record.run.clone())),
            ("name", record.name.clone()),
            ("agent", record.agent.map(|kind| kind.to_string())),
            ("login", record.login.map(|login| login.to_string())),
            ("sandbox", Some(record.sandbox.to_string())),
            ("session", record.session_id.clone()),
            ("started", Some(format!("{:.0}", record.started))),
            ("workspace", Some(record.workspace.display().to_string())),
            ("folder", Some(record.dir.display().to_string())),
        ];
        for (label, text) in rows {
            if let Some(text) = text {
                self.add_row(label, PLAIN, &one_line(&text, 1000));
            }
        }
    }

    /// One line, however long, since people copy paths and commands from it.
    fn add_row(&mut self, label: &str, style: Style, text: &str) {
        self.out += &labelled(label, &[paint(style, as_text(text))], self.width);
    }

    fn add_cut_row(&mut self, label: &str, text: &str) {
        self.add_row(label, PLAIN, &fit(text, self.width.saturating_sub(LABEL_WIDTH)));
    }

    fn add_wrapped_row(&mut self, mut label: &str, style: Style, text: &str) {
        for line in wrap(&as_text(text), self.width.saturating_sub(LABEL_WIDTH)) {
            self.add_row(label, style, &line);
            label = "";
        }
    }
}

/// The run's patch, unless it is empty.
fn patch_of(record: &Record) -> Option<PathBuf> {
    let patch = record.dir.join(RunFolder::PATCH);
    let has_changes = patch.metadata().is_ok_and(|metadata| metadata.len() > 0);
    has_changes.then_some(patch)
}

fn next_command(record: &Record, patch: Option<&Path>) -> String {
    let Record { run, dir, workspace, .. } = record;
    let Some(outcome) = record.outcome else { return next_command_before_the_end(record) };
    let is_in_own_clone =
        workspace.parent().is_some_and(|private| private.ends_with(format!("private/{run}")));
    if let Some(patch) = patch
        && outcome == Outcome::Succeeded
        && is_in_own_clone
    {
        return format!("git apply {}", patch.display());
    }
    match record.reason {
        Some(Reason::Total) => format!("shotclock resume {run} --extend 10m"),
        Some(Reason::Quota | Reason::Provider | Reason::Lost) => format!("shotclock resume {run}"),
        Some(Reason::Auth | Reason::Spawn | Reason::Sandbox | Reason::Storage) => "shotclock doctor".into(),
        Some(Reason::Crashed) => format!("tail {}", dir.join(RunFolder::AGENT_LOG).display()),
        _ => format!("shotclock logs {run}"),
    }
}

fn next_command_before_the_end(record: &Record) -> String {
    let run = &record.run;
    match record.approvals.first() {
        Some(approval) if approval.is_question => format!("shotclock answer {run} {} TEXT", approval.id),
        Some(approval) => format!("shotclock approve {run} {}", approval.id),
        None if record.state == State::Parked => format!("shotclock resume {run}"),
        None => format!("shotclock logs {run} --follow"),
    }
}

fn wrap(text: &str, width: usize) -> Vec<Cow<'_, str>> {
    let options = textwrap::Options::new(width.max(MIN_WRAP_WIDTH))
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::wrap(text, options)
}

fn brief_seconds(seconds: f64) -> String {
    brief(from_seconds(seconds))
}
