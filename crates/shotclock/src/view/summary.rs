//! How a run ended: the outcome, its cause, where the time went, and what to type next.

use anstyle::Style;
use jiff::Timestamp;
use shotclock_core::journal::{Refusal, Stop};
use shotclock_core::outcome::{Outcome, Reason};
use shotclock_core::text::{count, one_line};
use shotclock_core::time::{brief, clock, from_seconds};
use shotclock_core::usage::{Usage, dollars};
use shotclock_core::views::record::State;
use shotclock_core::views::record::{Record, Seconds};
use shotclock_store::RunFolder;

use super::style::{self, BOLD, DIM, GOOD, MODEL, PLAIN, RUNNER, TOOL, WARN, paint};
use super::{LABEL_WIDTH, as_text, fit, labelled};

const BAR_WIDTH: usize = 48;
const MESSAGE_LINES: usize = 8;

/// For the end of `run` and `wait`, which have printed the agent's text already.
pub fn in_brief(record: &Record, width: usize) -> String {
    Summary { record, width }.render(false)
}

/// For `show`.
pub fn in_full(record: &Record, width: usize) -> String {
    Summary { record, width }.render(true)
}

struct Summary<'a> {
    record: &'a Record,
    width: usize,
}

impl Summary<'_> {
    fn render(&self, full: bool) -> String {
        let record = self.record;
        let mut text = self.headline() + &self.message(full) + &self.time();
        if let Some(stop) = &record.at_stop {
            text += &self.at_stop(stop, full);
        }
        if record.usage != Usage::default() {
            text += &labelled("usage", &usage(&record.usage), self.width);
        }
        if record.denials > 0 {
            text += &self.row("denied", WARN, &count(record.denials as usize, "call"));
        }
        for approval in &record.approvals {
            text += &self.row("pending", WARN, &format!("{} {}", approval.id, approval.describe()));
            text.extend(
                approval
                    .in_full()
                    .lines()
                    .filter(|_| full)
                    .map(|line| self.unbroken("", PLAIN, &format!("│ {line}"))),
            );
        }
        for Refusal { what, allow, flag } in &record.refused {
            text += &self.row("refused", WARN, &one_line(what, 300));
            text += &self.unbroken(
                "",
                PLAIN,
                &format!("allow it with {}", one_line(flag.as_ref().unwrap_or(allow), 400)),
            );
        }
        for warning in &record.warnings {
            text += &self.row("warning", WARN, &one_line(warning, 1000));
        }
        if full {
            text += &self.particulars();
        }
        let patch = record.dir.join(RunFolder::PATCH);
        let changes = Some(&patch).filter(|patch| patch.metadata().is_ok_and(|found| found.len() > 0));
        for (label, path) in [("report", record.report.as_ref()), ("changes", changes)] {
            text.extend(path.map(|path| self.unbroken(label, PLAIN, &path.display().to_string())));
        }
        text + &self.unbroken("next", BOLD, &self.next_command(changes.is_some()))
    }

    fn headline(&self) -> String {
        let (record, now) = (self.record, Timestamp::now());
        let (mark, joint) = match record.outcome {
            None if matches!(record.state, State::Waiting | State::Parked) => ("●", "after"),
            None => ("●", "for"),
            Some(Outcome::Succeeded) => ("✓", "in"),
            Some(Outcome::Skipped | Outcome::Cancelled) => ("■", "after"),
            Some(_) => ("✗", "after"),
        };
        let mut facts = format!("{joint} {}", brief(record.duration(now)));
        if record.iterations > 1 {
            facts += &format!(", {} iterations", record.iterations);
        }
        if let Some(left) = record.time_left(now) {
            facts += &format!(", {} left", clock(left));
        }
        format!(
            "{} {facts}\n",
            paint(style::of_outcome(record.outcome).bold(), format!("{mark} {}", record.status()))
        )
    }

    fn message(&self, full: bool) -> String {
        let record = self.record;
        let mut message = as_text(record.message.as_deref().unwrap_or_default());
        if let Some(limit) = record.stopped_by.filter(|limit| record.reason != Some(*limit)) {
            message += &format!("\n{} had stopped the agent or made it wrap up", limit.limit_key());
        }
        let lines = message.lines().filter(|line| !line.trim().is_empty()).take(if full {
            MESSAGE_LINES * 4
        } else {
            MESSAGE_LINES
        });
        lines
            .map(|line| self.wrapped(line, 2).iter().map(|part| format!("  {part}\n")).collect::<String>())
            .collect()
    }

    /// Each share has a glyph of its own, so that the bar reads without colour.
    fn time(&self) -> String {
        let Seconds { model, tools, background, provider, validation, .. } = self.record.seconds;
        let shares = [
            ("model", model, MODEL, "█"),
            ("tools", tools, TOOL, "▓"),
            ("background", background, RUNNER, "░"),
            ("provider", provider, WARN, "▚"),
            ("checks", validation, GOOD, "▒"),
        ];
        let total: f64 = shares.iter().map(|(_, seconds, ..)| seconds).sum();
        if total <= 0.0 {
            return String::new();
        }
        let cells = BAR_WIDTH.min(self.width.saturating_sub(LABEL_WIDTH + 1));
        let (mut bar, mut legend, mut so_far, mut drawn) = (String::new(), Vec::new(), 0.0, 0);
        for (name, seconds, style, glyph) in shares.into_iter().filter(|(_, seconds, ..)| *seconds > 0.0) {
            so_far += seconds;
            let until = (so_far / total * cells as f64).round() as usize;
            bar += &paint(style, glyph.repeat(until - std::mem::replace(&mut drawn, until)));
            legend.push(format!("{} {name} {}", paint(style, glyph), span(seconds)));
        }
        labelled("time", &[bar], self.width) + &labelled("", &legend, self.width)
    }

    fn at_stop(&self, stop: &Stop, full: bool) -> String {
        let most = if full { usize::MAX } else { 3 };
        let calls = stop
            .open_calls
            .iter()
            .take(most)
            .map(|open| ("open call", format!("for {}: {}", span(open.seconds), open.call)));
        let progress = stop.last_progress.iter().map(|last| {
            ("progress", format!("last {} before the stop: {}", span(last.seconds_ago), last.what))
        });
        let processes = stop
            .processes
            .iter()
            .filter(|_| full)
            .map(|process| ("process", format!("{} {}", process.pid, process.command)));
        let room = self.width.saturating_sub(LABEL_WIDTH);
        calls
            .chain(progress)
            .chain(processes)
            .map(|(label, text)| self.unbroken(label, PLAIN, &fit(&text, room)))
            .collect()
    }

    fn particulars(&self) -> String {
        let record = self.record;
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
        let said = record.summary.iter().map(|summary| self.row("summary", PLAIN, &one_line(summary, 400)));
        said.chain(
            rows.into_iter()
                .filter_map(|(label, text)| Some(self.unbroken(label, PLAIN, &one_line(&text?, 1000)))),
        )
        .collect()
    }

    fn next_command(&self, has_changes: bool) -> String {
        let Record { run, dir, workspace, .. } = self.record;
        let in_own_clone =
            workspace.parent().is_some_and(|private| private.ends_with(format!("private/{run}")));
        match (self.record.outcome, self.record.reason) {
            (None, _) => match self.record.approvals.first() {
                Some(approval) if approval.is_question => {
                    format!("shotclock answer {run} {} TEXT", approval.id)
                }
                Some(approval) => format!("shotclock approve {run} {}", approval.id),
                None if self.record.state != State::Parked => format!("shotclock logs {run} --follow"),
                None => format!("shotclock resume {run}"),
            },
            (_, Some(Reason::Total)) => format!("shotclock resume {run} --extend 10m"),
            (_, Some(Reason::Quota | Reason::Provider | Reason::Lost)) => format!("shotclock resume {run}"),
            (Some(Outcome::Succeeded), _) if has_changes && in_own_clone => {
                format!("git apply {}", dir.join(RunFolder::PATCH).display())
            }
            (_, Some(Reason::Auth | Reason::Spawn | Reason::Sandbox | Reason::Storage)) => {
                "shotclock doctor".into()
            }
            (_, Some(Reason::Crashed)) => format!("tail {}", dir.join(RunFolder::AGENT_LOG).display()),
            _ => format!("shotclock logs {run}"),
        }
    }

    fn row(&self, label: &str, style: Style, text: &str) -> String {
        let lines = self.wrapped(&as_text(text), LABEL_WIDTH).into_iter().enumerate();
        lines.map(|(index, line)| self.unbroken(if index == 0 { label } else { "" }, style, &line)).collect()
    }

    /// For what people copy, such as paths and commands.
    fn unbroken(&self, label: &str, style: Style, text: &str) -> String {
        labelled(label, &[paint(style, as_text(text))], self.width)
    }

    fn wrapped(&self, text: &str, indent: usize) -> Vec<String> {
        let options = textwrap::Options::new(self.width.saturating_sub(indent).max(16))
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        textwrap::wrap(text, options).into_iter().map(Into::into).collect()
    }
}

fn span(seconds: f64) -> String {
    brief(from_seconds(seconds))
}

fn usage(usage: &Usage) -> Vec<String> {
    [usage.cost_usd.map_or(paint(DIM, "cost unknown"), dollars)]
        .into_iter()
        .chain(usage.describe_tokens())
        .collect()
}
