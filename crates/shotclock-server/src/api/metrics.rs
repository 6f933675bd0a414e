//! Prometheus metrics.

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use shotclock_core::views::record;

use crate::blocking::blocking;
use crate::http::state::{App, SharedApp};
use crate::index::Labelled;

const MEDIA_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(super) async fn scrape(State(app): State<SharedApp>) -> impl IntoResponse {
    ([(CONTENT_TYPE, MEDIA_TYPE)], blocking(move || render(&app)).await)
}

fn render(app: &App) -> String {
    let rows = app.index.current();
    let by_state = Labelled::<Gauge>::default();
    for state in record::State::ALL {
        let count = rows.newest_first().filter(|row| row.record.state == state).count();
        by_state.get_or_create(&vec![("state", state.to_string())]).set(count as i64);
    }

    let totals = &app.index.totals;
    let mut registry = Registry::with_prefix("shotclock");
    registry.register("runs", "Stored runs", by_state);
    registry.register("max_runs", "The most runs that the queue lets run at once", gauge(app.max_runs));
    registry.register("approvals_pending", "Requests that wait for a person", gauge(rows.pending()));
    registry.register("streams", "Open event streams", gauge(app.slots.in_use()));
    registry.register("runs_ended", "Runs that have ended", totals.runs.clone());
    registry.register("run_duration_seconds", "How long ended runs took", totals.durations.clone());
    registry.register("tokens", "Tokens of ended runs", totals.tokens.clone());
    registry.register("cost_usd", "The known cost of ended runs", totals.cost_usd.clone());
    let help = "Ended runs whose cost is unknown, wholly or in part";
    registry.register("runs_of_unknown_cost", help, totals.runs_of_unknown_cost.clone());

    let mut text = String::new();
    _ = prometheus_client::encoding::text::encode(&mut text, &registry);
    text
}

fn gauge(count: usize) -> ConstGauge<i64> {
    ConstGauge::new(count as i64)
}
