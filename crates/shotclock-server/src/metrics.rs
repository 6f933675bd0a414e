//! Prometheus metrics. None is labelled by a run, or by anything else that a user can make up.

use std::sync::atomic::AtomicU64;

use jiff::Timestamp;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;
use shotclock_core::outcome::Outcome;
use shotclock_core::views::record::{Record, State};

use crate::App;

pub(crate) const MEDIA_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const SECONDS: [f64; 11] = [1.0, 10.0, 30.0, 60.0, 120.0, 300.0, 600.0, 1200.0, 2700.0, 7200.0, 28800.0];

type By<M> = Family<Vec<(&'static str, String)>, M>;

/// Sums over the runs that have ended while this server was up, so that pruning makes no counter fall.
pub(crate) struct Endings {
    since: Timestamp,
    runs: By<Counter>,
    durations: Histogram,
    tokens: By<Counter>,
    cost: Counter<f64, AtomicU64>,
}

fn ending(outcome: Outcome, reason: String) -> Vec<(&'static str, String)> {
    vec![("outcome", outcome.to_string()), ("reason", reason)]
}

impl Endings {
    pub fn since(since: Timestamp) -> Self {
        let (runs, tokens, cost): (By<Counter>, _, _) = Default::default();
        // A series that begins above zero hides its first increase.
        Outcome::ALL.into_iter().for_each(|outcome| _ = runs.get_or_create(&ending(outcome, String::new())));
        Self { since, runs, durations: Histogram::new(SECONDS), tokens, cost }
    }

    pub fn count(&self, record: &Record) {
        let Some((outcome, ended)) =
            record.outcome.zip(record.ended).filter(|(_, ended)| *ended >= self.since)
        else {
            return;
        };
        self.runs
            .get_or_create(&ending(
                outcome,
                record.reason.map(|reason| reason.to_string()).unwrap_or_default(),
            ))
            .inc();
        self.durations.observe(record.duration(ended).as_secs_f64());
        let usage = record.usage;
        self.cost.inc_by(usage.cost_usd.unwrap_or_default());
        for (kind, count) in [
            ("input", usage.input_tokens),
            ("output", usage.output_tokens),
            ("cache_read", usage.cache_read_tokens),
            ("cache_write", usage.cache_write_tokens),
        ] {
            self.tokens.get_or_create(&vec![("kind", kind.into())]).inc_by(count);
        }
    }
}

pub(crate) fn render(app: &App) -> String {
    let (rows, states, mut registry) =
        (app.index.current(), By::<Gauge>::default(), Registry::with_prefix("shotclock"));
    for state in State::ALL {
        let count = rows.before(None).filter(|row| row.record.state == state).count();
        states.get_or_create(&vec![("state", state.to_string())]).set(count as i64);
    }
    let (Endings { runs, durations, tokens, cost, .. }, gauge) =
        (&app.index.endings, |count: usize| ConstGauge::new(count as i64));
    registry.register("runs", "Stored runs", states);
    registry.register("max_runs", "The most runs that the queue lets run at once", gauge(app.max_runs));
    registry.register("approvals_pending", "Requests that wait for a person", gauge(rows.pending()));
    registry.register("streams", "Open event streams", gauge(app.slots.in_use()));
    registry.register("runs_ended", "Runs that have ended", runs.clone());
    registry.register("run_duration_seconds", "How long ended runs took", durations.clone());
    registry.register("tokens", "Tokens of ended runs", tokens.clone());
    registry.register("cost_usd", "The known cost of ended runs", cost.clone());
    let mut text = String::new();
    _ = prometheus_client::encoding::text::encode(&mut text, &registry);
    text
}
