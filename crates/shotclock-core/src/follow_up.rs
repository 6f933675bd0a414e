//! Follow-ups: more work on a run whose work has passed.
//!
//! Each follow-up begins a new *part* of the run. The record's `changes` and `delivery` are those of the latest part,
//! and the parts before it are kept as they passed, so one that fails takes nothing from them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::job::Job;
use crate::journal::{Changes, Delivery};
use crate::views::record::Record;

/// What a follow-up starts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StartingPoint {
    /// The workspace as it is now. The follow-up's change is only what it adds.
    Folder,
    /// The earlier start plus the earlier change. The follow-up's change takes the place of that one.
    Base,
}

/// Which part of its run a change is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    /// How many parts came before it.
    pub index: usize,
    /// The index of the part that took the start which it is measured from.
    pub start: usize,
}

impl Part {
    pub fn next(self, from: StartingPoint) -> Self {
        let index = self.index + 1;
        match from {
            StartingPoint::Folder => Self { index, start: index },
            StartingPoint::Base => Self { index, start: self.start },
        }
    }

    /// Whether its change takes the place of the part's before it.
    pub fn replaces_the_last(self) -> bool {
        self.start < self.index
    }
}

/// Work that had passed its checks when a follow-up began.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct EarlierPart {
    pub changes: Option<Changes>,
    /// Absent if the agent worked in the folder itself.
    pub delivery: Option<Delivery>,
}

impl EarlierPart {
    pub fn is_applied(&self) -> bool {
        self.delivery.as_ref().is_some_and(|delivery| delivery.applied)
    }

    pub fn is_empty(&self) -> bool {
        self.changes.as_ref().is_none_or(|changes| changes.files == 0 && changes.refs == 0)
    }

    /// Whether it has a change that has reached no folder and no branch.
    pub fn is_undelivered(&self) -> bool {
        let has_gone_nowhere = |delivery: &Delivery| !delivery.applied && delivery.branch.is_none();
        !self.is_empty() && self.delivery.as_ref().is_some_and(has_gone_nowhere)
    }

    /// `3 files, +10 -2, passed, applied`.
    pub fn describe(&self) -> String {
        let diffstat = self.changes.clone().unwrap_or_default().diffstat();
        match &self.delivery {
            _ if self.is_empty() => format!("{diffstat}, passed"),
            Some(Delivery { applied: true, .. }) => format!("{diffstat}, passed, applied"),
            Some(Delivery { branch: Some(branch), .. }) => format!("{diffstat}, passed, on {branch}"),
            Some(_) => format!("{diffstat}, passed, not applied"),
            None => format!("{diffstat}, passed"),
        }
    }
}

/// How a run stands whose latest part has passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pass {
    /// Its copy has been freed, so a follow-up needs a new one.
    Succeeded,
    /// Its delivery or its `on_success` has failed, and its copy is as the agent left it.
    Undelivered,
}

/// What a follow-up starts from, on the run of `record`, which has succeeded.
pub fn starting_point(job: &Job, record: &Record) -> StartingPoint {
    let has_changed_anything =
        record.is_applied().is_some() || !record.earlier.iter().all(EarlierPart::is_empty);
    // A clone's change is always given whole, whatever has been applied.
    let needs_the_whole = job.checkout.is_some() && has_changed_anything;
    if job.is_private() && (needs_the_whole || record.is_applied() == Some(false)) {
        StartingPoint::Base
    } else {
        StartingPoint::Folder
    }
}
