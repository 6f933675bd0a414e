//! How a run ended: the outcome, its cause, where the time went, and what to type next.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use anstyle::Style;
use jiff::Timestamp;
use shotclock_core::change::needs_a_look;
use shotclock_core::journal::Stop;
use shotclock_core::outcome::Outcome;
use shotclock_core::text::{ELLIPSIS, count, list_some, one_line, path_on_one_line};
use shotclock_core::time::{brief, clock, from_seconds};
use shotclock_core::usage::{Usage, dollars};
use shotclock_core::views::record::{Record, Seconds, State};
use shotclock_store::RunFolder;

use super::next::next_commands;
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

    fn max_paths(self) -> usize {
        match self {
            Self::Brief => 5,
            Self::Full => usize::MAX,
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
        self.add_attempts();
        self.add_reviews();
        self.add_approvals();
        self.add_warnings();
        if self.length == Length::Full {
            self.add_details();
        }
        if let Some(report) = &record.report {
            self.add_row("report", PLAIN, &report.display().to_string());
        }
        let patch = patch_of(record);
        self.add_changes();
        if let Some(patch) = &patch {
            self.add_row("patch", PLAIN, &patch.display().to_string());
        }
        let mut label = "next";
        for command in next_commands(record, patch.as_deref()) {
            self.add_row(label, BOLD, &command);
            label = "";
        }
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
        let mut lines = Vec::from_iter(message.lines().filter(|line| !line.trim().is_empty()));
        // The first line says what failed, and a check's last lines say why.
        if lines.len() > self.length.max_message_lines() {
            lines.splice(1..lines.len() + 2 - self.length.max_message_lines(), [ELLIPSIS]);
        }
        for line in lines {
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

    fn add_attempts(&mut self) {
        if self.record.attempts.len() < 2 {
            return;
        }
        for attempt in &self.record.attempts {
            let mut items = Vec::from_iter(attempt.agent.map(|agent| agent.to_string()));
            items.extend(attempt.model.as_ref().map(|model| one_line(model, 60)));
            items.extend(attempt.status());
            items.extend(attempt.usage.cost_usd.map(dollars));
            items.extend(attempt.usage.describe_tokens());
            self.out += &labelled("attempt", &items, self.width);
        }
    }

    fn add_reviews(&mut self) {
        for review in &self.record.reviews {
            let verdict = review.verdict.map_or("no verdict".into(), |verdict| verdict.to_string());
            let mut items = vec![verdict];
            items.extend(review.agent.map(|agent| agent.to_string()));
            items.push(brief(from_seconds(review.seconds)));
            items.extend(review.usage.cost_usd.map(dollars));
            items.extend(review.usage.describe_tokens());
            self.out += &labelled("review", &items, self.width);
        }
    }

    fn add_usage(&mut self) {
        let usage = &self.record.usage;
        if *usage == Usage::default() {
            return;
        }
        let cost = match usage.cost_usd {
            Some(_) => self.record.describe_cost(),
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

    fn add_changes(&mut self) {
        let record = self.record;
        for (index, part) in record.earlier.iter().enumerate() {
            self.add_row(&format!("part {}", index + 1), PLAIN, &one_line(&part.describe(), 400));
        }
        let (Some(changes), Some(description)) = (&record.changes, record.describe_changes()) else { return };
        let style = if record.is_applied() == Some(false) && !record.is_on_a_branch() { WARN } else { PLAIN };
        self.add_row("changes", style, &description);
        for path in changes.paths.iter().take(self.length.max_paths()) {
            if needs_a_look(Path::new(path)) {
                self.add_row("", WARN, &format!("{} (needs a look)", path_on_one_line(path)));
            } else {
                self.add_row("", PLAIN, &path_on_one_line(path));
            }
        }
        match changes.beyond(self.length.max_paths()) {
            0 => {}
            more => self.add_row("", DIM, &format!("and {more} more")),
        }
        if let Some(landed) = record.describe_commits() {
            self.add_row("commits", PLAIN, &one_line(&landed, 400));
        }
        if let Some(url) = record.pull_request() {
            self.add_row("proposed", PLAIN, &one_line(url, 400));
        }
        if !changes.dropped.is_empty() {
            let dropped = list_some(changes.dropped.iter().map(|path| path_on_one_line(path)));
            self.add_wrapped_row(
                "dropped",
                PLAIN,
                &format!("what the agent wrote to ignored paths: {dropped}"),
            );
        }
    }

    fn add_details(&mut self) {
        let record = self.record;
        if let Some(summary) = &record.summary {
            self.add_wrapped_row("summary", PLAIN, &one_line(summary, 400));
        }
        if let Some(peak) = record.peak {
            self.out += &labelled("peak", &peak.describe(), self.width);
        }
        let rows = [
            ("run", Some(record.run.clone())),
            ("name", record.name.clone()),
            ("agent", record.agent.map(|kind| kind.to_string())),
            ("model", record.model.clone()),
            ("login", record.login.map(|login| login.to_string())),
            ("sandbox", Some(record.sandbox.to_string())),
            ("session", record.session_id.clone()),
            ("started", Some(format!("{:.0}", record.started))),
            ("workspace", Some(record.workspace.display().to_string())),
            ("base", record.base.as_ref().and_then(|base| base.commit.clone())),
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

fn wrap(text: &str, width: usize) -> Vec<Cow<'_, str>> {
    let options = textwrap::Options::new(width.max(MIN_WRAP_WIDTH))
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::wrap(text, options)
}

fn brief_seconds(seconds: f64) -> String {
    brief(from_seconds(seconds))
}

#[cfg(test)]
mod tests {
    use anstream::adapter::strip_str;
    use shotclock_core::journal::{Changes, Delivery, FileStat};

    use super::*;

    fn summary_of(paths: &[&str], dropped: &[&str]) -> String {
        let files = paths.iter().map(|path| FileStat { path: (*path).into(), added: 2, removed: 1 });
        let record = Record {
            outcome: Some(Outcome::Succeeded),
            changes: Some(Changes::new(files, dropped.iter().map(|path| (*path).into()))),
            delivery: Some(Delivery { applied: true, ..Delivery::default() }),
            ..Record::default()
        };
        strip_str(&in_brief(&record, 200)).to_string()
    }

    #[test]
    fn a_change_is_summed_up_with_what_needs_a_look_first() {
        let summary = summary_of(&["a\nnext \x1b[2K", "b", "c", "d", "e", "f", "package.json"], &["dist/"]);
        let expected = r"
  changes   7 files, +14 -7, applied
            package.json (needs a look)
            a\nnext \u{1b}[2K
            b
            c
            d
            and 2 more
  dropped   what the agent wrote to ignored paths: dist/
";
        assert!(summary.contains(expected), "{summary}");
    }

    #[test]
    fn an_empty_change_is_said_to_be_so() {
        let summary = summary_of(&[], &[]);
        assert!(summary.contains("  changes   nothing changed\n  next"), "{summary}");
    }
}
