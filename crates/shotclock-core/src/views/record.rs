//! The run record: a fold over the journal.

use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use crate::approval::{Approval, Decision};
use crate::job::{Kind, Login, Mode};
use crate::journal::{Activity, Entry, Event, Refusal, RunStart, Stop, ValidReport};
use crate::outcome::{Outcome, Reason, display_as_serialized, word};
use crate::time::from_seconds;
use crate::usage::{StoredUsage, Usage};
use crate::views::final_text::FinalText;

/// The record keeps this many turns and warnings.
const LIST_LENGTH: usize = 1000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// For a server to start it.
    Queued,
    #[default]
    Running,
    /// For a person, with the agent still up.
    Waiting,
    /// For a person, with nothing running.
    Parked,
    Ended,
}

display_as_serialized!(State);

impl State {
    pub const ALL: [Self; 5] = [Self::Queued, Self::Running, Self::Waiting, Self::Parked, Self::Ended];

    /// Whether the run has no runner now, and is to have one.
    pub fn is_pending(self) -> bool {
        matches!(self, Self::Parked | Self::Queued)
    }

    pub fn has_a_runner(self) -> bool {
        matches!(self, Self::Running | Self::Waiting)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Record {
    pub run: String,
    pub name: Option<String>,
    pub state: State,
    #[serde(deserialize_with = "word::any_or_null")]
    pub outcome: Option<Outcome>,
    #[serde(deserialize_with = "word::any_or_null")]
    pub reason: Option<Reason>,
    pub message: Option<String>,
    #[serde(deserialize_with = "word::any_or_null")]
    pub stopped_by: Option<Reason>,
    pub iterations: u32,
    pub max_iterations: u32,
    pub session_id: Option<String>,
    pub summary: Option<String>,
    pub report: Option<PathBuf>,
    #[serde(deserialize_with = "StoredUsage::deserialize")]
    pub usage: Usage,
    pub turns: Vec<TurnUsage>,
    pub seconds: Seconds,
    pub approvals: Vec<Approval>,
    /// When a parked run gives up waiting.
    #[schemars(with = "Option<String>")]
    pub expires: Option<Timestamp>,
    pub denials: u32,
    pub refused: Vec<Refusal>,
    pub warnings: Vec<String>,
    pub at_stop: Option<Stop>,
    #[serde(deserialize_with = "word::known")]
    pub activity: Option<Activity>,
    /// Unix seconds.
    pub deadline: Option<i64>,
    #[serde(deserialize_with = "word::known")]
    pub agent: Option<Kind>,
    #[serde(deserialize_with = "word::known")]
    pub login: Option<Login>,
    #[serde(deserialize_with = "stored_mode")]
    pub sandbox: Mode,
    pub workspace: PathBuf,
    #[schemars(with = "String")]
    pub started: Timestamp,
    #[schemars(with = "Option<String>")]
    pub ended: Option<Timestamp>,
    /// The SHA-256 of the journal's last line, which vouches for all before it.
    pub chain_head: Option<String>,
    pub format: u32,
    pub dir: PathBuf,
}

/// A sandbox mode of a later release reads as `none`, which promises nothing.
fn stored_mode<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Mode, D::Error> {
    Ok(word::known(deserializer)?.unwrap_or(Mode::None))
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TurnUsage {
    pub iteration: u32,
    #[serde(deserialize_with = "StoredUsage::deserialize")]
    pub usage: Usage,
}

/// Where the time went. `active` is all but `paused` and `queued`; the others do not overlap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Seconds {
    pub active: f64,
    pub model: f64,
    pub tools: f64,
    pub background: f64,
    pub provider: f64,
    pub validation: f64,
    pub paused: f64,
    pub queued: f64,
}

impl Record {
    /// From the start to the end, or to `now` while it runs. Hooks count, and the queue does not.
    pub fn duration(&self, now: Timestamp) -> Duration {
        let whole = self.ended.unwrap_or(now).duration_since(self.started).try_into();
        Duration::saturating_sub(whole.unwrap_or_default(), from_seconds(self.seconds.queued))
    }

    /// How much of `limits.total` has gone.
    pub fn spent(&self) -> Duration {
        from_seconds(self.seconds.active)
    }

    pub fn paused(&self) -> Duration {
        from_seconds(self.seconds.paused)
    }

    pub fn has_a_runner(&self) -> bool {
        self.state.has_a_runner()
    }

    /// `timed_out/idle`, `succeeded` or `running`.
    pub fn status(&self) -> String {
        match (self.outcome, self.reason) {
            (Some(outcome), Some(reason)) => format!("{outcome}/{reason}"),
            (Some(outcome), None) => outcome.to_string(),
            (None, _) => self.state.to_string(),
        }
    }

    /// How long until the deadline of a run whose clocks are going.
    pub fn time_left(&self, now: Timestamp) -> Option<Duration> {
        let deadline = self
            .deadline
            .filter(|_| self.state == State::Running && self.activity != Some(Activity::Quota))?;
        Some(Duration::from_secs(deadline.saturating_sub(now.as_second()).try_into().unwrap_or(0)))
    }
}

/// Builds a [`Record`] from a journal's entries.
#[derive(Clone, Debug, Default)]
pub struct Fold {
    record: Record,
    last_time: Timestamp,
    open_calls: u64,
    turn_usage: Usage,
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
        let Seconds { active, model, tools, background, provider, validation, paused, queued } =
            &mut record.seconds;
        for seconds in [active, model, tools, background, provider, validation, paused, queued] {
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
                self.words.is_finished |= std::mem::replace(&mut record.iterations, *iteration) != *iteration;
                record.deadline = Some(*deadline);
            }
            Event::Session { session_id } => record.session_id = Some(session_id.clone()),
            Event::Text { text, parent: None } => self.words.push(text),
            Event::ToolStarted(call) => {
                self.open_calls += 1;
                self.words.is_finished |= call.parent.is_none();
            }
            Event::ToolEnded(_) => self.open_calls = self.open_calls.saturating_sub(1),
            // A response that broke off starts again.
            Event::ProviderWait { .. } => self.words.is_finished = true,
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
                record.approvals.push(Approval { input, ..Approval::clone(approval) });
            }
            Event::ApprovalResolved { id, decision, .. } => {
                record.approvals.retain(|approval| approval.id != *id);
                record.denials =
                    record.denials.saturating_add(matches!(decision, Decision::Deny { .. }).into());
            }
            Event::RunParked { expires, .. } => {
                (record.state, record.expires, record.activity) =
                    (State::Parked, Some(*expires), Some(Activity::Waiting));
            }
            Event::RunQueued { .. } => self.reopen(State::Queued),
            Event::RunResumed { .. } => self.reopen(State::Running),
            Event::RunDequeued { workspace, login } => {
                (record.workspace, record.login) = (workspace.clone(), *login);
                self.reopen(State::Running);
            }
            Event::Stopped(stop) => record.at_stop = Some(Stop::clone(stop)),
            Event::Validation(validation) => self.report.clone_from(&validation.report),
            Event::Refused(refusal) => record.refused.push(refusal.clone()),
            Event::Warning { message } => self.warn(message),
            Event::RunEnded(ending) => {
                record.state = State::Ended;
                record.outcome = Some(ending.outcome);
                record.reason = ending.reason;
                record.message = Some(ending.message.clone());
                record.stopped_by = ending.stopped_by;
                (record.activity, record.expires) = (None, None);
                record.approvals.clear();
                record.ended = Some(entry.time);
                if self.turn_usage != Usage::default() {
                    self.end_turn(None);
                }
            }
            Event::Text { .. }
            | Event::Hook { .. }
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
            | Event::Unknown => {}
        }
    }

    fn start(&mut self, start: &RunStart, time: Timestamp) {
        let RunStart { format, run, name, agent, login, sandbox, workspace, max_iterations, .. } =
            start.clone();
        let (agent, dir) = (Some(agent), std::mem::take(&mut self.record.dir));
        self.record = Record {
            format,
            run,
            name,
            agent,
            login,
            sandbox,
            workspace,
            max_iterations,
            started: time,
            dir,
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
        if warnings.len() < LIST_LENGTH && !warnings.iter().any(|known| known == message) {
            warnings.push(message.into());
        }
    }

    fn reopen(&mut self, state: State) {
        let (outcome, reason, message, stopped_by, at_stop, ended, expires, activity) = Default::default();
        let rest = std::mem::take(&mut self.record);
        self.record =
            Record { state, outcome, reason, message, stopped_by, at_stop, ended, expires, activity, ..rest };
        (self.open_calls, self.report) = (0, None);
    }

    fn end_turn(&mut self, text: Option<&str>) {
        if let Some(text) = text.filter(|text| !text.is_empty()) {
            self.words.is_finished = true;
            self.words.push(text);
        }
        self.words.is_finished = true;
        let usage = std::mem::take(&mut self.turn_usage);
        if self.record.turns.len() < LIST_LENGTH {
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
        let is_paused = matches!(activity, Activity::Waiting | Activity::Quota);
        *(if is_paused { &mut seconds.paused } else { &mut seconds.active }) += spent;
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
        assert_eq!(
            (record.summary.unwrap(), record.report.unwrap()),
            ("Fixed.".into(), "/runs/a/r.json".into())
        );
    }
}
