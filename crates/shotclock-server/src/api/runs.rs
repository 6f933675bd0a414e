//! Listing, reading, checking and deleting runs.

use std::time::Duration;

use axum::Json;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use shotclock_client::api::{Approvals, Audit, Filter, MAX_WAIT_SECONDS, Pending, Runs, WaitQuery};
use shotclock_client::control;
use shotclock_core::retention::{Prune, Pruned};
use shotclock_core::views::record::{self, Record};
use shotclock_runner::offline;
use shotclock_store::{Home, RunFolder};
use tokio::time::{Instant, timeout_at};

use crate::blocking::blocking;
use crate::http::extract::{JsonBody, PathParams, RunInPath};
use crate::http::problem::{Problem, Result};
use crate::http::state::{App, SharedApp};
use crate::index::Row;

/// A page ends early once its summaries come to this.
const MAX_PAGE_BYTES: usize = 8 << 20;
const RUNNER_POLL_INTERVAL: Duration = Duration::from_millis(10);

pub(super) async fn list(State(app): State<SharedApp>, Query(filter): Query<Filter>) -> Result<Json<Runs>> {
    blocking(move || read_page(&app, &filter)).await.map(Json)
}

fn read_page(app: &App, filter: &Filter) -> Result<Runs> {
    let page = app.index.current().page(filter, |_| true)?;
    let mut runs = Vec::new();
    let mut summary_bytes = 0;
    for (index, row) in page.rows.iter().enumerate() {
        if let Some(record) = full_record(app, row) {
            summary_bytes += record.summary.as_ref().map_or(0, String::len);
            runs.push(record);
        }
        let is_last = index + 1 == page.rows.len();
        let has_next_page = if is_last { page.has_more } else { summary_bytes > MAX_PAGE_BYTES };
        if has_next_page {
            return Ok(Runs { runs, next: Some(row.cursor()) });
        }
    }
    Ok(Runs { runs, next: None })
}

/// `None` if the run has been removed or damaged since its row was read. The index logs the damage.
fn full_record(app: &App, row: &Row) -> Option<Record> {
    let folder = app.home.get(&row.record.run)?;
    control::reconciled_record(&folder).ok()
}

pub(super) async fn show(
    State(app): State<SharedApp>,
    RunInPath(folder): RunInPath,
    Query(query): Query<WaitQuery>,
) -> Result<Json<Record>> {
    if let Some(seconds) = query.wait {
        if seconds > MAX_WAIT_SECONDS {
            return Err(Problem::bad_request(format!("`wait` is at most {MAX_WAIT_SECONDS} seconds")));
        }
        wait_for_rest(&app, &folder, Duration::from_secs(seconds)).await;
    }
    Ok(Json(read_record(folder).await?))
}

pub(crate) async fn read_record(folder: RunFolder) -> shotclock_store::Result<Record> {
    blocking(move || control::reconciled_record(&folder)).await
}

/// Returns once the run has ended or parked and its runner is gone, or else after `timeout`.
pub(super) async fn wait_for_rest(app: &App, folder: &RunFolder, timeout: Duration) {
    let deadline = Instant::now() + timeout;
    let mut changes = app.index.subscribe(folder);
    while folder.read_result().is_none_or(|record| record.state == record::State::Queued) {
        let Ok(Ok(())) = timeout_at(deadline, changes.changed()).await else {
            break;
        };
    }
    // No event tells of the end of the runner's `on_end` hook.
    while folder.is_live() && Instant::now() < deadline {
        tokio::time::sleep(RUNNER_POLL_INTERVAL).await;
    }
}

pub(super) async fn approvals(State(app): State<SharedApp>) -> Json<Approvals> {
    Json(Approvals { approvals: blocking(move || pending_requests(&app)).await })
}

/// Every request that waits for a person, those of the oldest run first. It blocks.
fn pending_requests(app: &App) -> Vec<Pending> {
    waiting_runs(app).flat_map(Pending::all_of).collect()
}

/// The records of the runs that have such a request, the oldest first. It blocks.
pub(crate) fn waiting_runs(app: &App) -> impl Iterator<Item = Record> {
    let rows: Vec<_> = app.index.current().unended().filter(|row| row.pending > 0).cloned().collect();
    rows.into_iter().filter_map(|row| full_record(app, &row))
}

pub(super) async fn audit(RunInPath(folder): RunInPath) -> Json<Audit> {
    Json(blocking(move || Audit::of(&folder)).await)
}

/// Takes no prefix, with which a repeated request could find another run.
pub(super) async fn delete(State(app): State<SharedApp>, params: PathParams) -> Result<StatusCode> {
    let id = params.get("id");
    let Some(folder) = app.home.get(id) else {
        return Err(Problem::not_found(format!("no run has the whole id {id:?}")));
    };
    let home = app.home.clone();
    let remove = move || {
        recover_deliveries(&home);
        if let Err(error) = offline::announce::finish(&home, &folder) {
            tracing::warn!("{error}");
        }
        home.remove_if_ended(&folder)
    };
    if !blocking(remove).await? {
        return Err(Problem::conflict(format!("run {id} has not ended; cancel it first")));
    }
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn prune(
    State(app): State<SharedApp>,
    JsonBody(options): JsonBody<Prune>,
) -> Result<Json<Pruned>> {
    let prune = move || {
        recover_deliveries(&app.home);
        offline::prune(&app.home, &options)
    };
    Ok(Json(blocking(prune).await?))
}

/// Comes before an apply or a removal, since a run may hold all that can put right an apply whose runner was killed.
pub(super) fn recover_deliveries(home: &Home) {
    for warning in offline::delivery::recover(home) {
        tracing::warn!("{warning}");
    }
}
