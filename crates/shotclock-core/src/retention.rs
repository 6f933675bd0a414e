//! Which runs `prune` takes, and what it reports. The comments are the OpenAPI document's descriptions.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::follow_up::EarlierPart;
use crate::outcome::{Outcome, Reason};
use crate::time::Period;
use crate::views::record::Record;

/// What to remove. With neither `older_than` nor `max_bytes`, that is nothing.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Prune {
    /// Remove what ended at least this long ago, such as `30d`.
    pub older_than: Option<Period>,
    /// Remove spare copies, and then the oldest runs, until the state folder takes no more than this. If what
    /// has to stay is larger, it is not counted.
    pub max_bytes: Option<u64>,
    /// Keep the records, and remove only the private folders.
    pub private_only: bool,
    /// Remove undelivered work too.
    pub force: bool,
    /// Remove nothing, and say what would go.
    pub dry_run: bool,
}

impl Prune {
    /// Whether something of this age is to go, while the state folder takes `total_bytes`.
    pub fn takes(&self, age: Duration, total_bytes: u64) -> bool {
        self.older_than.is_some_and(|limit| age >= limit.0) || self.is_exceeded_by(total_bytes)
    }

    pub fn is_exceeded_by(&self, total_bytes: u64) -> bool {
        self.max_bytes.is_some_and(|limit| total_bytes > limit)
    }

    /// Measuring reads every folder, so it is done only where it is asked for.
    pub fn needs_sizes(&self) -> bool {
        self.dry_run || self.max_bytes.is_some()
    }
}

/// What was removed, or would be in a dry run.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Pruned {
    /// The runs, the oldest first.
    pub runs: Vec<Removed>,
    /// The spare copies of workspaces.
    pub spares: Vec<Removed>,
    /// The clones of `[checkout]` runs that were kept for their undelivered work, by the run's id.
    pub clones: Vec<Removed>,
    /// The runs that were kept for their undelivered work.
    pub undelivered: Vec<String>,
    /// Why each other run that was due has to stay.
    pub kept: Vec<String>,
    /// What could not be removed, and why.
    pub failures: Vec<String>,
    /// What the state folder takes afterwards. It is measured only in a dry run and for `max_bytes`.
    pub bytes_left: Option<u64>,
}

/// A run, a clone or a spare copy.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Removed {
    pub id: String,
    /// The disk space that this frees, if it was measured.
    pub bytes: Option<u64>,
}

/// What a run's private folder has of its work.
#[derive(Clone, Copy, Debug)]
pub struct KeptWork {
    /// It has no file, and no branch, tag or stash.
    pub is_empty: bool,
    /// It had earned a success, even if a hook, a fault, a cancel or a kill then took that back.
    pub has_passed: bool,
}

/// Whether the run's work has passed its checks and has reached no folder, branch or hook.
///
/// Work that failed does not count, or a nightly job's failures would be kept for ever.
pub fn has_undelivered_work(record: &Record, work: KeptWork, has_on_success: impl FnOnce() -> bool) -> bool {
    let delivery = record.delivery.clone().unwrap_or_default();
    let is_published = delivery.branch.is_some() || delivery.pull_request.is_some();
    let can_be_applied = !matches!(record.reason, Some(Reason::Tampered | Reason::Audit));
    let has_failed_since = !matches!(record.outcome, Some(Outcome::Succeeded | Outcome::Undelivered));
    if has_failed_since && !delivery.applied && record.earlier.last().is_some_and(EarlierPart::is_undelivered)
    {
        return true;
    }
    if work.is_empty || !can_be_applied {
        return false;
    }
    match record.outcome {
        Some(Outcome::Undelivered) => !delivery.applied,
        Some(Outcome::Succeeded) => !delivery.applied && !is_published && !has_on_success(),
        _ => work.has_passed && !delivery.applied,
    }
}
