//! The API's requests and answers. Their comments are the OpenAPI document's descriptions.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use shotclock_core::approval::{Approval, Decision};
use shotclock_core::batch::{Item, Progress};
use shotclock_core::job::{Job, Kind};
use shotclock_core::outcome::{Outcome, Reason};
use shotclock_core::text::one_line;
use shotclock_core::time::Period;
use shotclock_core::views::record::{Record, State};

/// The largest body of a job with its files, and of one batch of a link's events.
pub const MAX_JOB_BYTES: u64 = 64 << 20;
/// The most files that may come with a job.
pub const MAX_FILES: usize = 2000;
/// The most runs on one page of a list.
pub const MAX_PAGE_SIZE: usize = 1000;
/// The longest that a request for a record may be held.
pub const MAX_WAIT_SECONDS: u64 = 60;
/// How much of a job's name a list keeps, and so compares.
pub const MAX_LISTED_BYTES: usize = 200;

/// A job, with the files that its relative paths name.
#[derive(Serialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct SentJob {
    #[serde(flatten)]
    pub job: Job,
    #[serde(default)]
    pub files: BTreeMap<String, FileContent>,
}

/// Text, which is executable if it begins with `#!`, or any bytes.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "expected text, or a table with `base64` and perhaps `executable`"
)]
pub enum FileContent {
    Text(String),
    Bytes {
        base64: String,
        #[serde(default)]
        executable: bool,
    },
}

/// A batch, as the runs that it is to make.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "SentBatch")]
pub struct SentBatch<J, F> {
    /// The id of a new batch, or of one to carry on. The default is a random one.
    #[schemars(regex(pattern = "^[A-Za-z0-9][A-Za-z0-9._-]{0,47}$"))]
    pub id: Option<String>,
    /// The most of its runs that are live or queued at once. The default is 4.
    #[schemars(range(min = 1, max = 1000))]
    pub jobs: Option<usize>,
    /// The cap on all of its runs together.
    pub budget_usd: Option<f64>,
    /// The files that every job has beside its own.
    pub files: Option<F>,
    #[schemars(length(min = 1))]
    pub runs: Vec<SentItem<J>>,
}

/// One run of a batch.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "SentItem")]
pub struct SentItem<J> {
    /// What tells this run from the others when the batch is carried on.
    pub item: Item,
    pub job: J,
}

/// The query of a request for a batch.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BatchQuery {
    /// Whether to add the runs' records. The default is true.
    pub runs: Option<bool>,
}

/// How a batch stands.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Batch {
    #[serde(flatten)]
    pub progress: Progress,
    /// For each item that has a run: the one that has passed, or else the latest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runs: Option<Vec<Record>>,
    /// What the check of a new batch's jobs has found.
    #[serde(default)]
    pub warnings: Vec<String>,
}

/// The query of a request for a new run.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CreateQuery {
    /// The run's id. The default is a random one.
    #[schemars(regex(pattern = "^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$"))]
    pub id: Option<String>,
}

/// Which runs to list.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Filter {
    pub state: Option<State>,
    pub outcome: Option<Outcome>,
    pub reason: Option<Reason>,
    pub agent: Option<Kind>,
    /// The job's name.
    pub name: Option<String>,
    pub batch: Option<String>,
    /// Only the runs that started no longer ago than this, such as `24h`.
    pub since: Option<Period>,
    /// The most runs on a page. The default is 50.
    #[schemars(range(min = 1, max = MAX_PAGE_SIZE))]
    pub limit: Option<usize>,
    /// The `next` of the page before.
    #[schemars(regex(pattern = "^[0-9]{1,14}_[A-Za-z0-9._-]+$"))]
    pub cursor: Option<String>,
}

/// One page of runs.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Runs {
    /// The newest first.
    pub runs: Vec<Record>,
    /// The cursor of the next page, if there is one.
    pub next: Option<String>,
}

/// The query of a request for a run's record.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WaitQuery {
    /// Hold the answer for up to this many seconds, until the run has ended or parked.
    #[schemars(range(max = MAX_WAIT_SECONDS))]
    pub wait: Option<u64>,
}

/// The query of an event stream.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EventsQuery {
    /// Begin after this `seq`. `Last-Event-ID` overrides it.
    pub after: Option<u64>,
    /// When to close the stream. The default is `end`.
    pub until: Option<Until>,
}

/// Once the events so far are sent, once the run has ended or parked, or once it has ended.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Until {
    Now,
    Rest,
    End,
}

/// A message for the agent.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Message {
    #[schemars(length(min = 1))]
    pub text: String,
    /// A key that makes sending it again harmless. `Idempotency-Key` does the same.
    pub id: Option<String>,
}

/// What to change in a run that is taken up again.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Resume {
    /// A duration to add to the time that the run has left, such as `10m`.
    pub extend: Option<Period>,
    /// What to tell the agent. A run that has succeeded needs it, and takes it as a follow-up.
    pub prompt: Option<String>,
    /// Start a new session, with the job's prompt and a handover.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub fresh: bool,
    /// Keys of the job to change, as `--set` takes them.
    #[serde(default)]
    pub set: BTreeMap<String, String>,
}

/// A decision on a call, or the answer to a question.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = r#"expected {"decision": "allow"}, {"decision": "deny", "reason": ...} or {"answer": ...}"#
)]
pub enum Ruling {
    OnACall {
        decision: Permission,
        /// For a denial: what to tell the agent.
        reason: Option<String>,
    },
    OnAQuestion {
        answer: String,
    },
}

/// Whether a call may run.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Verdict")]
pub enum Permission {
    Allow,
    Deny,
}

/// What has become of a request.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Decided {
    #[serde(flatten)]
    pub decision: Decision,
    #[schemars(with = "String")]
    pub time: Timestamp,
    /// The same in words, such as `approved (2027-01-05 09:30:00 UTC)`.
    pub description: String,
}

/// Which change to deliver, and how.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Apply {
    /// Put the change on this branch, and leave the files as they are.
    pub branch: Option<String>,
    /// The record's `chain_head` when the change was read. If the run has moved on since, nothing is done.
    pub chain_head: Option<String>,
}

/// Which change to take back.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Undo {
    /// The record's `chain_head` when it was read. If the run has moved on since, nothing is done.
    pub chain_head: Option<String>,
}

/// What an apply or an undo has done.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Applied {
    pub record: Record,
    pub warnings: Vec<String>,
}

/// Every request that waits for a person.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Approvals {
    /// Those of the oldest run first.
    pub approvals: Vec<Pending>,
}

/// A request that waits for a person, with its run.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Pending {
    pub run: String,
    pub name: Option<String>,
    pub state: State,
    #[serde(flatten)]
    pub approval: Approval,
}

/// A run's files.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Files {
    /// Sizes in bytes, by path.
    pub files: BTreeMap<String, u64>,
}

/// What `verify` has found.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Audit {
    Intact { run: String, events: u64, files: usize, head: String, is_live: bool },
    Changed { run: String, finding: String },
}

/// What a server says about itself.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct About {
    pub version: String,
    pub executor: Executor,
}

/// Where a server starts its runs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Executor {
    Local,
    Kubernetes,
}

impl Filter {
    pub fn matches(&self, record: &Record, now: Timestamp) -> bool {
        let listed = |name: &str| one_line(name, MAX_LISTED_BYTES);
        let age = Duration::try_from(now.duration_since(record.started)).unwrap_or_default();
        self.state.is_none_or(|state| state == record.state)
            && self.outcome.is_none_or(|outcome| Some(outcome) == record.outcome)
            && self.reason.is_none_or(|reason| Some(reason) == record.reason)
            && self.agent.is_none_or(|agent| Some(agent) == record.agent)
            && self
                .name
                .as_deref()
                .is_none_or(|name| Some(listed(name)) == record.name.as_deref().map(listed))
            && (self.batch.is_none() || self.batch == record.batch)
            && self.since.is_none_or(|since| since.0 >= age)
    }
}

impl Pending {
    /// Identifies what a person is asked. The ids do not, since a run's name can be used again.
    pub fn digest(&self) -> String {
        let approval = &self.approval;
        let asked = [&self.run, &approval.id, &approval.tool, approval.input.as_str()].join("\n");
        crate::secrets::fingerprint(asked.as_bytes())
    }

    /// The requests that wait in one run.
    pub fn all_of(record: Record) -> impl Iterator<Item = Self> {
        let Record { run, name, state, approvals, .. } = record;
        approvals.into_iter().map(move |approval| Self {
            run: run.clone(),
            name: name.clone(),
            state,
            approval,
        })
    }
}

impl Audit {
    /// Verifies the run in `folder`.
    pub fn of(folder: &shotclock_store::RunFolder) -> Self {
        let run = folder.id.clone();
        match shotclock_store::audit::verify(folder) {
            Ok(verified) => Self::Intact {
                run,
                events: verified.tip.lines,
                files: verified.files,
                head: verified.tip.head.to_string(),
                is_live: verified.record.has_a_runner(),
            },
            Err(error) => Self::Changed { run, finding: error.to_string() },
        }
    }
}
