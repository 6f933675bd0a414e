//! The list of batches, and one batch's page, served or as a file.

mod grid;
mod plot;

use std::cmp::Reverse;
use std::io;
use std::sync::Arc;

use askama::Template;
use axum::Extension;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use jiff::Timestamp;
use serde::Deserialize;
use shotclock_core::batch::{Phase, Progress};
use shotclock_core::outcome::Outcome;
use shotclock_core::text::count;
use shotclock_core::time::{ago, brief, from_seconds};
use shotclock_core::usage::dollars;
use shotclock_core::views::event_line::Tone;
use shotclock_core::views::record::Record;
use shotclock_runner::batch;

use self::grid::{Grid, Placed};
use self::plot::Comparison;
use super::drawing::{percent, tone};
use super::frame::{Frame, respond};
use crate::access::Role;
use crate::blocking::blocking;
use crate::http::extract::PathParams;
use crate::http::problem::Result;
use crate::http::state::SharedApp;
use crate::index::{Place, Row};

/// About how many runs a served page has.
const RUNS_ON_A_PAGE: usize = 500;
const MAX_BATCHES_SHOWN: usize = 200;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct BatchQuery {
    /// How many of the grid's rows to pass over.
    skip: usize,
    /// Only the rows that have a run which did not succeed.
    failed: bool,
    /// Render the page as `show --html` would.
    file: bool,
}

#[derive(Template)]
#[template(path = "batch.html")]
struct BatchPage<'a> {
    frame: Frame,
    progress: Progress,
    query: BatchQuery,
    comparison: Comparison<'a>,
    /// It has only the rows of this page.
    grid: Grid<'a>,
    /// How many rows there are on all pages.
    rows: usize,
    rows_on_a_page: usize,
}

/// One part of the bar of a batch's items.
struct Segment {
    name: String,
    tone: Tone,
    items: usize,
    x: String,
    width: String,
}

impl<'a> BatchPage<'a> {
    fn new(frame: Frame, progress: Progress, runs: &[Placed<'a>], query: BatchQuery) -> Self {
        let mut grid = Grid::of(runs);
        let comparison = Comparison::of(&grid);
        let runs_in_a_row = runs.len().div_ceil(grid.rows.len().max(1)).max(1);
        let rows_on_a_page =
            if frame.is_file { grid.rows.len() } else { RUNS_ON_A_PAGE.div_ceil(runs_in_a_row) };
        grid.rows.retain(|row| !query.failed || row.has_a_failure());
        let rows = grid.rows.len();
        grid.rows = grid.rows.into_iter().skip(query.skip).take(rows_on_a_page).collect();
        Self { frame, progress, query, comparison, grid, rows, rows_on_a_page }
    }

    fn segments(&self) -> Vec<Segment> {
        let progress = &self.progress;
        let mut parts = Vec::from_iter(progress.standings().map(|(name, outcome, items)| {
            (name, outcome.map_or(Tone::Runner, |outcome| Tone::of(Some(outcome))), items)
        }));
        parts.sort_by_key(|(_, tone, _)| *tone != Tone::Good);
        let at_rest = progress.not_started + progress.outcomes.values().sum::<usize>();
        parts.push(("live", Tone::Busy, progress.items.saturating_sub(at_rest)));
        let share = |items: usize| percent(items as f64 / progress.items as f64);
        let mut before = 0;
        let mut segments = Vec::new();
        for (name, tone, items) in parts.into_iter().filter(|(_, _, items)| *items > 0) {
            segments.push(Segment { name: name.into(), tone, items, x: share(before), width: share(items) });
            before += items;
        }
        segments
    }

    fn share_spent(&self) -> Option<String> {
        Some(percent(self.progress.usage.cost_usd.unwrap_or_default() / self.progress.budget_usd?))
    }

    fn is_running(&self) -> bool {
        self.progress.state == Phase::Running
    }

    fn earlier_skip(&self) -> Option<usize> {
        (self.query.skip > 0).then(|| self.query.skip.saturating_sub(self.rows_on_a_page))
    }

    fn later_skip(&self) -> Option<usize> {
        Some(self.query.skip.saturating_add(self.rows_on_a_page)).filter(|skip| *skip < self.rows)
    }
}

/// The batch's badge.
fn verdict(progress: &Progress) -> (Tone, &'static str) {
    match progress.state {
        Phase::Running => (Tone::Busy, "running"),
        _ if progress.count(Outcome::Succeeded) == progress.items => (Tone::Good, "all succeeded"),
        _ if progress.fine() == progress.items => (Tone::Plain, "none failed"),
        Phase::Interrupted => (Tone::Warn, "interrupted"),
        _ if progress.is_stopped_by_budget => (Tone::Warn, "stopped at its budget"),
        _ if progress.is_cancelled => (Tone::Plain, "cancelled"),
        _ => (Tone::Bad, "not all succeeded"),
    }
}

fn succeeded(progress: &Progress) -> String {
    format!("{} of {}", progress.count(Outcome::Succeeded), count(progress.items, "run"))
}

pub(super) async fn page(
    State(app): State<SharedApp>,
    Extension(role): Extension<Role>,
    params: PathParams,
    headers: HeaderMap,
    Query(query): Query<BatchQuery>,
) -> Result<Response> {
    blocking(move || {
        let folder = batch::find(&app.home, params.get("id"))?;
        let progress = batch::progress(&app.home, &folder)?;
        let is_of_the_batch = |row: &&Arc<Row>| row.record.batch.as_ref() == Some(&folder.id);
        let rows = Vec::from_iter(app.index.current().newest_first().filter(is_of_the_batch).cloned());
        let runs =
            Vec::from_iter(rows.iter().rev().filter_map(|row| Some((&row.record, row.place.as_ref()?))));
        let frame = if query.file { Frame::of_a_file() } else { Frame::new(&app, role, "batches", &headers) };
        Ok(respond(StatusCode::OK, &BatchPage::new(frame, progress, &runs, query)))
    })
    .await
}

/// The batch's page as one file, which has no script and loads nothing. `records` are its runs, the newest first.
pub fn standalone_batch_page(progress: Progress, records: Vec<Record>) -> io::Result<String> {
    let places = Vec::from_iter(records.iter().map(|record| record.item.as_ref().map(Place::of)));
    let placed =
        records.iter().zip(&places).rev().filter_map(|(record, place)| Some((record, place.as_ref()?)));
    let page = BatchPage::new(Frame::of_a_file(), progress, &Vec::from_iter(placed), BatchQuery::default());
    page.render().map_err(io::Error::other)
}

#[derive(Template)]
#[template(path = "batches.html")]
struct ListPage {
    frame: Frame,
    /// Each with the time of its latest ending, the latest first.
    batches: Vec<(Timestamp, Progress)>,
    left_out: usize,
    now: Timestamp,
}

pub(super) async fn list(
    State(app): State<SharedApp>,
    Extension(role): Extension<Role>,
    headers: HeaderMap,
) -> Result<Response> {
    blocking(move || {
        let mut folders = app.home.batches()?;
        folders.sort_by_cached_key(|folder| Reverse(folder.last_written()));
        let mut batches = Vec::new();
        for folder in folders.iter().take(MAX_BATCHES_SHOWN) {
            let time = folder.last_written().and_then(|time| time.try_into().ok());
            batches.extend(time.zip(batch::last_progress(folder)));
        }
        let frame = Frame::new(&app, role, "batches", &headers);
        let left_out = folders.len().saturating_sub(MAX_BATCHES_SHOWN);
        Ok(respond(StatusCode::OK, &ListPage { frame, batches, left_out, now: Timestamp::now() }))
    })
    .await
}
