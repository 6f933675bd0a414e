//! Everything that a run carries from one runner to the next, as a fold over its events.
//!
//! The live [machine](crate::machine) and a replay of the journal both build a [`Ledger`] with
//! [`Ledger::apply`], and nothing else changes one. So a resumed run knows what the parked one knew. State
//! that must outlive a runner belongs here, together with the event that changes it.

mod account;
mod attempts;
mod inbox;
mod iteration;
mod requests;
mod sessions;
mod timesheet;

use jiff::Timestamp;

pub use self::account::Account;
pub use self::attempts::Attempts;
pub use self::inbox::Inbox;
pub(crate) use self::iteration::Iteration;
pub use self::requests::Requests;
pub(crate) use self::requests::StoredDecision;
pub use self::sessions::Session;
pub(crate) use self::timesheet::{RunTime, Timesheet};
use crate::approval::Decision;
use crate::command::{Command, CommandError, choose_request};
use crate::fallback::AttemptStart;
use crate::follow_up::{Part, Pass, StartingPoint};
use crate::hooks::Hook;
use crate::job::{Ability, Job};
use crate::journal::{Activity, Event, Purpose};
use crate::outcome::{Ending, Outcome, Reason};
use crate::usage::Usage;

/// A message names no more denied tools than this.
const MAX_DENIED_TOOLS: usize = 10;

/// The state of a run that outlives its runner.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ledger {
    /// Oldest first. The last is the one that a new process resumes.
    pub sessions: Vec<Session>,
    pub has_started_an_agent: bool,
    /// When a private run's copy was ready.
    pub start_taken: Option<Timestamp>,
    pub requests: Requests,
    pub inbox: Inbox,
    /// What the person who put the run back in the queue tells the agent.
    pub queued_prompt: Option<String>,
    /// The part of the run that is under way, or was last.
    pub part: Part,
    /// Set from when that part has passed until a follow-up has its workspace, however often that fails.
    pub pass: Option<Pass>,
    pub account: Account,
    pub attempts: Attempts,
    /// Whether the person who resumes the run has asked for a new session.
    pub(crate) wants_fresh_session: bool,
    /// The model of the latest session.
    pub(crate) model: Option<String>,
    /// Whether the latest judgement was a pass.
    has_passed: bool,
    /// Whether the run has a change of its own to deliver, as one that works in the folder itself does not.
    has_delivery: bool,
    /// Whether this runner has begun to deliver the job's branch.
    is_delivering: bool,
    /// Whether `on_success` is the hook that has run last.
    has_run_on_success: bool,
    /// The success that the run has earned, and would have had but for its delivery or its `on_success`.
    undelivered: Option<Ending>,
    pub(crate) usage: Usage,
    /// Kept apart from `usage`, from which the cost of the author's session is worked out.
    review_usage: Usage,
    pub(crate) iteration: Iteration,
    pub(crate) timesheet: Timesheet,
    pub(crate) recoveries: u32,
    /// The tools that were denied since the run last ended.
    pub(crate) denied_tools: Vec<String>,
    /// Why the last runner left, until the next announces its deadline.
    pub(crate) rest: Option<Rest>,
}

/// Why a run has no runner.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Rest {
    /// With `is_deferred`, the agent has kept its call and will make it again by itself.
    Parked {
        is_deferred: bool,
    },
    Ended {
        message: String,
    },
    /// It would have ended with this message, and a fallback has taken over.
    TakenOver {
        message: String,
    },
    /// Its work had passed, and a follow-up has its workspace.
    FollowedUp(StartingPoint),
}

impl Ledger {
    /// Takes in an event that happened at `time`.
    ///
    /// This runs for every event of a flood, so text and tool calls must cost next to nothing.
    pub fn apply(&mut self, time: Timestamp, event: &Event) {
        self.account.apply(event);
        self.attempts.apply(event);
        match event {
            Event::ToolStarted(_) => self.inbox.on_call_started(),
            Event::ToolEnded(_) => self.inbox.on_call_ended(),
            Event::Usage(usage) => self.usage = self.usage.plus(*usage),
            Event::ReviewUsage(usage) => self.review_usage = self.review_usage.plus(*usage),
            Event::Activity { activity } => self.timesheet.switch_to(time, Some(*activity)),
            Event::AgentStarted { .. } => self.has_started_an_agent = true,
            Event::TurnEnded { failure, .. } => {
                self.inbox.on_turn_ended();
                if let Some(session) = self.sessions.last_mut() {
                    session.is_rejected = failure.as_ref().is_some_and(|failure| failure.is_rejected);
                }
            }
            Event::Session { session_id, model } => {
                self.model.clone_from(model);
                if let Some(session) = self.sessions.last_mut() {
                    session.id = Some(session_id.clone());
                }
            }
            Event::Deadline { iteration, .. } => {
                self.rest = None;
                self.iteration.on_announced(*iteration, self.timesheet.spent(time));
            }
            Event::Validation(validation) => {
                self.has_passed = validation.passed;
                self.iteration.on_judged(validation.message.as_deref());
            }
            Event::Base(_) => self.start_taken = Some(time),
            Event::DeliveryStarted { .. } => self.is_delivering = true,
            Event::Delivery(_) => self.has_delivery = true,
            Event::Hook { hook, .. } => self.has_run_on_success = *hook == Hook::OnSuccess,
            Event::MessageSent { purpose, text } => self.on_message_sent(time, *purpose, text),
            Event::MessageAccepted { id, text } => self.inbox.accept(id.as_deref(), text),
            Event::ToolDenied { tool } => self.note_denial(tool),
            Event::ApprovalRequested(approval) => self.requests.add(approval),
            Event::ApprovalResolved { id, decision, is_stored } => self.on_resolved(id, decision, *is_stored),
            Event::ApprovalUsed { id } => self.requests.forget_decision(id),
            Event::Recovery { .. } => self.recoveries = self.recoveries.saturating_add(1),
            Event::QuotaWait { until } => self.timesheet.begin_quota_wait(time, *until),
            Event::RunParked { is_deferred, .. } => {
                self.rest = Some(Rest::Parked { is_deferred: *is_deferred });
                self.timesheet.switch_to(time, Some(Activity::Waiting));
            }
            Event::FollowUp { from, .. } => {
                self.part = self.part.next(*from);
                self.pass = None;
                self.has_passed = false;
                self.rest = Some(Rest::FollowedUp(*from));
            }
            // To deliver only what had passed would drop the edits, so the agent and the checks get them first.
            Event::ShellEnded { has_edited: true, .. } => self.undelivered = None,
            Event::RunQueued { prompt, is_fresh, .. } => {
                self.queued_prompt.clone_from(prompt);
                self.wants_fresh_session = *is_fresh;
                if prompt.is_some() || *is_fresh {
                    self.undelivered = None;
                }
                self.timesheet.switch_to(time, None);
            }
            Event::AttemptStarted(start) => self.on_attempt_started(start),
            Event::RunEnded(ending) => self.on_ended(time, ending),
            Event::RunResumed { has_message, is_fresh, .. } => {
                self.wants_fresh_session = *is_fresh;
                if *has_message || *is_fresh {
                    self.undelivered = None;
                }
                self.on_taken_up(time);
            }
            event if event.takes_up() => self.on_taken_up(time),
            _ => {}
        }
    }

    /// Decides a command that arrives at `now`, and returns the event to append.
    ///
    /// There is no event for a message that was accepted before. A decision is marked as stored, since only a
    /// live run has an agent that could take it at once.
    pub fn decide(&self, job: &Job, now: Timestamp, command: Command) -> Result<Option<Event>, CommandError> {
        match command {
            Command::Send { id, .. } if self.inbox.has(id.as_deref()) => Ok(None),
            Command::Send { id, text } => {
                check_message(job, &self.inbox, self.timesheet.spent(now).since(RunTime::START))?;
                Ok(Some(Event::MessageAccepted { id, text }))
            }
            Command::Decide { id, decision } => {
                let pending = self.requests.pending();
                let index = choose_request(pending, self.requests.len(), id.as_deref(), &decision)?;
                Ok(Some(Event::ApprovalResolved { id: pending[index].id.clone(), decision, is_stored: true }))
            }
        }
    }

    /// The success to restore, if all that is left to do is to try the delivery or `on_success` again. A resume with a message
    /// asks for more work instead.
    pub fn awaits_delivery(&self) -> Option<Ending> {
        self.undelivered.clone()
    }

    /// Whether the workspace is as an earlier runner's agent has left it, and not yet to be made ready.
    pub fn has_a_workspace(&self) -> bool {
        self.has_started_an_agent && self.pass != Some(Pass::Succeeded)
    }

    /// The session that a new process can resume.
    pub fn session_id(&self) -> Option<&str> {
        self.sessions.last().filter(|session| !session.is_rejected && !session.is_anothers)?.id.as_deref()
    }

    /// Whether the next process is to have a new session, with the prompt and a handover.
    pub(crate) fn needs_a_handover(&self) -> bool {
        self.wants_fresh_session || self.sessions.last().is_some_and(|session| session.is_anothers)
    }

    pub fn is_session_rejected(&self) -> bool {
        self.sessions.last().is_some_and(|session| session.is_rejected)
    }

    /// What the agent and its reviewers have used.
    pub(crate) fn all_usage(&self) -> Usage {
        self.usage.plus(self.review_usage)
    }

    /// What the latest session has cost so far, in dollars.
    pub fn session_cost(&self) -> f64 {
        let before = self.sessions.last().map_or(0.0, |session| session.cost_before);
        self.usage.cost_usd.unwrap_or_default() - before
    }

    fn on_message_sent(&mut self, time: Timestamp, purpose: Purpose, text: &str) {
        match purpose {
            Purpose::Prompt => {
                self.wants_fresh_session = false;
                self.sessions.push(Session::after(self.usage));
            }
            Purpose::Steer => self.inbox.on_sent(),
            _ => self.iteration.on_message_sent(purpose, self.timesheet.spent(time)),
        }
        if let Some(session) = self.sessions.last_mut() {
            session.note_message(self.iteration.number(), text);
        }
    }

    fn on_resolved(&mut self, id: &str, decision: &Decision, is_stored: bool) {
        let Some(approval) = self.requests.take_pending(id) else { return };
        if matches!(decision, Decision::Deny { .. }) {
            self.note_denial(&approval.tool);
        }
        if is_stored {
            self.requests.store(StoredDecision { approval, decision: decision.clone() });
        }
    }

    fn note_denial(&mut self, tool: &str) {
        if self.denied_tools.len() < MAX_DENIED_TOOLS && !self.denied_tools.iter().any(|known| known == tool)
        {
            self.denied_tools.push(tool.into());
        }
    }

    /// The run's clock goes on meanwhile, so the deadline that was announced holds.
    fn on_attempt_started(&mut self, start: &AttemptStart) {
        if let Some(session) = self.sessions.last_mut() {
            session.is_anothers |= !start.keeps_session;
        }
        let Some(ending) = &start.after else { return };
        self.rest = Some(Rest::TakenOver { message: ending.message.clone() });
        self.denied_tools.clear();
        self.requests.drop_pending();
        self.inbox.hold_again();
        self.iteration.on_run_ended();
    }

    fn on_ended(&mut self, time: Timestamp, ending: &Ending) {
        self.rest = Some(Rest::Ended { message: ending.message.clone() });
        let has_failed_on_success =
            self.has_delivery && self.has_run_on_success && ending.reason == Some(Reason::Hook);
        let is_cut_short = ending.outcome == Outcome::Cancelled
            || matches!(ending.reason, Some(Reason::Lost | Reason::Storage));
        let has_only_delivery_left = std::mem::take(&mut self.is_delivering) || self.undelivered.is_some();
        let is_undelivered = ending.outcome == Outcome::Undelivered
            || has_failed_on_success
            || is_cut_short && has_only_delivery_left;
        self.undelivered = is_undelivered
            .then(|| Ending { stopped_by: ending.stopped_by, ..Ending::succeeded(self.has_passed) });
        if ending.outcome == Outcome::Succeeded {
            self.pass = Some(Pass::Succeeded);
        } else if self.undelivered.is_some() {
            self.pass = Some(Pass::Undelivered);
        }
        self.denied_tools.clear();
        self.requests.drop_pending();
        self.iteration.on_run_ended();
        self.timesheet.on_run_ended(time);
    }

    fn on_taken_up(&mut self, time: Timestamp) {
        self.timesheet.switch_to(time, None);
        self.inbox.hold_again();
        self.iteration.on_taken_up(self.timesheet.spent(time));
    }
}

/// Whether a run that has spent `spent` takes one more message.
fn check_message(job: &Job, inbox: &Inbox, spent: std::time::Duration) -> Result<(), CommandError> {
    if !job.agent.kind.can(Ability::Session) {
        return Err(CommandError::TakesNoMessages { kind: job.agent.kind });
    }
    if inbox.accepted() >= job.steer.max {
        return Err(CommandError::TooManyMessages { max: job.steer.max });
    }
    let left = job.limits.total.0.saturating_sub(spent);
    match job.validate.min_remaining.0 {
        Some(minimum) if left < minimum => Err(CommandError::TooLittleTime { left }),
        _ => Ok(()),
    }
}
