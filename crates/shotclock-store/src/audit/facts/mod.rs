//! What every record of format 1 says, worked out without the fold.
//!
//! A stored record was made by the fold of its own release, so an audit must not hold it against today's.
//! These facts are part of the stored format, and repeat the fold on purpose. When the fold comes to state one
//! of them differently, accept the new value here beside the old one. A new field of the record is a
//! fact only if it comes from events that no earlier release wrote.

mod requests;
mod totals;
mod words;

use std::path::PathBuf;

use jiff::Timestamp;
use shotclock_core::approval::Decision;
use shotclock_core::follow_up::{EarlierPart, StartingPoint};
use shotclock_core::journal::{
    Activity, Base, Changes, Delivery, Entry, Event, Refusal, RunStart, Stop, ValidReport,
};
use shotclock_core::outcome::Ending;
use shotclock_core::resources::Peak;
use shotclock_core::views::record::{Record, State};

use self::requests::Requests;
use self::totals::Totals;
use self::words::LastWords;

/// A record lists this many turns and warnings.
const MAX_LISTED: usize = 1000;

/// How a run came to have no runner.
#[derive(Debug)]
enum Rest {
    Queued,
    Parked { expires: Timestamp },
    Ended { time: Timestamp, ending: Ending },
}

/// What one turn used.
#[derive(Debug)]
struct Turn {
    iteration: u32,
    usage: Totals,
}

/// The facts of one journal.
#[derive(Debug, Default)]
pub(super) struct Facts {
    /// With the workspace that the run has had since it left the queue, and its latest agent and login.
    start: Option<RunStart>,
    started: Timestamp,
    /// `None` while the run has a runner.
    rest: Option<Rest>,
    iterations: u32,
    deadline: Option<i64>,
    session_id: Option<String>,
    model: Option<String>,
    base: Option<Base>,
    changes: Option<Changes>,
    delivery: Option<Delivery>,
    earlier: Vec<EarlierPart>,
    peak: Option<Peak>,
    denials: u32,
    refused: Vec<Refusal>,
    at_stop: Option<Stop>,
    warnings: Vec<String>,
    usage: Totals,
    turn_usage: Totals,
    turns: Vec<Turn>,
    requests: Requests,
    words: LastWords,
    report: Option<ValidReport>,
}

impl Facts {
    pub fn apply(&mut self, entry: &Entry) {
        match &entry.event {
            Event::RunStarted(start) => {
                self.start = Some(RunStart::clone(start));
                self.started = entry.time;
                self.model.clone_from(&start.model);
            }
            Event::RunEnded(ending) => {
                self.rest = Some(Rest::Ended { time: entry.time, ending: ending.clone() });
                self.requests = Requests::default();
                if self.turn_usage != Totals::default() {
                    self.end_turn(None);
                }
            }
            Event::RunParked { expires, .. } => self.rest = Some(Rest::Parked { expires: *expires }),
            Event::RunQueued { .. } => self.reopen(Some(Rest::Queued)),
            Event::RunResumed { .. } => self.reopen(None),
            Event::RunDequeued { workspace, login } => {
                if let Some(start) = &mut self.start {
                    start.workspace.clone_from(workspace);
                    start.login = *login;
                }
                self.reopen(None);
            }
            Event::Deadline { iteration, deadline, .. } => {
                if self.iterations != *iteration {
                    self.words.finish();
                }
                self.iterations = *iteration;
                self.deadline = Some(*deadline);
            }
            Event::Session { session_id, model } => {
                self.session_id = Some(session_id.clone());
                if model.is_some() {
                    self.model.clone_from(model);
                }
            }
            Event::AttemptStarted(attempt) => {
                if self.turn_usage != Totals::default() {
                    self.end_turn(None);
                }
                if let Some(start) = &mut self.start {
                    start.agent = attempt.agent;
                    start.login = attempt.login;
                }
                self.model.clone_from(&attempt.model);
                if attempt.after.is_some() {
                    self.requests = Requests::default();
                }
                if !attempt.keeps_session {
                    self.session_id = None;
                }
                self.reopen(None);
            }
            Event::Peak(peak) => self.peak = Some(*peak),
            Event::Base(base) => self.base = Some(base.clone()),
            Event::Changes(changes) => self.changes = Some(changes.clone()),
            Event::Delivery(delivery) => self.delivery = Some(delivery.clone()),
            Event::FollowUp { from, .. } => {
                self.earlier
                    .push(EarlierPart { changes: self.changes.clone(), delivery: self.delivery.clone() });
                if *from == StartingPoint::Folder {
                    self.changes = None;
                    self.delivery = None;
                } else if let Some(delivery) = &mut self.delivery {
                    delivery.applied = false;
                }
            }
            Event::PartApplied { part, applied } => {
                if let Some(part) = self.earlier.get_mut(part.wrapping_sub(1)) {
                    part.delivery.get_or_insert_default().applied = *applied;
                }
            }
            Event::Text { text, parent: None } => self.words.push(text),
            Event::ToolStarted(call) if call.parent.is_none() => self.words.finish_with_call(&call.input),
            Event::ProviderWait { .. } => self.words.finish(),
            Event::TurnEnded { text, .. } => self.end_turn(text.as_deref()),
            Event::Usage(usage) => {
                self.usage.add(usage);
                self.turn_usage.add(usage);
            }
            Event::ReviewUsage(usage) => self.usage.add(usage),
            Event::ToolDenied { .. } => self.denials = self.denials.saturating_add(1),
            Event::ApprovalRequested(approval) => self.requests.add(approval),
            Event::ApprovalResolved { id, decision, .. } => {
                self.requests.resolve(id);
                if matches!(decision, Decision::Deny { .. }) {
                    self.denials = self.denials.saturating_add(1);
                }
            }
            Event::Refused(refusal) => self.refused.push(refusal.clone()),
            Event::Stopped(stop) => self.at_stop = Some(Stop::clone(stop)),
            Event::Validation(validation) => self.report.clone_from(&validation.report),
            Event::Warning { message } => self.warn(message),
            _ => {}
        }
    }

    fn reopen(&mut self, rest: Option<Rest>) {
        self.rest = rest;
        self.at_stop = None;
        self.report = None;
    }

    fn end_turn(&mut self, text: Option<&str>) {
        if let Some(text) = text
            && !text.is_empty()
        {
            self.words.finish();
            self.words.push(text);
        }
        self.words.finish();
        let usage = std::mem::take(&mut self.turn_usage);
        if self.turns.len() < MAX_LISTED {
            self.turns.push(Turn { iteration: self.iterations, usage });
        }
    }

    fn warn(&mut self, message: &String) {
        if self.warnings.len() < MAX_LISTED && !self.warnings.contains(message) {
            self.warnings.push(message.clone());
        }
    }

    pub fn is_at_rest(&self) -> bool {
        self.rest.is_some()
    }

    pub fn warning_count(&self) -> usize {
        self.warnings.len()
    }

    /// `approvals` is the text of that field, since an input in it may be one that no parser takes.
    pub fn hold_for(&self, record: &Record, approvals: &str) -> bool {
        self.has_start_of(record)
            && self.has_rest_of(record)
            && self.has_usage_of(record)
            && self.has_summary(record.summary.as_deref())
            && self.requests.are_listed_in(approvals)
            && record.report == self.report_path(record)
            && record.iterations == self.iterations
            && record.deadline == self.deadline
            && record.session_id == self.session_id
            && record.model == self.model
            && record.base == self.base
            && record.changes == self.changes
            && record.delivery == self.delivery
            && record.earlier == self.earlier
            && record.peak == self.peak
            && record.denials == self.denials
            && record.refused == self.refused
            && record.at_stop == self.at_stop
            && record.warnings == self.warnings
    }

    fn has_start_of(&self, record: &Record) -> bool {
        let Some(start) = &self.start else { return false };
        record.run == start.run
            && record.name == start.name
            && record.format == start.format
            && record.agent == Some(start.agent)
            && record.login == start.login
            && record.sandbox == start.sandbox
            && record.workspace == start.workspace
            && record.max_iterations == start.max_iterations
            && record.started == self.started
    }

    fn has_rest_of(&self, record: &Record) -> bool {
        let is_not_waiting = record.expires.is_none() && record.activity.is_none();
        match &self.rest {
            None => false,
            Some(Rest::Queued) => record.state == State::Queued && is_not_waiting && has_no_ending(record),
            Some(Rest::Parked { expires }) => {
                record.state == State::Parked
                    && record.expires == Some(*expires)
                    && record.activity == Some(Activity::Waiting)
                    && has_no_ending(record)
            }
            Some(Rest::Ended { time, ending }) => {
                record.state == State::Ended
                    && is_not_waiting
                    && record.ended == Some(*time)
                    && record.outcome == Some(ending.outcome)
                    && record.reason == ending.reason
                    && record.message.as_ref() == Some(&ending.message)
                    && record.stopped_by == ending.stopped_by
            }
        }
    }

    fn has_usage_of(&self, record: &Record) -> bool {
        let mut turns = self.turns.iter().zip(&record.turns);
        self.usage.matches(&record.usage)
            && self.turns.len() == record.turns.len()
            && turns
                .all(|(turn, stored)| turn.iteration == stored.iteration && turn.usage.matches(&stored.usage))
    }

    /// A summary is that of the valid report, or else the last thing that the agent said.
    fn has_summary(&self, summary: Option<&str>) -> bool {
        match &self.report {
            Some(ValidReport { summary: Some(reported), .. }) => summary == Some(reported),
            _ => self.words.are(summary),
        }
    }

    /// The report is in the folder that the record names, which may have been moved since.
    fn report_path(&self, record: &Record) -> Option<PathBuf> {
        self.report.as_ref().map(|valid| record.dir.join(&valid.report))
    }
}

fn has_no_ending(record: &Record) -> bool {
    record.ended.is_none()
        && record.outcome.is_none()
        && record.reason.is_none()
        && record.message.is_none()
        && record.stopped_by.is_none()
}
