//! A journal as lines to read, for the live view and for `logs`.

use std::time::Duration;

use anstyle::Style;
use jiff::Timestamp;
use shotclock_core::agent::describe_call;
use shotclock_core::approval::{Approval, Decision};
use shotclock_core::event::{Activity, Entry, Event, Purpose, Validation};
use shotclock_core::outcome::Exit;
use shotclock_core::text::{list_some, one_line};
use shotclock_core::time::rough;

use super::style::{self, BAD, DIM, GOOD, PLAIN, RUNNER, TOOL, WARN, paint};
use super::{as_text, asking, clock, fit};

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
    iteration: u32,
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
            iteration: 0,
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
        let full = self.detail == Detail::Full;
        match event {
            Event::RunStarted(start) => self.line(
                DIM,
                "·",
                &format!(
                    "run {}: {} in {}, sandbox {}{}",
                    start.run,
                    start.agent,
                    start.workspace.display(),
                    start.sandbox,
                    start.login.map(|login| format!(", login {login}")).unwrap_or_default()
                ),
            ),
            Event::Hook { hook, exit, output } => {
                self.line(
                    DIM,
                    "·",
                    &format!(
                        "hooks.{hook} {}",
                        exit.map_or("did not finish".into(), |exit| exit.to_string())
                    ),
                );
                self.quote(output, if *exit == Some(Exit::SUCCESS) { 0 } else { 8 });
            }
            Event::Deadline { iteration: iteration @ 2.., .. }
                if std::mem::replace(&mut self.iteration, *iteration) != *iteration =>
            {
                self.line(RUNNER, "↻", &format!("iteration {iteration}"))
            }
            Event::AgentStarted { resumed: true, .. } => {
                self.line(DIM, "·", "resuming the session in a new process")
            }
            Event::MessageSent { purpose, text } if full => {
                self.line(RUNNER, "›", purpose_of(*purpose));
                self.quote(text, 0);
            }
            Event::MessageSent { purpose: Purpose::Prompt | Purpose::Feedback, .. } => {}
            Event::MessageSent { purpose, .. } => self.line(RUNNER, "›", purpose_of(*purpose)),
            Event::ToolStarted(call) => {
                let indent = if call.parent.is_some() { "  " } else { "" };
                self.clipped(
                    TOOL,
                    "▸",
                    &format!("{indent}{}", describe_call(&call.tool, call.input.as_str())),
                );
            }
            Event::ToolEnded(result) => self.quote(&result.output, usize::from(result.failed)),
            Event::ToolDenied { tool } => {
                self.line(WARN, "!", &format!("a call to {} was denied", one_line(tool, 80)))
            }
            Event::Tasks { tasks } if tasks.is_empty() => self.line(DIM, "·", "no background tasks"),
            Event::Tasks { tasks } => {
                let names = list_some(tasks.iter().map(|task| one_line(&task.description, 80)));
                self.clipped(DIM, "·", &format!("background tasks: {names}"));
            }
            Event::Refused(refusal) => {
                self.line(WARN, "!", &format!("the sandbox refused {}", one_line(&refusal.what, 200)))
            }
            Event::TaskEnded(result) => self.quote(&result.output, usize::from(result.failed)),
            Event::ApprovalRequested(approval) => {
                let shown = self.request(approval);
                self.out += &shown;
            }
            Event::ApprovalResolved { id, decision, .. } => match decision {
                Decision::Allow => self.line(GOOD, "✓", &format!("{id} approved")),
                Decision::Deny { reason } => {
                    self.clipped(WARN, "✗", &format!("{id} denied {}", reason.as_deref().unwrap_or_default()))
                }
                Decision::Answer { answer } => self.clipped(RUNNER, "›", &format!("{id} answered: {answer}")),
                Decision::Withdrawn => self.line(DIM, "·", &format!("{id} withdrawn")),
            },
            Event::QuotaWait { until } => {
                self.line(WARN, "!", &format!("a usage limit was reached; waiting until {until:.0}"))
            }
            Event::RunParked { .. } => self.line(WARN, "■", "parked: nothing runs until someone decides"),
            Event::RunResumed { .. } => self.line(RUNNER, "↻", "resumed"),
            Event::ProviderWait { notice } => self.line(WARN, "!", &one_line(notice, 200)),
            Event::TurnEnded { failure: Some(failure), .. } => {
                self.line(BAD, "✗", &one_line(&failure.message, 400))
            }
            Event::Activity { activity: Activity::Background } => {
                self.line(DIM, "·", "waiting for background tasks")
            }
            Event::Stopped(stop) => self.line(WARN, "■", &format!("stopped by {}", stop.limit.limit_key())),
            Event::Validation(validation) => self.validation(validation),
            Event::Warning { message } if full => self.line(WARN, "!", &one_line(message, 1000)),
            Event::Deadline { timeout_seconds, .. } if full => {
                self.line(
                    DIM,
                    "·",
                    &format!("the budget is {}", rough(Duration::from_secs(*timeout_seconds))),
                );
            }
            Event::AgentExited { exit } if full => self.line(DIM, "·", &format!("the agent {exit}")),
            Event::RunEnded(ending) if full => {
                self.line(
                    style::of_outcome(Some(ending.outcome)),
                    "■",
                    &format!("{}: {}", ending.outcome, one_line(&ending.message, 400)),
                );
            }
            Event::Warning { message } => self.clipped(WARN, "!", &one_line(message, 1000)),
            _ => {}
        }
    }

    fn validation(&mut self, validation: &Validation) {
        let Some(message) = &validation.message else { return self.line(GOOD, "✓", "checks passed") };
        let (headline, output) = message.split_once('\n').unwrap_or((message, ""));
        self.line(BAD, "✗", headline);
        self.quote(output, 6);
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
        let lines = asking::in_full(approval)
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

    fn clipped(&mut self, style: Style, mark: &str, text: &str) {
        self.line(style, mark, &fit(text, self.room()));
    }

    fn line(&mut self, style: Style, mark: &str, text: &str) {
        let time = paint(DIM, format!("{:>6}", clock(self.elapsed)));
        self.out += &format!("{time} {}\n", paint(style, format!("{mark} {}", as_text(text))));
    }
}

fn purpose_of(purpose: Purpose) -> &'static str {
    match purpose {
        Purpose::Prompt => "the prompt",
        Purpose::Feedback => "feedback",
        Purpose::WrapUp => "told the agent to wrap up",
        Purpose::ReportRequest => "asked for the report, since tasks are still running",
        Purpose::TaskEnded => "told the agent that a task has ended",
        Purpose::Steer => "a message from outside",
        Purpose::Decision => "told the agent of a decision",
        Purpose::Recovery => "told the agent to carry on",
        Purpose::Resume => "told the agent that the run is resumed",
        Purpose::LastCall => "last call for the report",
    }
}
