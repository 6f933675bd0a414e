//! What a run carries from one runner to the next, folded from its journal.

use std::time::Duration;

use jiff::Timestamp;

use crate::approval::{Approval, Decision};
use crate::command::CommandError;
use crate::journal::{Entry, Event, Purpose};
use crate::text::head;
use crate::views::record::Record;

/// Enough of a message to hold the number of its attempt, and none of what the check said.
const OPENING_BYTES: usize = 36;
const MOST_DENIED_NAMES: usize = 10;

#[derive(Clone, Debug, Default)]
pub struct Ledger {
    pub sessions: Vec<Session>,
    pub has_started_an_agent: bool,
    /// Every request so far, with its decision unless that has been used.
    pub requests: Vec<(Approval, Option<Decision>)>,
    pub inbox: Inbox,
    /// Accepted messages that the model may not have had.
    pub unheard: Vec<(String, Delivery)>,
    pub denied: Vec<String>,
    /// The iterations that do not count against `max_iterations`, since the run was resumed after them.
    pub earlier_iterations: u32,
    /// How much of the budget was spent when the last iteration began.
    pub iteration_began: Duration,
    pub was_told_to_wrap_up: bool,
    pub recoveries: u32,
    pub waited_for_quota: Duration,
    /// The waits for people before the run was last resumed from its end.
    pub paused_before: Duration,
    /// Whether the run is parked, and if so whether the agent has kept its call.
    pub parked: Option<bool>,
    /// The message of the run's latest ending.
    pub last_ending: Option<String>,
    /// What the person who put the run back in the queue tells the agent.
    pub queued_prompt: Option<String>,
    iteration: u32,
    quota_wait_since: Option<Timestamp>,
}

/// A session, and where in it each of its iterations began.
#[derive(Clone, Debug, Default)]
pub struct Session {
    pub id: Option<String>,
    /// Each iteration, and the first words of its first message.
    pub openings: Vec<(u32, String)>,
    /// What the run had cost before it.
    pub cost_before: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Delivery {
    Held,
    Sent,
    /// A call has returned since, so the model's next request has it.
    Joined,
}

/// The messages from outside that have been accepted.
#[derive(Clone, Debug, Default)]
pub struct Inbox {
    keys: Vec<Option<String>>,
}

impl Inbox {
    pub fn has(&self, key: Option<&str>) -> bool {
        key.is_some() && self.keys.iter().any(|known| known.as_deref() == key)
    }

    pub fn check_room(&self, most: u32) -> Result<(), CommandError> {
        if self.keys.len() < most as usize {
            Ok(())
        } else {
            Err(CommandError::TooManyMessages { max: most })
        }
    }

    pub fn add(&mut self, key: Option<String>) {
        self.keys.push(key);
    }
}

pub(crate) fn note_denial(denied: &mut Vec<String>, tool: &str) {
    if denied.len() < MOST_DENIED_NAMES && !denied.iter().any(|known| known == tool) {
        denied.push(tool.into());
    }
}

impl Ledger {
    /// `record` has had the entry already.
    pub fn apply(&mut self, entry: &Entry, record: &Record) {
        match &entry.event {
            Event::ToolEnded(_) => self.advance(Delivery::Sent, Delivery::Joined),
            Event::ToolStarted(_) => self.unheard.retain(|(_, delivery)| *delivery != Delivery::Joined),
            Event::TurnEnded { .. } => self.unheard.retain(|(_, delivery)| *delivery == Delivery::Held),
            Event::AgentStarted { .. } => self.has_started_an_agent = true,
            Event::Session { session_id } => {
                self.sessions.last_mut().into_iter().for_each(|session| session.id = Some(session_id.clone()))
            }
            Event::Deadline { iteration, .. } if *iteration != self.iteration => {
                (self.iteration, self.iteration_began, self.was_told_to_wrap_up) =
                    (*iteration, record.spent(), false);
            }
            Event::MessageSent { purpose, text } => self.on_sent(*purpose, text, entry.time, record),
            Event::MessageAccepted { id, text } => {
                self.inbox.add(id.clone());
                self.unheard.push((text.clone(), Delivery::Held));
            }
            Event::ToolDenied { tool } => note_denial(&mut self.denied, tool),
            Event::ApprovalRequested(approval) => self.requests.push((Approval::clone(approval), None)),
            Event::ApprovalResolved { id, decision, is_stored } => {
                for (approval, stored) in self.requests.iter_mut().filter(|(approval, _)| approval.id == *id)
                {
                    *stored = is_stored.then(|| decision.clone());
                    if matches!(decision, Decision::Deny { .. }) {
                        note_denial(&mut self.denied, &approval.tool);
                    }
                }
            }
            Event::ApprovalUsed { id } => self
                .requests
                .iter_mut()
                .filter(|(approval, _)| approval.id == *id)
                .for_each(|(_, stored)| *stored = None),
            Event::Recovery { .. } => self.recoveries += 1,
            Event::QuotaWait { .. } => self.quota_wait_since = Some(entry.time),
            Event::RunParked { is_deferred, .. } => self.parked = Some(*is_deferred),
            Event::RunQueued { prompt, .. } => self.queued_prompt.clone_from(prompt),
            Event::RunEnded(ending) => {
                self.last_ending = Some(ending.message.clone());
                (self.parked, self.earlier_iterations, self.quota_wait_since) = (None, self.iteration, None);
                self.paused_before = record.paused().saturating_sub(self.waited_for_quota);
                self.denied.clear();
            }
            event if event.takes_up() => {
                self.unheard.iter_mut().for_each(|(_, delivery)| *delivery = Delivery::Held)
            }
            _ => {}
        }
    }

    fn on_sent(&mut self, purpose: Purpose, text: &str, time: Timestamp, record: &Record) {
        match purpose {
            Purpose::Prompt => self.sessions.push(Session {
                cost_before: record.usage.cost_usd.unwrap_or_default(),
                ..Session::default()
            }),
            Purpose::Steer => self
                .unheard
                .iter_mut()
                .find(|(_, delivery)| *delivery == Delivery::Held)
                .into_iter()
                .for_each(|(_, delivery)| *delivery = Delivery::Sent),
            Purpose::WrapUp => self.was_told_to_wrap_up = true,
            Purpose::Recovery => {
                let waited =
                    self.quota_wait_since.take().and_then(|since| time.duration_since(since).try_into().ok());
                self.waited_for_quota += waited.unwrap_or_default();
            }
            _ => {}
        }
        if let Some(session) = self
            .sessions
            .last_mut()
            .filter(|session| session.openings.last().is_none_or(|(last, _)| *last != self.iteration))
        {
            session.openings.push((self.iteration, head(text, OPENING_BYTES).into()));
        }
    }

    fn advance(&mut self, from: Delivery, to: Delivery) {
        self.unheard
            .iter_mut()
            .filter(|(_, delivery)| *delivery == from)
            .for_each(|(_, delivery)| *delivery = to);
    }
}
