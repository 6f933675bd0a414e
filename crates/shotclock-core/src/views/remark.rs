//! What there is to say about each event, on a terminal or on a page.

use std::time::Duration;

use serde::Serialize;

use crate::agent::describe_call;
use crate::approval::Decision;
use crate::journal::{Activity, Event, Purpose, RunStart};
use crate::outcome::{Exit, Outcome, display_as_serialized};
use crate::text::{list_some, one_line};
use crate::time::rough;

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
            Some(Outcome::TimedOut | Outcome::OverBudget | Outcome::Blocked) => Self::Warn,
            Some(_) => Self::Bad,
        }
    }
}

#[derive(Debug)]
pub struct Remark<'a> {
    pub tone: Tone,
    pub mark: &'static str,
    /// Empty for a quote that belongs to an earlier remark.
    pub text: String,
    pub quote: &'a str,
    /// How many of the quote's last lines a brief account shows.
    pub glimpse: usize,
    /// A brief account leaves it out.
    pub is_minor: bool,
}

fn remark(tone: Tone, mark: &'static str, text: impl Into<String>) -> Remark<'static> {
    Remark { tone, mark, text: text.into(), quote: "", glimpse: 0, is_minor: false }
}

fn aside(text: impl Into<String>) -> Remark<'static> {
    remark(Tone::Dim, "·", text)
}

fn warning(text: impl Into<String>) -> Remark<'static> {
    remark(Tone::Warn, "!", text)
}

impl Remark<'_> {
    fn quoting(self, quote: &str, glimpse: usize) -> Remark<'_> {
        Remark { quote, glimpse, ..self }
    }

    fn minor(self) -> Self {
        Self { is_minor: true, ..self }
    }
}

#[derive(Debug, Default)]
pub struct Narrator {
    iteration: u32,
}

impl Narrator {
    /// The agent's own words and requests for a person are not remarks: they are shown whole.
    pub fn remark<'a>(&mut self, event: &'a Event) -> Option<Remark<'a>> {
        Some(match event {
            Event::RunStarted(start) => {
                let RunStart { run, agent, workspace, sandbox, login, .. } = &**start;
                let login = login.map(|login| format!(", login {login}")).unwrap_or_default();
                aside(format!("run {run}: {agent} in {}, sandbox {sandbox}{login}", workspace.display()))
            }
            Event::Hook { hook, exit, output } => {
                let how = exit.map_or("did not finish".into(), |exit| exit.to_string());
                aside(format!("hooks.{hook} {how}"))
                    .quoting(output, if *exit == Some(Exit::SUCCESS) { 0 } else { 8 })
            }
            Event::Deadline { iteration: iteration @ 2.., .. }
                if std::mem::replace(&mut self.iteration, *iteration) != *iteration =>
            {
                remark(Tone::Runner, "↻", format!("iteration {iteration}"))
            }
            Event::Deadline { timeout_seconds, .. } => {
                aside(format!("the budget is {}", rough(Duration::from_secs(*timeout_seconds)))).minor()
            }
            Event::AgentStarted { resumed: true, .. } => aside("resuming the session in a new process"),
            Event::AgentExited { exit } => aside(format!("the agent {exit}")).minor(),
            Event::MessageSent { purpose, text } => Remark {
                is_minor: matches!(purpose, Purpose::Prompt | Purpose::Feedback),
                ..remark(Tone::Runner, "›", purpose_of(*purpose)).quoting(text, 0)
            },
            Event::ToolStarted(call) => {
                let indent = if call.parent.is_some() { "  " } else { "" };
                remark(Tone::Busy, "▸", format!("{indent}{}", describe_call(&call.tool, call.input.as_str())))
            }
            Event::ToolEnded(result) | Event::TaskEnded(result) => {
                remark(if result.failed { Tone::Bad } else { Tone::Dim }, "", "")
                    .quoting(&result.output, result.failed.into())
            }
            Event::ToolDenied { tool } => warning(format!("a call to {} was denied", one_line(tool, 80))),
            Event::Tasks { tasks } if tasks.is_empty() => aside("no background tasks"),
            Event::Tasks { tasks } => aside(format!(
                "background tasks: {}",
                list_some(tasks.iter().map(|task| one_line(&task.description, 80)))
            )),
            Event::Refused(refusal) => {
                warning(format!("the sandbox refused {}", one_line(&refusal.what, 200)))
            }
            Event::ApprovalResolved { id, decision, .. } => match decision {
                Decision::Allow => remark(Tone::Good, "✓", format!("{id} approved")),
                Decision::Deny { reason } => {
                    remark(Tone::Warn, "✗", format!("{id} denied {}", reason.as_deref().unwrap_or_default()))
                }
                Decision::Answer { answer } => remark(Tone::Runner, "›", format!("{id} answered: {answer}")),
                Decision::Withdrawn => aside(format!("{id} withdrawn")),
            },
            Event::QuotaWait { until } => {
                warning(format!("a usage limit was reached; waiting until {until:.0}"))
            }
            Event::RunQueued { .. } => aside("queued"),
            Event::RunDequeued { .. } => aside("taken from the queue"),
            Event::RunParked { .. } => remark(Tone::Warn, "■", "parked: nothing runs until someone decides"),
            Event::RunResumed { .. } => remark(Tone::Runner, "↻", "resumed"),
            Event::ProviderWait { notice } => warning(one_line(notice, 200)),
            Event::TurnEnded { failure: Some(failure), .. } => {
                remark(Tone::Bad, "✗", one_line(&failure.message, 400))
            }
            Event::Activity { activity: Activity::Background } => aside("waiting for background tasks"),
            Event::Stopped(stop) => remark(Tone::Warn, "■", format!("stopped by {}", stop.limit.limit_key())),
            Event::Validation(validation) => match &validation.message {
                None => remark(Tone::Good, "✓", "checks passed"),
                Some(message) => {
                    let (headline, output) = message.split_once('\n').unwrap_or((message, ""));
                    remark(Tone::Bad, "✗", headline).quoting(output, 6)
                }
            },
            Event::Warning { message } => warning(one_line(message, 1000)),
            Event::RunEnded(ending) => {
                let text = format!("{}: {}", ending.outcome, one_line(&ending.message, 400));
                remark(Tone::of(Some(ending.outcome)), "■", text).minor()
            }
            _ => return None,
        })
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
