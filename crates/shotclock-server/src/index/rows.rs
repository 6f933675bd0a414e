//! The table of rows, in the order of the runs' starts.

use std::collections::{BTreeMap, HashMap};
use std::ops::Bound;
use std::sync::Arc;

use jiff::Timestamp;
use shotclock_client::api::{Filter, MAX_PAGE_SIZE};
use shotclock_core::views::record::State;

use super::row::{Row, SortKey};

const DEFAULT_PAGE_SIZE: usize = 50;

/// A row for every run.
#[derive(Default)]
pub(crate) struct Rows {
    all: BTreeMap<SortKey, Arc<Row>>,
    /// Kept apart, so that the work of every second does not grow with the runs that have ended.
    unended: BTreeMap<SortKey, Arc<Row>>,
    start_by_id: HashMap<String, Timestamp>,
}

/// Some of the rows that match a filter, the newest first.
pub(crate) struct Page {
    pub rows: Vec<Arc<Row>>,
    pub has_more: bool,
}

/// Why a filter names no page.
#[derive(Debug, thiserror::Error)]
pub(crate) enum PageError {
    #[error("`limit` must be from 1 to {MAX_PAGE_SIZE}")]
    Limit,
    #[error("`cursor` is not the `next` of a page")]
    Cursor,
}

impl Rows {
    pub fn newest_first(&self) -> impl Iterator<Item = &Arc<Row>> {
        self.all.values().rev()
    }

    /// The runs that have not ended, the oldest first.
    pub fn unended(&self) -> impl Iterator<Item = &Arc<Row>> {
        self.unended.values()
    }

    /// How many requests wait for a person, in all runs.
    pub fn pending(&self) -> usize {
        self.unended().map(|row| row.pending).sum()
    }

    /// `is_wanted` narrows what `filter` matches.
    pub fn page(&self, filter: &Filter, is_wanted: impl Fn(&Row) -> bool) -> Result<Page, PageError> {
        let limit = filter.limit.unwrap_or(DEFAULT_PAGE_SIZE);
        if !(1..=MAX_PAGE_SIZE).contains(&limit) {
            return Err(PageError::Limit);
        }
        let end = match &filter.cursor {
            Some(cursor) => Bound::Excluded(SortKey::from_cursor(cursor).ok_or(PageError::Cursor)?),
            None => Bound::Unbounded,
        };
        let older = self.all.range((Bound::Unbounded, end)).rev().map(|(_, row)| row);
        let now = Timestamp::now();
        let mut matching = older.filter(|row| filter.matches(&row.record, now) && is_wanted(row));
        let rows = matching.by_ref().take(limit).cloned().collect();
        Ok(Page { rows, has_more: matching.next().is_some() })
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = &str> {
        self.start_by_id.keys().map(String::as_str)
    }

    pub(super) fn get(&self, id: &str) -> Option<&Arc<Row>> {
        let started = *self.start_by_id.get(id)?;
        self.all.get(&SortKey { started, id: id.into() })
    }

    pub(super) fn remove(&mut self, id: &str) -> Option<Arc<Row>> {
        let key = SortKey { started: self.start_by_id.remove(id)?, id: id.into() };
        self.unended.remove(&key);
        self.all.remove(&key)
    }

    pub(super) fn insert(&mut self, row: Row) {
        let row = Arc::new(row);
        self.start_by_id.insert(row.record.run.clone(), row.record.started);
        if row.record.state != State::Ended {
            self.unended.insert(row.sort_key(), row.clone());
        }
        self.all.insert(row.sort_key(), row);
    }
}
