//! Counters over the runs that end. None is labelled by a run, or by anything else that a user can make up.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;

use jiff::Timestamp;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use shotclock_core::outcome::{Outcome, Reason};
use shotclock_core::usage::Usage;
use shotclock_core::views::record::Record;

use crate::blocking::lock;

const DURATION_BUCKET_SECONDS: [f64; 11] =
    [1.0, 10.0, 30.0, 60.0, 120.0, 300.0, 600.0, 1200.0, 2700.0, 7200.0, 28800.0];

type Labels = Vec<(&'static str, String)>;

/// One metric for each set of labels.
pub(crate) type Labelled<M> = Family<Labels, M>;

/// Sums over the runs that have ended while this server was up, so that pruning makes no counter fall.
pub(crate) struct Totals {
    since: Timestamp,
    pub runs: Labelled<Counter>,
    pub durations: Histogram,
    pub tokens: Labelled<Counter>,
    pub cost_usd: Counter<f64, AtomicU64>,
    pub runs_of_unknown_cost: Counter,
    /// What each run had used at its last ending, so that its next adds only the rest.
    counted: Mutex<HashMap<String, Usage>>,
}

impl Totals {
    pub(super) fn since(since: Timestamp) -> Self {
        let runs = Labelled::<Counter>::default();
        // A series that begins above zero hides its first increase.
        for outcome in Outcome::ALL {
            _ = runs.get_or_create(&ending_labels(outcome, None));
        }
        Self {
            since,
            runs,
            durations: Histogram::new(DURATION_BUCKET_SECONDS),
            tokens: Labelled::default(),
            cost_usd: Counter::default(),
            runs_of_unknown_cost: Counter::default(),
            counted: Mutex::default(),
        }
    }

    /// Adds the run, if it has ended since the server started.
    pub(super) fn count(&self, record: &Record) {
        let (Some(outcome), Some(ended)) = (record.outcome, record.ended) else {
            return;
        };
        let before = lock(&self.counted).insert(record.run.clone(), record.usage);
        if ended < self.since {
            return;
        }
        self.runs.get_or_create(&ending_labels(outcome, record.reason)).inc();
        self.durations.observe(record.duration(ended).as_secs_f64());
        let usage = record.usage.since(before.unwrap_or_default());
        if let Some(cost) = usage.cost_usd {
            self.cost_usd.inc_by(cost);
        }
        if !record.is_cost_known() {
            self.runs_of_unknown_cost.inc();
        }
        for (kind, count) in [
            ("input", usage.input_tokens),
            ("output", usage.output_tokens),
            ("cache_read", usage.cache_read_tokens),
            ("cache_write", usage.cache_write_tokens),
        ] {
            self.tokens.get_or_create(&vec![("kind", kind.into())]).inc_by(count);
        }
    }

    /// The run has been deleted.
    pub(super) fn forget(&self, run: &str) {
        lock(&self.counted).remove(run);
    }
}

fn ending_labels(outcome: Outcome, reason: Option<Reason>) -> Labels {
    let reason = reason.map(|reason| reason.to_string()).unwrap_or_default();
    vec![("outcome", outcome.to_string()), ("reason", reason)]
}
