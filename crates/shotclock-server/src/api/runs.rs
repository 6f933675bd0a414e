//! Listing, reading, checking and deleting runs.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use shotclock_client::control;
use shotclock_core::views::record::{self, Record};
use shotclock_store::RunFolder;
use tokio::time::{Instant, timeout_at};

use crate::extract::{Found, Named};
use crate::index::{Row, Rows, key_in};
use crate::problem::{Problem, Result};
use crate::{App, Shared, blocking};
use shotclock_client::api::{Audit, Filter, LONGEST_PAGE, LONGEST_WAIT_SECONDS, Patience, Runs};

const USUAL_PAGE: usize = 50;
/// A page ends early once its summaries come to this.
const PAGE_BYTES: usize = 8 << 20;

/// The rows of one page, and whether there are more.
pub(crate) fn page(rows: &Rows, filter: &Filter) -> Result<(Vec<Arc<Row>>, bool)> {
    let limit = filter.limit.unwrap_or(USUAL_PAGE);
    if !(1..=LONGEST_PAGE).contains(&limit) {
        return Err(Problem::bad_request(format!("`limit` must be from 1 to {LONGEST_PAGE}")));
    }
    let unknown = || Problem::bad_request("`cursor` is not the `next` of a page");
    let cursor = filter.cursor.as_deref().map(|cursor| key_in(cursor).ok_or_else(unknown)).transpose()?;
    let mut passing = rows.before(cursor).filter(|row| row.passes(filter));
    Ok((passing.by_ref().take(limit).cloned().collect(), passing.next().is_some()))
}

pub(super) async fn list(State(app): State<Shared>, Query(filter): Query<Filter>) -> Result<Json<Runs>> {
    blocking(move || {
        let (rows, has_more) = page(&app.index.current(), &filter)?;
        let (mut runs, mut bytes, mut rows) = (Vec::new(), 0, rows.iter().peekable());
        while let Some(row) = rows.next() {
            let record =
                app.home.get(&row.record.run).and_then(|folder| control::reconciled_record(&folder).ok());
            bytes += record.as_ref().and_then(|record| record.summary.as_ref()).map_or(0, String::len);
            runs.extend(record);
            if rows.peek().map_or(has_more, |_| bytes > PAGE_BYTES) {
                return Ok(Json(Runs { runs, next: Some(row.cursor()) }));
            }
        }
        Ok(Json(Runs { runs, next: None }))
    })
    .await
}

pub(crate) async fn record_of(folder: RunFolder) -> Result<Record> {
    Ok(blocking(move || control::reconciled_record(&folder)).await?)
}

/// The record once the run has ended or parked and its runner is gone, or else after `patience`.
pub(super) async fn record_at_rest(app: &App, folder: RunFolder, patience: Duration) -> Result<Record> {
    let (mut bell, until) = (app.index.subscribe(&folder), Instant::now() + patience);
    let is_at_rest = || folder.read_result().is_some_and(|record| record.state != record::State::Queued);
    while !is_at_rest() && matches!(timeout_at(until, bell.changed()).await, Ok(Ok(()))) {}
    // Nothing tells of the end of its `on_end` hook.
    while folder.is_live() && Instant::now() < until {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    record_of(folder).await
}

pub(super) async fn show(
    State(app): State<Shared>,
    Found(folder): Found,
    Query(patience): Query<Patience>,
) -> Result<Json<Record>> {
    match patience.wait {
        None => record_of(folder).await,
        Some(seconds @ ..=LONGEST_WAIT_SECONDS) => {
            record_at_rest(&app, folder, Duration::from_secs(seconds)).await
        }
        Some(_) => Err(Problem::bad_request(format!("`wait` is at most {LONGEST_WAIT_SECONDS} seconds"))),
    }
    .map(Json)
}

pub(super) async fn audit(Found(folder): Found) -> Json<Audit> {
    Json(blocking(move || Audit::of(&folder)).await)
}

/// Takes no prefix, with which a repeated request could find another run.
pub(super) async fn delete(State(app): State<Shared>, named: Named) -> Result<StatusCode> {
    let folder = app
        .home
        .get(named.get("id"))
        .ok_or_else(|| Problem::not_found(format!("no run has the whole id {:?}", named.get("id"))))?;
    blocking(move || {
        // Its `on_end` hook may still be running.
        if control::reconciled_record(&folder)?.state != record::State::Ended || folder.is_live() {
            return Err(Problem::conflict(format!("run {} has not ended; cancel it first", folder.id)));
        }
        Ok(folder.remove().map(|()| StatusCode::NO_CONTENT)?)
    })
    .await
}
