//! The line that shows each event, on a terminal or on a page.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::time::Duration;

use bytesize::ByteSize;
use serde::Serialize;

use crate::agent::{Call, CallResult, cut_subject_of, describe_call};
use crate::approval::Decision;
use crate::follow_up::StartingPoint;
use crate::journal::{Activity, Base, Event, FileWork, Purpose, RunStart};
use crate::outcome::{Exit, Outcome, display_as_serialized};
use crate::text::{head, list_some, one_line};
use crate::time::rough;
use crate::usage::{Usage, dollars};

const SHORT_COMMIT_BYTES: usize = 12;
/// The result of a call that more than this many have begun after is not traced back to it.
const MAX_OPEN_CALLS: usize = 64;
/// How a program ends on SIGTERM, with or without a handler.
const ON_SIGTERM: [Exit; 2] = [Exit::Signal(15), Exit::Code(143)];

/// The colour of a line, by what it means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Tone {
    Plain,
    Dim,
    Good,
    Warn,
    Bad,
    Busy,
    Runner,
}

display_as_serialized!(Tone);

impl Tone {
    pub fn of(outcome: Option<Outcome>) -> Self {
        match outcome {
            None => Self::Busy,
            Some(Outcome::Succeeded) => Self::Good,
            Some(Outcome::Skipped | Outcome::Cancelled) => Self::Plain,
            Some(Outcome::TimedOut | Outcome::OverBudget | Outcome::Blocked | Outcome::Undelivered) => {
                Self::Warn
            }
            Some(_) => Self::Bad,
        }
    }
}

/// One event as a line of text, and any output to quote below it.
#[derive(Debug)]
pub struct EventLine<'a> {
    pub tone: Tone,
    pub mark: &'static str,
    /// Empty for a quote that belongs to an earlier line.
    pub text: String,
    pub quote: Cow<'a, str>,
    /// How many of the quote's last lines the brief view shows.
    pub brief_lines: usize,
    /// Whether the brief view leaves the line out.
    pub is_minor: bool,
}

fn line(tone: Tone, mark: &'static str, text: impl Into<String>) -> EventLine<'static> {
    EventLine { tone, mark, text: text.into(), quote: "".into(), brief_lines: 0, is_minor: false }
}

fn note(text: impl Into<String>) -> EventLine<'static> {
    line(Tone::Dim, "·", text)
}

fn warning(text: impl Into<String>) -> EventLine<'static> {
    line(Tone::Warn, "!", text)
}

impl EventLine<'_> {
    fn quoting<'a>(self, quote: impl Into<Cow<'a, str>>, brief_lines: usize) -> EventLine<'a> {
        let Self { tone, mark, text, is_minor, .. } = self;
        EventLine { tone, mark, text, quote: quote.into(), brief_lines, is_minor }
    }

    fn minor(self) -> Self {
        Self { is_minor: true, ..self }
    }
}

/// Turns a journal's events, in their order, into lines.
#[derive(Debug, Default)]
pub struct EventFormatter {
    /// The last iteration that was announced.
    iteration: u32,
    is_applied: bool,
    /// What the latest reviewer has used.
    review_usage: Usage,
    /// The id and the line of each call that has no result yet, the oldest first.
    open_calls: VecDeque<(String, String)>,
    /// The call whose line was the last.
    just_started: Option<String>,
}

impl EventFormatter {
    /// The agent's own words and requests for a person get no line, since each view shows them whole.
    pub fn format<'a>(&mut self, event: &'a Event) -> Option<EventLine<'a>> {
        let line = self.line_of(event)?;
        self.just_started = if let Event::ToolStarted(call) = event { Some(call.id.clone()) } else { None };
        Some(line)
    }

    fn call_started(&mut self, call: &Call) -> EventLine<'static> {
        let description = describe_call(&call.tool, call.input.as_str());
        let indent = if call.parent.is_some() { "  " } else { "" };
        let line = line(Tone::Busy, "▸", format!("{indent}{description}"));
        self.open_calls.push_back((call.id.clone(), description));
        self.open_calls.drain(..self.open_calls.len().saturating_sub(MAX_OPEN_CALLS));
        line.quoting(cut_subject_of(call.input.as_str()).unwrap_or_default(), 0)
    }

    /// A result that does not come right below its call names that.
    fn call_ended<'a>(&mut self, result: &'a CallResult) -> EventLine<'a> {
        let index = self.open_calls.iter().rposition(|(id, _)| *id == result.id);
        let call = index.and_then(|index| self.open_calls.remove(index));
        let mut line = output_of(result);
        if let Some((id, description)) = call
            && self.just_started != Some(id)
            && !line.quote.trim().is_empty()
        {
            line = EventLine { mark: "↳", text: description, is_minor: !result.failed, ..line };
        }
        line
    }

    fn line_of<'a>(&mut self, event: &'a Event) -> Option<EventLine<'a>> {
        Some(match event {
            Event::RunStarted(start) => run_started(start),
            Event::Hook { hook, exit, output } => program_ended(&format!("hooks.{hook}"), *exit, output),
            Event::SetupStarted => note("setup.command is running"),
            Event::FileWork(work) => file_work(work),
            Event::SetupEnded { exit, output } => program_ended("setup.command", *exit, output),
            Event::Deadline { iteration, .. } if *iteration > 1 && *iteration != self.iteration => {
                self.iteration = *iteration;
                line(Tone::Runner, "↻", format!("iteration {iteration}"))
            }
            Event::Deadline { timeout_seconds, .. } => {
                note(format!("the budget is {}", rough(Duration::from_secs(*timeout_seconds)))).minor()
            }
            Event::AgentStarted { resumed: true, .. } => note("resuming the session in a new process"),
            Event::AgentExited { exit } if ON_SIGTERM.contains(exit) => {
                note("the agent was shut down").minor()
            }
            Event::AgentExited { exit } => note(format!("the agent {exit}")).minor(),
            Event::MessageSent { purpose, text } => EventLine {
                is_minor: matches!(purpose, Purpose::Prompt | Purpose::Feedback),
                ..line(Tone::Runner, "›", purpose_of(*purpose)).quoting(text, 0)
            },
            Event::MessageAccepted { text, .. } => {
                note("a message is stored for the agent").quoting(text, 0).minor()
            }
            Event::ToolStarted(call) => self.call_started(call),
            Event::ToolEnded(result) => self.call_ended(result),
            Event::TaskEnded(result) => output_of(result),
            Event::ToolDenied { tool } => warning(format!("a call to {} was denied", one_line(tool, 80))),
            Event::Tasks { tasks } if tasks.is_empty() => note("no background tasks"),
            Event::Tasks { tasks } => {
                let descriptions = list_some(tasks.iter().map(|task| one_line(&task.description, 80)));
                note(format!("background tasks: {descriptions}"))
            }
            Event::Refused(refusal) => {
                warning(format!("the sandbox refused {}", one_line(&refusal.what, 200)))
            }
            Event::ApprovalResolved { id, decision, .. } => decided(id, decision),
            Event::QuotaWait { until } => {
                warning(format!("a usage limit was reached; waiting until {until:.0}"))
            }
            Event::RunQueued { .. } => note("queued"),
            Event::RunDequeued { .. } => note("taken from the queue"),
            Event::RunParked { .. } => line(Tone::Warn, "■", "parked: nothing runs until someone decides"),
            Event::RunResumed { .. } => line(Tone::Runner, "↻", "resumed"),
            Event::FollowUp { from, .. } => {
                self.is_applied = false;
                note(match from {
                    StartingPoint::Folder => "a follow-up, from the workspace as it is now",
                    StartingPoint::Base => "a follow-up, from the start plus the change that had passed",
                })
            }
            Event::PartApplied { part, applied: true } => note(format!("part {part} is applied")),
            Event::PartApplied { part, applied: false } => note(format!("part {part} is taken back")),
            Event::ShellStarted { command } if command.is_empty() => note("a person opened a shell"),
            Event::ShellStarted { command } => {
                note(format!("a person ran {}", one_line(&command.join(" "), 200)))
            }
            Event::ShellEnded { has_edited: true, .. } => warning("the person edited the run's copy"),
            Event::ProviderWait { notice } => warning(one_line(notice, 200)),
            Event::TurnEnded { failure: Some(failure), .. } => {
                line(Tone::Bad, "✗", one_line(&failure.message, 400))
            }
            Event::Activity { activity: Activity::Background } => note("waiting for background tasks"),
            Event::Stopped(stop) => line(Tone::Warn, "■", format!("stopped by {}", stop.limit.limit_key())),
            Event::Validation(validation) => checked(validation.message.as_deref()),
            Event::AttemptStarted(start) => {
                let after = match &start.after {
                    Some(ending) => {
                        let status = ending.outcome.with_reason(ending.reason);
                        format!(" after {status}: {}", one_line(&ending.message, 200))
                    }
                    None => String::new(),
                };
                line(
                    Tone::Runner,
                    "↻",
                    format!("{} takes over{after}", one_line(&start.describe_agent(), 200)),
                )
            }
            Event::ReviewStarted { agent, .. } => {
                self.review_usage = Usage::default();
                line(Tone::Runner, "›", format!("{agent} is reviewing the change"))
            }
            Event::ReviewUsage(usage) => {
                self.review_usage = self.review_usage.plus(*usage);
                return None;
            }
            Event::ReviewEnded { verdict } => {
                let mut parts = vec![verdict.map_or("no verdict".into(), |verdict| verdict.to_string())];
                parts.extend(self.review_usage.cost_usd.map(dollars));
                parts.extend(self.review_usage.describe_tokens());
                note(format!("the review has ended: {}", parts.join(", ")))
            }
            Event::Base(base) => started_from(base)?.minor(),
            Event::Changes(changes) => note(changes.diffstat()).minor(),
            Event::DeliveryStarted { branch } => note(format!("delivering to {}", one_line(branch, 200))),
            Event::Delivery(delivery) if delivery.applied != self.is_applied => {
                self.is_applied = delivery.applied;
                if delivery.applied {
                    line(Tone::Good, "✓", "the change is applied")
                } else {
                    note("the change is taken back")
                }
            }
            Event::Warning { message } => warning(one_line(message, 1000)),
            Event::RunEnded(ending) => {
                let text = format!("{}: {}", ending.outcome, one_line(&ending.message, 400));
                line(Tone::of(Some(ending.outcome)), "■", text).minor()
            }
            _ => return None,
        })
    }
}

fn run_started(start: &RunStart) -> EventLine<'static> {
    let RunStart { run, agent, workspace, sandbox, login, .. } = start;
    let mut text = format!("run {run}: {agent} in {}, sandbox {sandbox}", workspace.display());
    if let Some(login) = login {
        text += &format!(", login {login}");
    }
    note(text)
}

fn started_from(base: &Base) -> Option<EventLine<'static>> {
    let commit = one_line(head(base.commit.as_deref()?, SHORT_COMMIT_BYTES), SHORT_COMMIT_BYTES);
    let uncommitted = if base.is_dirty { ", with uncommitted work" } else { "" };
    Some(note(format!("starting from {commit}{uncommitted}")))
}

fn file_work(work: &FileWork) -> EventLine<'static> {
    let mut text = format!("working to {}", work.task);
    if work.listed_files > 0 {
        text += &format!(", {} files listed", work.listed_files);
    }
    if work.copied_bytes > 0 {
        text += &format!(", {} copied", ByteSize(work.copied_bytes));
    }
    note(text)
}

fn program_ended<'a>(name: &str, exit: Option<Exit>, output: &'a str) -> EventLine<'a> {
    let text = match exit {
        Some(exit) => format!("{name} {exit}"),
        None => format!("{name} did not finish"),
    };
    let brief_lines = if exit == Some(Exit::SUCCESS) { 0 } else { 8 };
    note(text).quoting(output, brief_lines)
}

fn output_of(result: &CallResult) -> EventLine<'_> {
    if result.failed && result.output.trim().is_empty() {
        line(Tone::Bad, "", "").quoting("(it failed, and printed nothing)", 1)
    } else if result.failed {
        line(Tone::Bad, "", "").quoting(&result.output, 1)
    } else {
        line(Tone::Dim, "", "").quoting(&result.output, 0)
    }
}

fn decided(id: &str, decision: &Decision) -> EventLine<'static> {
    let (tone, mark) = match decision {
        Decision::Allow => (Tone::Good, "✓"),
        Decision::Deny { .. } => (Tone::Warn, "✗"),
        Decision::Answer { .. } => (Tone::Runner, "›"),
        Decision::Withdrawn => (Tone::Dim, "·"),
    };
    line(tone, mark, format!("{id} {}", decision.describe()))
}

/// `failure` is a headline, and then the output of the check that failed.
fn checked(failure: Option<&str>) -> EventLine<'_> {
    let Some(failure) = failure else { return line(Tone::Good, "✓", "checks passed") };
    let (headline, output) = failure.split_once('\n').unwrap_or((failure, ""));
    line(Tone::Bad, "✗", headline).quoting(output, 6)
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
