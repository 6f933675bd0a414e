//! The list of runs.

use std::sync::Arc;

use askama::Template;
use axum::Extension;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use jiff::Timestamp;
use serde::Deserialize;
use shotclock_client::api::Filter;
use shotclock_client::http::escaped;
use shotclock_core::outcome::Outcome;
use shotclock_core::time::{ago, brief, clock};
use shotclock_core::views::record;

use super::drawing::tone;
use super::frame::{Frame, respond};
use super::history::History;
use crate::access::Role;
use crate::blocking::blocking;
use crate::http::problem::Result;
use crate::http::state::{App, SharedApp};
use crate::index::{Row, Rows};

/// What the filter form and the link to older runs send.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ListQuery {
    /// A state or an outcome.
    status: String,
    name: String,
    cursor: Option<String>,
}

impl ListQuery {
    fn to_filter(&self) -> Filter {
        let name = self.name.trim();
        Filter {
            state: record::State::ALL.into_iter().find(|state| state.to_string() == self.status),
            outcome: Outcome::ALL.into_iter().find(|outcome| outcome.to_string() == self.status),
            name: if name.is_empty() { None } else { Some(name.to_owned()) },
            cursor: self.cursor.clone(),
            ..Filter::default()
        }
    }

    fn url_of_page_after(&self, row: &Row) -> String {
        format!("/?status={}&name={}&cursor={}", escaped(&self.status), escaped(&self.name), row.cursor())
    }
}

/// One page of runs, with the charts of all that match its filter.
#[derive(Template)]
#[template(path = "list.html")]
struct ListPage {
    frame: Frame,
    query: ListQuery,
    /// Every state and outcome, for the filter to offer.
    statuses: Vec<String>,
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
    fn read(app: &App, frame: Frame, query: ListQuery) -> Result<Self> {
        let filter = query.to_filter();
        let now = Timestamp::now();
        let all = app.index.approximate();
        let page = all.page(&filter)?;
        let matching = all.newest_first().filter(|row| filter.matches(&row.record, now));
        let history = History::of(matching.map(|row| &row.record), now);
        let counts = count_unended(&all);
        drop(all);

        let older = match page.rows.last() {
            Some(last) if page.has_more => Some(query.url_of_page_after(last)),
            _ => None,
        };
        let mut statuses = Vec::from(record::State::ALL.map(|state| state.to_string()));
        statuses.extend(Outcome::ALL.map(|outcome| outcome.to_string()));
        Ok(Self { frame, query, statuses, counts, history, rows: page.rows, older, now })
    }

    /// The text of a row's Time column.
    fn time_of(&self, row: &Row) -> String {
        if let Some(left) = row.record.time_left(self.now) {
            return format!("{} left", clock(left));
        }
        match row.record.state {
            record::State::Waiting | record::State::Parked => "paused".into(),
            record::State::Queued => "-".into(),
            record::State::Running | record::State::Ended => brief(row.duration(self.now)),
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
    Query(query): Query<ListQuery>,
) -> Result<Response> {
    blocking(move || {
        let frame = Frame::new(&app, role, "runs", &headers);
        Ok(respond(StatusCode::OK, &ListPage::read(&app, frame, query)?))
    })
    .await
}
