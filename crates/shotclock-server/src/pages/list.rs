//! The list of runs.

use std::sync::Arc;

use askama::Template;
use axum::Extension;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use jiff::Timestamp;
use serde::Deserialize;
use shotclock_client::http::escaped;
use shotclock_core::outcome::Outcome;
use shotclock_core::time::{ago, brief, clock};
use shotclock_core::usage::cost;
use shotclock_core::views::record;

use super::history::History;
use super::{Frame, show, tone};
use crate::access::Role;
use crate::blocking::blocking;
use crate::http::problem::Result;
use crate::http::state::SharedApp;
use crate::index::Row;
use shotclock_client::api::Filter;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Choice {
    /// A state or an outcome.
    status: String,
    name: String,
    cursor: Option<String>,
}

#[derive(Template)]
#[template(path = "list.html")]
struct Page {
    frame: Frame,
    choice: Choice,
    statuses: Vec<String>,
    /// How many runs are in each state but the last.
    counts: Vec<(record::State, usize)>,
    history: Option<History>,
    rows: Vec<Arc<Row>>,
    older: Option<String>,
    now: Timestamp,
}

impl Page {
    fn time_of(&self, row: &Row) -> String {
        match (row.record.time_left(self.now), row.record.state) {
            (Some(left), _) => format!("{} left", clock(left)),
            (None, record::State::Waiting | record::State::Parked) => "paused".into(),
            (None, record::State::Queued) => "-".into(),
            (None, _) => brief(row.duration(self.now)),
        }
    }
}

pub(super) async fn page(
    State(app): State<SharedApp>,
    Extension(role): Extension<Role>,
    headers: HeaderMap,
    Query(choice): Query<Choice>,
) -> Result<Response> {
    let filter = Filter {
        state: record::State::ALL.into_iter().find(|state| state.to_string() == choice.status),
        outcome: Outcome::ALL.into_iter().find(|outcome| outcome.to_string() == choice.status),
        name: Some(choice.name.trim().to_owned()).filter(|name| !name.is_empty()),
        cursor: choice.cursor.clone(),
        ..Filter::default()
    };
    blocking(move || {
        let (frame, now) = (Frame::new(&app, role, "runs", &headers), Timestamp::now());
        let all = app.index.approximate();
        let page = all.page(&filter)?;
        let (rows, has_more) = (page.rows, page.has_more);
        let unended = record::State::ALL.into_iter().filter(|state| *state != record::State::Ended);
        let counts = unended
            .map(|state| (state, all.unended().filter(|row| row.record.state == state).count()))
            .collect();
        let history =
            History::of(all.newest_first().filter(|row| row.matches(&filter)).map(|row| &row.record), now);
        drop(all);
        let older = rows.last().filter(|_| has_more).map(|last| {
            format!(
                "/?status={}&name={}&cursor={}",
                escaped(&choice.status),
                escaped(&choice.name),
                last.cursor()
            )
        });
        let statuses = record::State::ALL
            .map(|state| state.to_string())
            .into_iter()
            .chain(Outcome::ALL.map(|outcome| outcome.to_string()))
            .collect();
        Ok(show(StatusCode::OK, &Page { frame, choice, statuses, counts, history, rows, older, now }))
    })
    .await
}
