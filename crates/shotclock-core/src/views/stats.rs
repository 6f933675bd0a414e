//! What a group of runs says about the job and the agent that made them.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::record::{CostSum, Record};
use crate::batch::Balance;
use crate::outcome::Outcome;
use crate::time::percentile;

/// How many standard deviations hold 95% of a normal distribution.
const Z: f64 = 1.959_964;

/// The figures of some runs that have ended.
#[derive(Debug, Serialize)]
pub struct Stats {
    pub runs: usize,
    pub outcomes: BTreeMap<Outcome, usize>,
    /// Counts of `outcome/reason`.
    pub reasons: BTreeMap<String, usize>,
    /// The runs that were not skipped, cancelled or stopped by their batch's budget.
    pub tried: usize,
    pub succeeded: usize,
    /// `None` if no run was tried.
    pub pass_rate: Option<f64>,
    /// The 95% Wilson interval of that.
    pub pass_rate_interval: Option<[f64; 2]>,
    pub seconds: Spread,
    /// `None` unless the cost of every run is known.
    pub cost_usd: Option<f64>,
    pub known_cost_usd: Option<f64>,
    pub runs_of_unknown_cost: usize,
    /// Over the runs whose cost is known.
    pub mean_cost_usd: Option<f64>,
    /// What all runs have cost, failures too, for each that succeeded.
    pub cost_per_success_usd: Option<f64>,
    #[serde(skip)]
    pub cost: CostSum,
    pub retried: usize,
    /// Retried, and then succeeded.
    pub rescued: usize,
}

/// How long the runs took, in seconds.
#[derive(Debug, Serialize)]
pub struct Spread {
    pub median: f64,
    pub p90: f64,
    pub max: f64,
}

impl Spread {
    fn of(records: &[Record]) -> Self {
        let mut durations: Vec<_> = records.iter().map(|record| record.duration(record.started)).collect();
        durations.sort();
        let seconds = |percent| percentile(&durations, percent).as_millis() as f64 / 1000.0;
        Self { median: seconds(50), p90: seconds(90), max: seconds(100) }
    }
}

impl Stats {
    pub fn of(records: &[Record]) -> Self {
        let mut outcomes = BTreeMap::new();
        let mut reasons = BTreeMap::new();
        let mut retried = 0;
        let mut rescued = 0;
        for record in records {
            if let Some(outcome) = record.outcome {
                *outcomes.entry(outcome).or_default() += 1;
            }
            if record.reason.is_some() {
                *reasons.entry(record.status()).or_default() += 1;
            }
            if record.iterations > 1 {
                retried += 1;
                if record.outcome == Some(Outcome::Succeeded) {
                    rescued += 1;
                }
            }
        }
        let passed = outcomes.get(&Outcome::Succeeded).copied().unwrap_or(0);
        let tried = records.iter().filter(|record| has_had_its_chance(record)).count();
        let cost = CostSum::of(records);
        Self {
            runs: records.len(),
            outcomes,
            reasons,
            tried,
            succeeded: passed,
            pass_rate: (tried > 0).then(|| passed as f64 / tried as f64),
            pass_rate_interval: (tried > 0).then(|| wilson_interval(passed as f64, tried as f64)),
            seconds: Spread::of(records),
            cost_usd: cost.total(),
            known_cost_usd: cost.known(),
            runs_of_unknown_cost: cost.unknown_runs(),
            mean_cost_usd: cost.mean(),
            cost_per_success_usd: cost.total().filter(|_| passed > 0).map(|total| total / passed as f64),
            cost,
            retried,
            rescued,
        }
    }

    /// The cheaper success comes first, and one of unknown cost last.
    pub fn cmp_by_price(&self, other: &Self) -> Ordering {
        let price = |stats: &Self| stats.cost_per_success_usd.unwrap_or(f64::INFINITY);
        price(self).total_cmp(&price(other))
    }

    /// Such as `7/9 78%`.
    pub fn describe_passes(&self) -> Option<String> {
        Some(format!("{}/{} {:.0}%", self.succeeded, self.tried, self.pass_rate? * 100.0))
    }

    /// Such as `45-94%`.
    pub fn describe_interval(&self) -> Option<String> {
        self.pass_rate_interval.map(|[low, high]| format!("{:.0}-{:.0}%", low * 100.0, high * 100.0))
    }
}

fn has_had_its_chance(record: &Record) -> bool {
    !matches!(record.outcome, Some(Outcome::Skipped | Outcome::Cancelled)) && !Balance::has_stopped(record)
}

/// Unlike the usual interval, this one is right for a few runs, and for a rate of none or all.
fn wilson_interval(passed: f64, tried: f64) -> [f64; 2] {
    let scale = tried + Z * Z;
    let centre = (passed + Z * Z / 2.0) / scale;
    let half = Z * (passed * (tried - passed) / tried + Z * Z / 4.0).sqrt() / scale;
    [centre - half, centre + half].map(|bound| (bound.clamp(0.0, 1.0) * 1e4).round() / 1e4)
}

/// The runs that have the same value for each of some fields.
#[derive(Debug, Serialize)]
pub struct Group {
    /// The job's name, if all of them have the same.
    pub name: Option<String>,
    /// Their value for each field.
    pub by: BTreeMap<String, Option<String>>,
    #[serde(flatten)]
    pub stats: Stats,
}

impl Group {
    /// The groups of the runs that have ended, in the order of their values.
    pub fn all(records: Vec<Record>, fields: &[String]) -> Vec<Self> {
        let mut by_values: BTreeMap<Vec<_>, Vec<Record>> = BTreeMap::new();
        for record in records.into_iter().filter(|record| record.ended.is_some()) {
            let values = fields.iter().map(|field| group_of(&record, field)).collect();
            by_values.entry(values).or_default().push(record);
        }
        let group = |(values, records): (Vec<_>, Vec<Record>)| Self {
            name: records[0].name.clone().filter(|_| records.iter().all(|it| it.name == records[0].name)),
            by: fields.iter().cloned().zip(values).collect(),
            stats: Stats::of(&records),
        };
        by_values.into_iter().map(group).collect()
    }
}

/// The keys that the batches of `records` vary.
pub fn varied_keys(records: &[Record]) -> Vec<String> {
    let items = records.iter().filter_map(|record| record.item.as_ref());
    BTreeSet::from_iter(items.flat_map(|item| item.vary.keys())).into_iter().cloned().collect()
}

/// What `record` has for `field`: `name`, `agent`, `model`, `batch`, a key that its batch varies, or a column.
///
/// A run counts for the agent that it began with, since its fallbacks are part of that choice.
pub fn group_of(record: &Record, field: &str) -> Option<String> {
    let first = record.attempts.first();
    let of_the_item = |name: &str| {
        let item = record.item.as_ref()?;
        item.vary.get(name).or(item.values.get(name)).cloned()
    };
    match field {
        "name" => record.name.clone(),
        "batch" => record.batch.clone(),
        "agent" => first.map_or(record.agent, |first| first.agent).map(|kind| kind.to_string()),
        // An agent names its model in its own way, and only once it has started.
        "model" => {
            of_the_item("agent.model").or_else(|| first.map_or(&record.model, |first| &first.model).clone())
        }
        _ => of_the_item(field),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_is_wilsons() {
        // From Newcombe, "Two-sided confidence intervals for the single proportion" (1998), table I.
        assert_eq!(wilson_interval(81.0, 263.0), [0.2553, 0.3662]);
        assert_eq!(wilson_interval(0.0, 20.0), [0.0, 0.1611]);
        assert_eq!(wilson_interval(1.0, 29.0), [0.0061, 0.1718]);
    }
}
