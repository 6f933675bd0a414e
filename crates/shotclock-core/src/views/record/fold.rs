//! Building a record from a journal's entries.

use std::path::PathBuf;

use jiff::Timestamp;

use super::attempts::AttemptFold;
use super::cost::UnpricedTokens;
use super::fields::{Record, Seconds, State, TurnUsage};
use super::reviews::ReviewFold;
use crate::approval::{Approval, Decision};
use crate::fallback::AttemptStart;
use crate::follow_up::{EarlierPart, StartingPoint};
use crate::journal::{Activity, Entry, Event, RunStart, Stop, ValidReport};
use crate::outcome::Ending;
use crate::usage::Usage;
use crate::views::final_text::FinalText;

/// The record keeps this many turns and warnings.
const MAX_LISTED: usize = 1000;

/// Builds a [`Record`] from a journal's entries.
#[derive(Clone, Debug, Default)]
pub struct Fold {
    record: Record,
    last_time: Timestamp,
    open_calls: u64,
    turn_usage: Usage,
    unpriced: UnpricedTokens,
    attempts: AttemptFold,
    reviews: ReviewFold,
    words: FinalText,
    report: Option<ValidReport>,
}

impl Fold {
    pub fn new(dir: PathBuf) -> Self {
        Self { record: Record { dir, ..Record::default() }, ..Self::default() }
    }

    /// The fields that need no work to read. `summary`, `report` and `seconds` are in [`Self::record`].
    pub fn so_far(&self) -> &Record {
        &self.record
    }

    /// The journal's reader or writer knows its last line's hash; the entries do not.
    pub fn set_chain_head(&mut self, head: String) {
        self.record.chain_head = Some(head);
    }

    pub fn last_time(&self) -> Timestamp {
        self.last_time
    }

    /// The record, with the time since the last entry counted up to `now`.
    pub fn record(&self, now: Timestamp) -> Record {
        let mut fold = self.clone();
        fold.spend_until(now);
        let Self { mut record, words, report, .. } = fold;
        record.report = report.as_ref().map(|valid| record.dir.join(&valid.report));
        record.summary = report.and_then(|valid| valid.summary).or_else(|| words.into_text());
        let Seconds { active, model, tools, background, provider, validation, paused, queued, ended } =
            &mut record.seconds;
        for seconds in [active, model, tools, background, provider, validation, paused, queued, ended] {
            *seconds = (*seconds * 1000.0).round() / 1000.0;
        }
        record
    }

    pub fn apply(&mut self, entry: &Entry) {
        if entry.time != self.last_time {
            self.spend_until(entry.time);
        }
        let record = &mut self.record;
        match &entry.event {
            Event::RunStarted(start) => self.start(start, entry.time),
            Event::Deadline { iteration, deadline, .. } => {
                if record.iterations != *iteration {
                    self.words.finish();
                }
                record.iterations = *iteration;
                record.deadline = Some(*deadline);
            }
            Event::Session { session_id, model } => {
                record.session_id = Some(session_id.clone());
                if model.is_some() {
                    record.model.clone_from(model);
                }
            }
            Event::AttemptStarted(start) => self.begin_attempt(start),
            Event::Peak(peak) => record.peak = Some(*peak),
            Event::Base(base) => record.base = Some(base.clone()),
            Event::Changes(changes) => record.changes = Some(changes.clone()),
            Event::Delivery(delivery) => record.delivery = Some(delivery.clone()),
            Event::FollowUp { from, .. } => self.begin_part(*from),
            Event::PartApplied { part, applied } => {
                if let Some(part) = record.earlier.get_mut(part.wrapping_sub(1)) {
                    part.delivery.get_or_insert_default().applied = *applied;
                }
            }
            Event::Text { text, parent: None } => self.words.push(text),
            Event::ToolStarted(call) => {
                self.open_calls += 1;
                if call.parent.is_none() {
                    self.words.finish();
                }
            }
            Event::ToolEnded(_) => self.open_calls = self.open_calls.saturating_sub(1),
            // A response that broke off starts again.
            Event::ProviderWait { .. } => self.words.finish(),
            Event::ToolDenied { .. } => record.denials = record.denials.saturating_add(1),
            Event::Usage(usage) => {
                record.usage = record.usage.plus(*usage);
                self.turn_usage = self.turn_usage.plus(*usage);
            }
            Event::TurnEnded { text, .. } => self.end_turn(text.as_deref()),
            Event::Activity { activity } => {
                record.activity = Some(*activity);
                record.state = if *activity == Activity::Waiting { State::Waiting } else { State::Running };
            }
            Event::ApprovalRequested(approval) => {
                let input = approval.input.portable();
                if record.approvals.is_empty() {
                    record.waiting_since = Some(entry.time);
                }
                record.approvals.push(Approval { input, ..Approval::clone(approval) });
            }
            Event::ApprovalResolved { id, decision, .. } => {
                record.approvals.retain(|approval| approval.id != *id);
                record.waiting_since.take_if(|_| record.approvals.is_empty());
                if matches!(decision, Decision::Deny { .. }) {
                    record.denials = record.denials.saturating_add(1);
                }
            }
            Event::RunParked { expires, .. } => {
                record.state = State::Parked;
                record.expires = Some(*expires);
                record.activity = Some(Activity::Waiting);
            }
            Event::RunQueued { .. } => self.reopen(State::Queued),
            Event::RunResumed { .. } => self.reopen(State::Running),
            Event::RunDequeued { workspace, login } => {
                record.workspace.clone_from(workspace);
                record.login = *login;
                self.reopen(State::Running);
            }
            Event::Stopped(stop) => record.at_stop = Some(Stop::clone(stop)),
            Event::Validation(validation) => self.report.clone_from(&validation.report),
            Event::Refused(refusal) => record.refused.push(refusal.clone()),
            Event::Warning { message } => self.warn(message),
            Event::RunEnded(ending) => self.end(ending, entry.time),
            Event::Text { .. }
            | Event::Reasoning { .. }
            | Event::Hook { .. }
            | Event::DeliveryStarted { .. }
            | Event::SetupStarted
            | Event::ShellStarted { .. }
            | Event::ShellEnded { .. }
            | Event::FileWork(_)
            | Event::SetupEnded { .. }
            | Event::Files { .. }
            | Event::AgentStarted { .. }
            | Event::MessageSent { .. }
            | Event::Tasks { .. }
            | Event::TaskEnded(_)
            | Event::AgentExited { .. }
            | Event::MessageAccepted { .. }
            | Event::ApprovalUsed { .. }
            | Event::Recovery { .. }
            | Event::QuotaWait { .. }
            | Event::ReviewStarted { .. }
            | Event::ReviewUsage(_)
            | Event::ReviewEnded { .. }
            | Event::Unknown => {}
        }
        self.attempts.apply(entry, &mut self.record.attempts);
        self.reviews.apply(entry, &mut self.record);
        self.note_unpriced_tokens(&entry.event);
    }

    fn begin_part(&mut self, from: StartingPoint) {
        let record = &mut self.record;
        record
            .earlier
            .push(EarlierPart { changes: record.changes.clone(), delivery: record.delivery.clone() });
        if from == StartingPoint::Folder {
            record.changes = None;
            record.delivery = None;
        } else if let Some(delivery) = &mut record.delivery {
            // The run's branch and its pull request go on.
            delivery.applied = false;
        }
    }

    fn begin_attempt(&mut self, start: &AttemptStart) {
        if self.turn_usage != Usage::default() {
            self.end_turn(None);
        }
        let record = &mut self.record;
        record.agent = Some(start.agent);
        record.model.clone_from(&start.model);
        record.login = start.login;
        record.at_stop = None;
        if start.after.is_some() {
            record.approvals.clear();
        }
        if !start.keeps_session {
            record.session_id = None;
        }
        self.report = None;
    }

    fn note_unpriced_tokens(&mut self, event: &Event) {
        match event {
            Event::Usage(usage) => self.unpriced.on_usage(usage),
            Event::TurnEnded { .. } => self.unpriced.on_turn_end(),
            // What a process has used may be recorded after its exit, but not after any of these.
            Event::AgentStarted { .. } | Event::RunParked { .. } | Event::RunEnded(_) => {
                self.unpriced.on_agent_gone();
            }
            Event::ReviewEnded { .. } => {}
            _ => return,
        }
        let lacks_a_part = self.unpriced.are_found() || self.reviews.leaves_cost_partial();
        self.record.cost_is_partial = lacks_a_part && self.record.usage.cost_usd.is_some();
    }

    fn start(&mut self, start: &RunStart, time: Timestamp) {
        self.record = Record {
            format: start.format,
            run: start.run.clone(),
            name: start.name.clone(),
            batch: start.batch.clone(),
            item: start.item.clone(),
            agent: Some(start.agent),
            model: start.model.clone(),
            login: start.login,
            sandbox: start.sandbox,
            workspace: start.workspace.clone(),
            max_iterations: start.max_iterations,
            started: time,
            dir: std::mem::take(&mut self.record.dir),
            ..Record::default()
        };
    }

    /// Begins a run whose `run_started` line this release cannot decode. The line's fields have the names that
    /// they have in a record, so what is known of them still shows.
    pub fn start_from_unknown(&mut self, line: &[u8], time: Timestamp) {
        if let Ok(known) = serde_json::from_slice(line) {
            self.record = Record { started: time, dir: std::mem::take(&mut self.record.dir), ..known };
        }
    }

    pub fn warn(&mut self, message: &str) {
        let warnings = &mut self.record.warnings;
        if warnings.len() < MAX_LISTED && !warnings.iter().any(|known| known == message) {
            warnings.push(message.into());
        }
    }

    fn end(&mut self, ending: &Ending, time: Timestamp) {
        let record = &mut self.record;
        record.state = State::Ended;
        record.outcome = Some(ending.outcome);
        record.reason = ending.reason;
        record.message = Some(ending.message.clone());
        record.stopped_by = ending.stopped_by;
        record.resets = ending.resets;
        record.ended = Some(time);
        record.activity = None;
        record.expires = None;
        record.approvals.clear();
        record.waiting_since = None;
        if self.turn_usage != Usage::default() {
            self.end_turn(None);
        }
    }

    /// Forgets how the run came to rest, since it goes on.
    fn reopen(&mut self, state: State) {
        let record = &mut self.record;
        if let Some(ended) = record.ended {
            record.seconds.ended += self.last_time.duration_since(ended).as_secs_f64().max(0.0);
        }
        record.state = state;
        record.outcome = None;
        record.reason = None;
        record.message = None;
        record.stopped_by = None;
        record.resets = None;
        record.at_stop = None;
        record.ended = None;
        record.expires = None;
        record.activity = None;
        self.open_calls = 0;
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
        if self.record.turns.len() < MAX_LISTED {
            self.record.turns.push(TurnUsage { iteration: self.record.iterations, usage });
        }
    }

    fn spend_until(&mut self, time: Timestamp) {
        let spent = time.duration_since(self.last_time).as_secs_f64().max(0.0);
        self.last_time = time;
        if self.record.state == State::Queued {
            self.record.seconds.queued += spent;
        }
        let Some(activity) = self.record.activity else { return };
        let seconds = &mut self.record.seconds;
        match activity {
            Activity::Waiting | Activity::Quota => seconds.paused += spent,
            _ => seconds.active += spent,
        }
        match activity {
            Activity::Working if self.open_calls > 0 => seconds.tools += spent,
            Activity::Working => seconds.model += spent,
            Activity::Background => seconds.background += spent,
            Activity::Provider => seconds.provider += spent,
            Activity::Validation => seconds.validation += spent,
            Activity::Waiting | Activity::Quota | Activity::Stopping => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fold(lines: &[(i64, &str)]) -> Record {
        let mut fold = Fold::new("/runs/a".into());
        for (second, line) in lines {
            let event = serde_json::from_str(line).unwrap();
            fold.apply(&Entry { seq: 1, time: Timestamp::from_second(*second).unwrap(), event });
        }
        fold.record(fold.last_time())
    }

    #[test]
    fn time_goes_to_one_activity_at_a_time() {
        let record = fold(&[
            (0, r#"{"type":"activity","activity":"working"}"#),
            (1, r#"{"type":"tool_started","id":"a","tool":"Bash","input":{}}"#),
            (3, r#"{"type":"tool_ended","id":"a","failed":false,"output":""}"#),
            (3, r#"{"type":"activity","activity":"provider"}"#),
            (7, r#"{"type":"activity","activity":"background"}"#),
            (15, r#"{"type":"activity","activity":"validation"}"#),
            (31, r#"{"type":"an_event_of_a_later_release"}"#),
        ]);
        let expected = Seconds {
            active: 31.0,
            model: 1.0,
            tools: 2.0,
            provider: 4.0,
            background: 8.0,
            validation: 16.0,
            ..Seconds::default()
        };
        assert_eq!(record.seconds, expected);
    }

    #[test]
    fn the_summary_is_the_last_text_unless_a_valid_report_has_one() {
        let mut lines = vec![
            (0, r#"{"type":"text","text":"Looking."}"#),
            (0, r#"{"type":"tool_started","id":"a","tool":"Bash","input":{}}"#),
            (0, r#"{"type":"text","text":"All "}"#),
            (0, r#"{"type":"text","text":"subagent","parent":"a"}"#),
            (0, r#"{"type":"text","text":"done."}"#),
        ];
        assert_eq!(fold(&lines).summary.unwrap(), "All done.");
        lines.push((
            0,
            r#"{"type":"validation","iteration":1,"passed":true,"report":"r.json","summary":"Fixed."}"#,
        ));
        let record = fold(&lines);
        assert_eq!(record.summary.unwrap(), "Fixed.");
        assert_eq!(record.report.unwrap(), PathBuf::from("/runs/a/r.json"));
    }
}
