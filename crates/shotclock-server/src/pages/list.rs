//! The list of runs.

use std::sync::Arc;

use askama::Template;
use axum::Extension;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use jiff::Timestamp;
use shotclock_client::api::Filter;
use shotclock_core::job::Kind;
use shotclock_core::time::{ago, brief, clock};
use shotclock_core::views::record;

use super::drawing::tone;
use super::frame::{Frame, respond};
use super::history::History;
use super::search::Search;
use crate::access::Role;
use crate::blocking::blocking;
use crate::http::problem::Result;
use crate::http::state::{App, SharedApp};
use crate::index::{Row, Rows};

/// One page of runs, with the charts of all that match its filter.
#[derive(Template)]
#[template(path = "list.html")]
struct ListPage {
    frame: Frame,
    query: Search,
    counts: Vec<StateCount>,
    history: Option<History>,
    rows: Vec<Arc<Row>>,
    /// The address of the next page.
    older: Option<String>,
    now: Timestamp,
}

/// How many runs are in one state.
struct StateCount {
    state: record::State,
    runs: usize,
}

impl ListPage {
    fn read(app: &App, frame: Frame, query: Search) -> Result<Self> {
        let now = Timestamp::now();
        let all = app.index.approximate();
        let matches = query.matcher();
        let page = all.page(&Filter { cursor: query.cursor.clone(), ..Filter::default() }, |row| {
            matches(&row.record)
        })?;
        let history =
            History::of(all.newest_first().map(|row| &row.record).filter(|record| matches(record)), now);
        let counts = count_unended(&all);
        drop((all, matches));

        let older = page.rows.last().filter(|_| page.has_more).map(|last| query.url_after(last.cursor()));
        Ok(Self { frame, query, counts, history, rows: page.rows, older, now })
    }

    /// The text of a row's Time column.
    fn time_of(&self, row: &Row) -> String {
        if let Some(left) = row.record.time_left(self.now) {
            return format!("{} left", clock(left));
        }
        match row.record.state {
            record::State::Waiting | record::State::Parked => "paused".into(),
            record::State::Queued => "-".into(),
            record::State::Running | record::State::Ended => brief(row.record.duration(self.now)),
        }
    }
}

fn count_unended(rows: &Rows) -> Vec<StateCount> {
    let mut counts = Vec::new();
    for state in record::State::ALL {
        if state != record::State::Ended {
            let runs = rows.unended().filter(|row| row.record.state == state).count();
            counts.push(StateCount { state, runs });
        }
    }
    counts
}

pub(super) async fn page(
    State(app): State<SharedApp>,
    Extension(role): Extension<Role>,
    headers: HeaderMap,
    Query(query): Query<Search>,
) -> Result<Response> {
    blocking(move || {
        let frame = Frame::new(&app, role, "runs", &headers);
        Ok(respond(StatusCode::OK, &ListPage::read(&app, frame, query)?))
    })
    .await
}
