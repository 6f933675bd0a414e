//! The stretches of time in a journal. The timeline and traces are both made of these.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::agent::{Call, Task};
use crate::fallback::describe_agent;
use crate::journal::{Activity, Entry, Event};
use crate::outcome::display_as_serialized;
use crate::review::ReviewVerdict;
use crate::text::head;
use crate::usage::Usage;

/// How much of an input or a message a span keeps.
const DETAIL_BYTES: usize = 4096;

/// What the time of a span went to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SpanKind {
    /// From one runner's start until it ends or parks the run.
    Run,
    /// One agent's part of that.
    Attempt,
    Iteration,
    Turn,
    /// The model is expected to act.
    Model,
    Tool,
    Task,
    Check,
    Review,
    Provider,
    Person,
    Quota,
    Queue,
}

display_as_serialized!(SpanKind);

impl SpanKind {
    /// The kinds that a span of this kind can be inside, innermost first.
    fn parents(self) -> &'static [Self] {
        match self {
            Self::Run | Self::Queue => &[],
            Self::Attempt | Self::Iteration => &[Self::Run],
            Self::Review => &[Self::Check, Self::Iteration, Self::Run],
            Self::Tool | Self::Model | Self::Provider => &[Self::Turn, Self::Iteration, Self::Run],
            Self::Turn | Self::Task | Self::Check | Self::Person | Self::Quota => {
                &[Self::Iteration, Self::Run]
            }
        }
    }

    /// Whether it says what the run as a whole is waiting for. At most one such span is open.
    fn is_activity(self) -> bool {
        matches!(self, Self::Model | Self::Provider | Self::Check | Self::Person | Self::Quota)
    }
}

/// A span's kind, and the `seq` of the entry that began it.
pub type SpanId = (SpanKind, u64);

/// A stretch of time that one entry began.
#[derive(Clone, Debug)]
pub struct Span {
    pub kind: SpanKind,
    pub seq: u64,
    pub parent: Option<SpanId>,
    pub start: Timestamp,
    /// The id of a call or a task.
    pub id: String,
    /// A call's tool, a task's description, an agent or an iteration's number.
    pub name: String,
    /// The start of a call's input, or of the message that began a turn.
    pub detail: String,
    pub usage: Usage,
    pub failed: bool,
}

impl Span {
    fn is(&self, kind: SpanKind, id: &str) -> bool {
        self.kind == kind && self.id == id
    }
}

/// Is called with each span as it ends.
type OnEnd<'a> = &'a mut dyn FnMut(Span);

/// What an entry says of a span that it ends.
#[derive(Clone, Copy)]
enum Status {
    Passed,
    Failed,
    /// The span keeps the status that it had.
    Unchanged,
}

impl Status {
    fn failed_if(failed: bool) -> Self {
        if failed { Self::Failed } else { Self::Passed }
    }
}

/// The spans that are open, oldest first.
#[derive(Clone, Debug, Default)]
pub struct Spans {
    open: Vec<Span>,
    activity: Option<Activity>,
    /// Requests that wait for a person. What is cut short meanwhile has been parked, and has not failed.
    pending: usize,
    /// Describes the agent that has the run.
    agent: String,
}

impl Spans {
    pub fn open(&self) -> &[Span] {
        &self.open
    }

    pub fn apply(&mut self, entry: &Entry, on_end: OnEnd<'_>) {
        match &entry.event {
            Event::RunStarted(start) => {
                self.agent = describe_agent(start.agent, start.model.as_deref(), None);
                self.begin(SpanKind::Run, entry);
            }
            Event::AttemptStarted(start) => {
                self.agent = start.describe_agent();
                self.end(|span| span.kind != SpanKind::Run, Status::Failed, on_end);
            }
            Event::RunQueued { .. } => {
                // No runner has had the run yet, so its `Run` span is dropped unreported.
                self.open.retain(|span| span.kind != SpanKind::Run);
                self.end_all(on_end);
                self.begin(SpanKind::Queue, entry);
            }
            event if event.takes_up() => {
                self.end_all(on_end);
                self.begin(SpanKind::Run, entry);
            }
            Event::RunParked { .. } => self.park(entry, on_end),
            Event::RunEnded(ending) => {
                self.pending = 0;
                for span in &mut self.open {
                    if matches!(
                        span.kind,
                        SpanKind::Run | SpanKind::Attempt | SpanKind::Iteration | SpanKind::Tool
                    ) {
                        span.failed = !ending.outcome.is_fine();
                    }
                }
                self.end_all(on_end);
            }
            Event::Deadline { iteration, .. } => self.ensure_iteration(entry, *iteration, on_end),
            Event::MessageSent { text, .. } => self.ensure_turn(entry, text),
            Event::Text { parent: None, .. } => self.ensure_turn(entry, ""),
            Event::TurnEnded { failure, .. } => {
                self.end(|span| span.kind == SpanKind::Turn, Status::failed_if(failure.is_some()), on_end);
            }
            Event::AgentExited { .. } => {
                self.end(|span| span.kind == SpanKind::Task, Status::Unchanged, on_end);
                self.end(|span| matches!(span.kind, SpanKind::Turn | SpanKind::Tool), Status::Failed, on_end);
            }
            Event::ToolStarted(call) => {
                self.begin_call(entry, call);
                self.follow_activity(entry, on_end);
            }
            Event::ToolEnded(result) => {
                self.end(
                    |span| span.is(SpanKind::Tool, &result.id),
                    Status::failed_if(result.failed),
                    on_end,
                );
                self.follow_activity(entry, on_end);
            }
            Event::Tasks { tasks } => self.follow_tasks(entry, tasks, on_end),
            Event::Activity { activity } => {
                self.activity = Some(*activity);
                self.follow_activity(entry, on_end);
            }
            Event::Validation(validation) => {
                if let Some(iteration) = self.find(SpanKind::Iteration) {
                    iteration.failed = !validation.passed;
                }
                self.ensure(SpanKind::Check, entry);
                self.end(|span| span.kind == SpanKind::Check, Status::failed_if(!validation.passed), on_end);
            }
            Event::ReviewStarted { agent, .. } => {
                self.begin(SpanKind::Review, entry).name = agent.to_string()
            }
            Event::ReviewEnded { verdict } => {
                let status = Status::failed_if(*verdict != Some(ReviewVerdict::Pass));
                self.end(|span| span.kind == SpanKind::Review, status, on_end);
            }
            Event::ReviewUsage(usage) => {
                for span in &mut self.open {
                    if matches!(
                        span.kind,
                        SpanKind::Run | SpanKind::Attempt | SpanKind::Iteration | SpanKind::Review
                    ) {
                        span.usage = span.usage.plus(*usage);
                    }
                }
            }
            Event::ApprovalRequested(_) => self.pending += 1,
            Event::ApprovalResolved { .. } => self.pending = self.pending.saturating_sub(1),
            Event::Usage(usage) => {
                for span in &mut self.open {
                    if matches!(
                        span.kind,
                        SpanKind::Run | SpanKind::Attempt | SpanKind::Iteration | SpanKind::Turn
                    ) {
                        span.usage = span.usage.plus(*usage);
                    }
                }
            }
            _ => {}
        }
    }

    /// Ends every span but the wait for a person, which lasts through the park.
    fn park(&mut self, entry: &Entry, on_end: OnEnd<'_>) {
        let wait = self.open.extract_if(.., |span| span.kind == SpanKind::Person).next();
        self.end_all(on_end);
        if let Some(wait) = wait {
            self.open.push(wait);
        } else {
            self.begin(SpanKind::Person, entry);
        }
    }

    fn ensure_iteration(&mut self, entry: &Entry, iteration: u32, on_end: OnEnd<'_>) {
        if self.find(SpanKind::Attempt).is_none() {
            let agent = self.agent.clone();
            self.begin(SpanKind::Attempt, entry).name = agent;
        }
        let name = iteration.to_string();
        self.end(|span| span.kind == SpanKind::Iteration && span.name != name, Status::Unchanged, on_end);
        if self.find(SpanKind::Iteration).is_none() {
            self.begin(SpanKind::Iteration, entry).name = name;
        }
    }

    fn ensure_turn(&mut self, entry: &Entry, message: &str) {
        if self.find(SpanKind::Turn).is_none() {
            self.begin(SpanKind::Turn, entry).detail = head(message, DETAIL_BYTES).into();
        }
    }

    fn begin_call(&mut self, entry: &Entry, call: &Call) {
        let mut outer_call = None;
        if let Some(parent) = &call.parent {
            outer_call = self.open.iter().find(|span| span.is(SpanKind::Tool, parent)).map(|span| span.seq);
        } else {
            self.ensure_turn(entry, "");
        }
        let span = self.begin(SpanKind::Tool, entry);
        span.id = call.id.clone();
        span.name = call.tool.clone();
        span.detail = head(call.input.as_str(), DETAIL_BYTES).into();
        if let Some(seq) = outer_call {
            span.parent = Some((SpanKind::Tool, seq));
        }
    }

    /// Makes the open `Task` spans those of `tasks`.
    fn follow_tasks(&mut self, entry: &Entry, tasks: &[Task], on_end: OnEnd<'_>) {
        let is_gone =
            |span: &Span| span.kind == SpanKind::Task && tasks.iter().all(|task| task.id != span.id);
        self.end(is_gone, Status::Unchanged, on_end);
        for task in tasks {
            if !self.open.iter().any(|span| span.is(SpanKind::Task, &task.id)) {
                let span = self.begin(SpanKind::Task, entry);
                span.id = task.id.clone();
                span.name = task.description.clone();
            }
        }
    }

    /// Opens the span of what the run is waiting for now, and ends that of anything else.
    fn follow_activity(&mut self, entry: &Entry, on_end: OnEnd<'_>) {
        let current = match self.activity {
            Some(Activity::Working) => self.find(SpanKind::Tool).is_none().then_some(SpanKind::Model),
            Some(Activity::Provider) => Some(SpanKind::Provider),
            Some(Activity::Validation) => Some(SpanKind::Check),
            Some(Activity::Waiting) => Some(SpanKind::Person),
            Some(Activity::Quota) => Some(SpanKind::Quota),
            Some(Activity::Background | Activity::Stopping) | None => None,
        };
        self.end(|span| span.kind.is_activity() && Some(span.kind) != current, Status::Unchanged, on_end);
        if let Some(kind) = current {
            self.ensure(kind, entry);
        }
    }

    fn find(&mut self, kind: SpanKind) -> Option<&mut Span> {
        self.open.iter_mut().find(|span| span.kind == kind)
    }

    fn ensure(&mut self, kind: SpanKind, entry: &Entry) {
        if self.find(kind).is_none() {
            self.begin(kind, entry);
        }
    }

    fn begin(&mut self, kind: SpanKind, entry: &Entry) -> &mut Span {
        let parent = kind.parents().iter().find_map(|outer| Some((*outer, self.find(*outer)?.seq)));
        self.open.push_mut(Span {
            kind,
            seq: entry.seq,
            parent,
            start: entry.time,
            id: String::new(),
            name: String::new(),
            detail: String::new(),
            usage: Usage::default(),
            failed: false,
        })
    }

    fn end(&mut self, is_over: impl Fn(&Span) -> bool, status: Status, on_end: OnEnd<'_>) {
        let is_parking =
            self.pending > 0 && matches!(self.activity, Some(Activity::Waiting | Activity::Stopping));
        for span in self.open.extract_if(.., |span| is_over(span)) {
            let failed = match status {
                Status::Passed => false,
                Status::Failed => true,
                Status::Unchanged => span.failed,
            };
            on_end(Span { failed: failed && !is_parking, ..span });
        }
    }

    /// Ends every span, innermost first.
    fn end_all(&mut self, on_end: OnEnd<'_>) {
        self.activity = None;
        for span in self.open.drain(..).rev() {
            on_end(span);
        }
    }
}
