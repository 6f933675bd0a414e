//! The labelled figures under a heading.

use jiff::Timestamp;
use shotclock_core::text::one_line;
use shotclock_core::time::{brief, from_seconds};
use shotclock_core::views::record::{Record, State};

const MAX_DELIVERY_BYTES: usize = 400;
const MAX_MODEL_BYTES: usize = 100;
/// A shorter pause, or wait in the queue, is not worth a fact.
const MIN_WAIT_SECONDS: f64 = 0.5;

#[derive(Clone)]
pub(super) struct Fact {
    pub name: &'static str,
    pub value: String,
}

impl Fact {
    pub fn known(facts: impl IntoIterator<Item = (&'static str, Option<String>)>) -> Vec<Self> {
        facts.into_iter().filter_map(|(name, value)| Some(Self { name, value: value? })).collect()
    }

    pub fn of_run(record: &Record, now: Timestamp) -> Vec<Self> {
        let wait = |seconds: f64| (seconds >= MIN_WAIT_SECONDS).then(|| brief(from_seconds(seconds)));
        let iterations = format!("{} of {}", record.iterations, record.max_iterations.max(record.iterations));
        let tokens = Vec::from_iter(record.usage.describe_tokens()).join(", ").replace(" tokens", "");
        Self::known([
            (if record.state == State::Ended { "Took" } else { "So far" }, Some(brief(record.duration(now)))),
            ("Iteration", (record.iterations > 0).then_some(iterations)),
            ("Cost", record.usage.cost_usd.map(|_| record.describe_cost())),
            ("Tokens", (!tokens.is_empty()).then_some(tokens)),
            ("Paused", wait(record.seconds.paused)),
            ("Queued", wait(record.seconds.queued)),
            ("Agent", record.agent.map(|agent| agent.to_string())),
            ("Model", record.model.as_ref().map(|model| one_line(model, MAX_MODEL_BYTES))),
            ("Commits", record.describe_commits().map(|commits| one_line(&commits, MAX_DELIVERY_BYTES))),
            ("Sandbox", Some(record.sandbox.to_string())),
            ("Started", Some(record.started.strftime("%Y-%m-%d %H:%M UTC").to_string())),
        ])
    }
}
