//! What a list needs of a run.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use jiff::Timestamp;
use shotclock_client::api::MAX_LISTED_BYTES;
use shotclock_core::batch::Item;
use shotclock_core::text::one_line;
use shotclock_core::views::record::Record;
use shotclock_store::{RemoteRun, RunFolder};

/// Where a run's runner is, or is to be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Location {
    /// On the server's own machine.
    Local,
    /// In a pod that the server makes.
    Pod,
    /// On the machine of someone else, who started the run and reports it.
    Reported,
    /// The file that would say cannot be read, so the run must not be started anywhere.
    Unknown,
}

impl Location {
    pub(super) fn read(folder: &RunFolder) -> shotclock_store::Result<Self> {
        Ok(match RemoteRun::read(folder)? {
            None => Self::Local,
            Some(remote) if remote.is_ours => Self::Pod,
            Some(_) => Self::Reported,
        })
    }
}

/// One run in the index.
#[derive(Debug)]
pub(crate) struct Row {
    /// The run's record, without the fields that may be large.
    pub record: Record,
    pub place: Option<Place>,
    /// How many of its requests wait for a person.
    pub pending: usize,
    pub location: Location,
    /// The run has a runner, or one is taking it up, or a pod is being made for it.
    pub is_live: bool,
}

/// Where a run stands in its batch's grid.
#[derive(Debug)]
pub(crate) struct Place {
    /// The row's number when the run was made.
    pub row: u32,
    /// A digest of the row's values, which stays when the row is moved.
    pub row_digest: u64,
    pub row_label: String,
    pub variation: String,
}

impl Place {
    pub fn of(item: &Item) -> Self {
        Self {
            row: item.row,
            row_digest: BuildHasherDefault::<DefaultHasher>::default().hash_one(&item.values),
            row_label: item.row_label(),
            variation: item.variation_label(),
        }
    }
}

/// Orders runs by their start.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SortKey {
    pub started: Timestamp,
    pub id: String,
}

impl SortKey {
    /// The inverse of [`Row::cursor`].
    pub fn from_cursor(cursor: &str) -> Option<Self> {
        let (millis, id) = cursor.split_once('_')?;
        let started = Timestamp::from_millisecond(millis.parse().ok()?).ok()?;
        Some(Self { started, id: id.into() })
    }
}

impl Row {
    pub(super) fn new(folder: &RunFolder, record: Record, location: Location) -> Self {
        let is_live = record.has_a_runner() || (!folder.result().exists() && folder.is_live());
        let pending = record.approvals.len();
        let place = record.item.as_ref().map(Place::of);
        let record = Record {
            run: folder.id.clone(),
            name: record.name.as_deref().map(shorten),
            message: record.message.as_deref().map(shorten),
            summary: None,
            turns: Vec::new(),
            approvals: Vec::new(),
            refused: Vec::new(),
            warnings: Vec::new(),
            changes: None,
            at_stop: None,
            chain_head: None,
            session_id: None,
            item: None,
            ..record
        };
        Self { record, place, pending, location, is_live }
    }

    pub(super) fn sort_key(&self) -> SortKey {
        SortKey { started: self.record.started, id: self.record.run.clone() }
    }

    /// The cursor of the page that begins after this row.
    pub fn cursor(&self) -> String {
        format!("{}_{}", self.record.started.as_millisecond(), self.record.run)
    }
}

fn shorten(text: &str) -> String {
    one_line(text, MAX_LISTED_BYTES)
}
