//! The stretches of time in a journal. The timeline and traces are both made of these.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::journal::{Activity, Entry, Event};
use crate::outcome::display_as_serialized;
use crate::text::head;
use crate::usage::Usage;

const DETAIL_BYTES: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SpanKind {
    /// From one runner's start until it ends or parks the run.
    Run,
    Iteration,
    Turn,
    /// The model is expected to act.
    Model,
    Tool,
    Task,
    Check,
    Provider,
    Person,
    Quota,
    Queue,
}

display_as_serialized!(SpanKind);

/// A span's kind, and the `seq` of the entry that began it.
pub type SpanId = (SpanKind, u64);

#[derive(Clone, Debug)]
pub struct Span {
    pub kind: SpanKind,
    pub seq: u64,
    pub parent: Option<SpanId>,
    pub start: Timestamp,
    /// The id of a call or a task.
    pub id: String,
    /// A call's tool, a task's description or an iteration's number.
    pub name: String,
    /// The start of a call's input, or of the message that began a turn.
    pub detail: String,
    pub usage: Usage,
    pub failed: bool,
}

/// Sees each span as it ends.
type Closed<'a> = &'a mut dyn FnMut(Span);

/// The spans that are open, oldest first.
#[derive(Clone, Debug, Default)]
pub struct Spans {
    open: Vec<Span>,
    activity: Option<Activity>,
    /// Requests that wait for a person. What is cut short meanwhile has been parked, and has not failed.
    pending: usize,
}

impl Spans {
    pub fn open(&self) -> &[Span] {
        &self.open
    }

    pub fn apply(&mut self, entry: &Entry, closed: Closed<'_>) {
        use SpanKind::*;
        match &entry.event {
            Event::RunStarted(_) => _ = self.begin(Run, entry),
            Event::RunQueued { .. } => {
                // No runner has had it yet, so there is no span of one to tell of.
                self.open.retain(|span| span.kind != Run);
                self.rest(closed);
                self.begin(Queue, entry);
            }
            event if event.takes_up() => {
                self.rest(closed);
                self.begin(Run, entry);
            }
            Event::RunParked { .. } => {
                let wait = self.open.extract_if(.., |span| span.kind == Person).next();
                self.rest(closed);
                match wait {
                    Some(wait) => self.open.push(wait),
                    None => _ = self.begin(Person, entry),
                }
            }
            Event::RunEnded(ending) => {
                self.pending = 0;
                let failed = !ending.outcome.is_fine();
                let is_to_blame = |span: &&mut Span| matches!(span.kind, Run | Iteration | Tool);
                self.open.iter_mut().filter(is_to_blame).for_each(|span| span.failed = failed);
                self.rest(closed);
            }
            Event::Deadline { iteration, .. } => {
                let name = iteration.to_string();
                self.end(|span| span.kind == Iteration && span.name != name, None, closed);
                if self.find(Iteration).is_none() {
                    self.begin(Iteration, entry).name = name;
                }
            }
            Event::MessageSent { text, .. } => self.ensure_turn(entry, text),
            Event::Text { parent: None, .. } => self.ensure_turn(entry, ""),
            Event::TurnEnded { failure, .. } => {
                self.end(|span| span.kind == Turn, Some(failure.is_some()), closed)
            }
            Event::AgentExited { .. } => {
                self.end(|span| span.kind == Task, None, closed);
                self.end(|span| matches!(span.kind, Turn | Tool), Some(true), closed);
            }
            Event::ToolStarted(call) => {
                if call.parent.is_none() {
                    self.ensure_turn(entry, "");
                }
                let outer =
                    self.open.iter().find(|span| span.kind == Tool && Some(&span.id) == call.parent.as_ref());
                let outer = outer.map(|span| (Tool, span.seq));
                let span = self.begin(Tool, entry);
                (span.id, span.name, span.parent) =
                    (call.id.clone(), call.tool.clone(), outer.or(span.parent));
                span.detail = head(call.input.as_str(), DETAIL_BYTES).into();
                self.follow_activity(entry, closed);
            }
            Event::ToolEnded(result) => {
                self.end(|span| span.kind == Tool && span.id == result.id, Some(result.failed), closed);
                self.follow_activity(entry, closed);
            }
            Event::Tasks { tasks } => {
                self.end(
                    |span| span.kind == Task && tasks.iter().all(|task| task.id != span.id),
                    None,
                    closed,
                );
                for task in tasks {
                    if !self.open.iter().any(|span| span.kind == Task && span.id == task.id) {
                        let span = self.begin(Task, entry);
                        (span.id, span.name) = (task.id.clone(), task.description.clone());
                    }
                }
            }
            Event::Activity { activity } => {
                self.activity = Some(*activity);
                self.follow_activity(entry, closed);
            }
            Event::Validation(validation) => {
                self.find(Iteration).into_iter().for_each(|span| span.failed = !validation.passed);
                if self.find(Check).is_none() {
                    self.begin(Check, entry);
                }
                self.end(|span| span.kind == Check, Some(!validation.passed), closed);
            }
            Event::ApprovalRequested(_) => self.pending += 1,
            Event::ApprovalResolved { .. } => self.pending = self.pending.saturating_sub(1),
            Event::Usage(usage) => {
                let is_charged = |span: &&mut Span| matches!(span.kind, Run | Iteration | Turn);
                self.open.iter_mut().filter(is_charged).for_each(|span| span.usage = span.usage.plus(*usage));
            }
            _ => {}
        }
    }

    fn find(&mut self, kind: SpanKind) -> Option<&mut Span> {
        self.open.iter_mut().find(|span| span.kind == kind)
    }

    fn begin(&mut self, kind: SpanKind, entry: &Entry) -> &mut Span {
        use SpanKind::*;
        let around: &[_] = match kind {
            Run | Queue => &[],
            Iteration => &[Run],
            Tool | Model | Provider => &[Turn, Iteration, Run],
            Turn | Task | Check | Person | Quota => &[Iteration, Run],
        };
        let parent = around.iter().find_map(|outer| Some((*outer, self.find(*outer)?.seq)));
        let (id, name, detail, usage, failed) = Default::default();
        self.open.push_mut(Span {
            kind,
            seq: entry.seq,
            parent,
            start: entry.time,
            id,
            name,
            detail,
            usage,
            failed,
        })
    }

    fn end(&mut self, is_over: impl Fn(&Span) -> bool, failed: Option<bool>, closed: Closed<'_>) {
        let is_parking =
            self.pending > 0 && matches!(self.activity, Some(Activity::Waiting | Activity::Stopping));
        for span in self.open.extract_if(.., |span| is_over(span)) {
            closed(Span { failed: failed.unwrap_or(span.failed) && !is_parking, ..span });
        }
    }

    fn rest(&mut self, closed: Closed<'_>) {
        self.activity = None;
        self.open.drain(..).rev().for_each(closed);
    }

    fn ensure_turn(&mut self, entry: &Entry, message: &str) {
        if self.find(SpanKind::Turn).is_none() {
            self.begin(SpanKind::Turn, entry).detail = head(message, DETAIL_BYTES).into();
        }
    }

    /// At most one span says what the run as a whole is waiting for.
    fn follow_activity(&mut self, entry: &Entry, closed: Closed<'_>) {
        use SpanKind::*;
        let wanted = match self.activity {
            Some(Activity::Working) => self.find(Tool).is_none().then_some(Model),
            Some(Activity::Provider) => Some(Provider),
            Some(Activity::Validation) => Some(Check),
            Some(Activity::Waiting) => Some(Person),
            Some(Activity::Quota) => Some(Quota),
            Some(Activity::Background | Activity::Stopping) | None => None,
        };
        let is_over = |span: &Span| {
            matches!(span.kind, Model | Provider | Check | Person | Quota) && Some(span.kind) != wanted
        };
        self.end(is_over, None, closed);
        if let Some(kind) = wanted.filter(|kind| self.find(*kind).is_none()) {
            self.begin(kind, entry);
        }
    }
}
