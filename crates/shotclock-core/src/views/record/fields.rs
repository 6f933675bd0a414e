//! What a record holds.

use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use super::attempts::Attempt;
use super::reviews::ReviewRecord;
use crate::approval::Approval;
use crate::batch::Item;
use crate::follow_up::EarlierPart;
use crate::job::{Kind, Login, Mode};
use crate::journal::{Activity, Base, Changes, Delivery, Refusal, Stop};
use crate::outcome::{Outcome, Reason, display_as_serialized, word};
use crate::resources::Peak;
use crate::text::head;
use crate::time::from_seconds;
use crate::usage::{StoredUsage, Usage};

/// How many digits of a commit are shown.
const SHORT_COMMIT: usize = 12;

/// Where a run is in its life.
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

/// What has happened in a run so far, and how it ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Record {
    pub run: String,
    pub name: Option<String>,
    /// The id of the run's batch.
    pub batch: Option<String>,
    /// What the run is for in that batch. A value of more than 1 KiB is shortened.
    pub item: Option<Item>,
    pub state: State,
    #[serde(deserialize_with = "word::any_or_null")]
    pub outcome: Option<Outcome>,
    #[serde(deserialize_with = "word::any_or_null")]
    pub reason: Option<Reason>,
    pub message: Option<String>,
    #[serde(deserialize_with = "word::any_or_null")]
    pub stopped_by: Option<Reason>,
    /// When the usage limit that has ended the run resets, if its provider has said.
    #[schemars(with = "Option<String>")]
    pub resets: Option<Timestamp>,
    pub iterations: u32,
    pub max_iterations: u32,
    pub session_id: Option<String>,
    pub summary: Option<String>,
    pub report: Option<PathBuf>,
    pub base: Option<Base>,
    pub changes: Option<Changes>,
    pub delivery: Option<Delivery>,
    /// The parts that had passed before each follow-up, the oldest first.
    pub earlier: Vec<EarlierPart>,
    #[serde(deserialize_with = "StoredUsage::deserialize")]
    pub usage: Usage,
    /// `usage.cost_usd` leaves out tokens whose cost nobody has reported.
    pub cost_is_partial: bool,
    pub turns: Vec<TurnUsage>,
    pub attempts: Vec<Attempt>,
    pub reviews: Vec<ReviewRecord>,
    pub seconds: Seconds,
    pub peak: Option<Peak>,
    pub approvals: Vec<Approval>,
    /// When the run began to wait for the requests in `approvals`.
    #[schemars(with = "Option<String>")]
    pub waiting_since: Option<Timestamp>,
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
    pub model: Option<String>,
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

/// What one turn used.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TurnUsage {
    pub iteration: u32,
    #[serde(deserialize_with = "StoredUsage::deserialize")]
    pub usage: Usage,
}

/// Where the time went. `active` is all but `paused`, `queued` and `ended`; the others do not overlap.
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
    /// From each ending until the resume after it. It is left out of a run that was never resumed.
    #[serde(skip_serializing_if = "is_zero")]
    pub ended: f64,
}

fn is_zero(seconds: &f64) -> bool {
    *seconds == 0.0
}

impl Record {
    /// From the start to the end, or to `now` while it runs. Hooks count. A queue, a pause and the time until a resume do not.
    pub fn duration(&self, now: Timestamp) -> Duration {
        // Nothing writes the record of such a run while its wait goes on.
        if self.state.is_pending() {
            return self.spent();
        }
        let whole = self.ended.unwrap_or(now).duration_since(self.started).try_into();
        let Seconds { queued, paused, ended, .. } = self.seconds;
        Duration::saturating_sub(whole.unwrap_or_default(), from_seconds(queued + paused + ended))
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
        match self.outcome {
            Some(outcome) => outcome.with_reason(self.reason),
            None => self.state.to_string(),
        }
    }

    /// Whether the change is in the user's folder. `None` if the run has no change to apply, as when its agent
    /// worked in that folder itself.
    pub fn is_applied(&self) -> Option<bool> {
        let delivery = self.delivery.as_ref()?;
        let changes = self.changes.as_ref()?;
        (changes.files > 0 || changes.refs > 0 || delivery.commit.is_some()).then_some(delivery.applied)
    }

    /// `3 files, +10 -2, applied`, or `nothing changed`.
    pub fn describe_changes(&self) -> Option<String> {
        let changes = self.changes.as_ref()?;
        let diffstat = changes.diffstat();
        Some(match self.is_applied() {
            Some(true) if changes.files == 0 => "commits only, applied".into(),
            Some(true) => format!("{diffstat}, applied"),
            Some(false) if self.is_on_a_branch() => format!("{diffstat}, on a branch"),
            Some(false) => format!("{diffstat}, not applied"),
            None => diffstat,
        })
    }

    /// Whether a branch of the run's own has its latest part.
    pub fn is_on_a_branch(&self) -> bool {
        let Some(delivery) = self.delivery.as_ref().filter(|delivery| !delivery.applied) else {
            return false;
        };
        // A follow-up begins with the delivery of the part before it.
        let earlier = self.earlier.last().and_then(|part| part.delivery.as_ref());
        let is_delivered = self.outcome == Some(Outcome::Succeeded) && delivery.pushed;
        delivery.branch.is_some()
            && (is_delivered || earlier.is_none_or(|earlier| earlier.commit != delivery.commit))
    }

    /// The URL of the run's pull request.
    pub fn pull_request(&self) -> Option<&str> {
        self.delivery.as_ref()?.pull_request.as_deref()
    }

    /// `main is at 0123456789ab`, if the run has a branch or the agent's commits have landed.
    pub fn describe_commits(&self) -> Option<String> {
        let delivery = self.delivery.as_ref()?;
        let commit = head(delivery.commit.as_ref()?, SHORT_COMMIT);
        let pushed = if delivery.pushed { ", and pushed" } else { "" };
        Some(format!("{} is at {commit}{pushed}", delivery.branch.as_deref().unwrap_or("HEAD")))
    }

    /// How long until the deadline of a run whose clocks are going.
    pub fn time_left(&self, now: Timestamp) -> Option<Duration> {
        if self.state != State::Running || self.activity == Some(Activity::Quota) {
            return None;
        }
        let seconds = self.deadline?.saturating_sub(now.as_second());
        Some(Duration::from_secs(seconds.try_into().unwrap_or(0)))
    }
}
