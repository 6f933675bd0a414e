//! `shotclock stats`.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use shotclock_core::outcome::Outcome;
use shotclock_core::text::{count, one_line};
use shotclock_core::time::{brief, percentile};
use shotclock_core::usage::dollars;
use shotclock_core::views::record::{CostSum, Record};

use super::print_json;
use crate::view::style::{self, BOLD, DIM, paint};
use crate::{site, view};

/// The ended runs of one job name.
#[derive(Debug, Serialize)]
struct Stats {
    name: Option<String>,
    runs: usize,
    outcomes: BTreeMap<Outcome, usize>,
    /// Counts of `outcome/reason`.
    reasons: BTreeMap<String, usize>,
    seconds: Spread,
    /// `None` unless the cost of every run is known.
    cost_usd: Option<f64>,
    known_cost_usd: Option<f64>,
    runs_of_unknown_cost: usize,
    /// Over the runs whose cost is known.
    mean_cost_usd: Option<f64>,
    #[serde(skip)]
    cost: CostSum,
    retried: usize,
    /// Retried, and then succeeded.
    rescued: usize,
}

/// How long the runs took, in seconds.
#[derive(Debug, Serialize)]
struct Spread {
    median: f64,
    p90: f64,
    max: f64,
}

impl Spread {
    fn of(records: &[Record]) -> Self {
        let mut durations: Vec<_> = records.iter().map(|record| record.duration(record.started)).collect();
        durations.sort();
        let seconds = |percent| percentile(&durations, percent).as_millis() as f64 / 1000.0;
        Self { median: seconds(50), p90: seconds(90), max: seconds(100) }
    }

    fn describe(&self) -> [String; 3] {
        let figures = [("median", self.median), ("p90", self.p90), ("longest", self.max)];
        figures.map(|(name, seconds)| format!("{name} {}", brief(Duration::from_secs_f64(seconds))))
    }
}

impl Stats {
    fn of(name: Option<String>, records: &[Record]) -> Self {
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
        let cost = CostSum::of(records);
        Self {
            name,
            runs: records.len(),
            outcomes,
            reasons,
            seconds: Spread::of(records),
            cost_usd: cost.total(),
            known_cost_usd: cost.known(),
            runs_of_unknown_cost: cost.unknown_runs(),
            mean_cost_usd: cost.mean(),
            cost,
            retried,
            rescued,
        }
    }

    fn render(&self, width: usize) -> String {
        let name = one_line(self.name.as_deref().unwrap_or("(unnamed)"), 100);
        let mut text = format!("{}  {}\n", paint(BOLD, name), paint(DIM, count(self.runs, "run")));
        text += &view::labelled("outcomes", &self.describe_outcomes(), width);
        text += &view::labelled("duration", &self.seconds.describe(), width);
        text += &view::labelled("cost", &self.describe_cost(), width);
        text += &view::labelled("retries", &[self.describe_retries()], width);
        text
    }

    /// A count for each reason, or for the outcome where it has none.
    fn describe_outcomes(&self) -> Vec<String> {
        let mut items = Vec::new();
        for (outcome, runs) in &self.outcomes {
            let style = style::of_outcome(Some(*outcome));
            let prefix = format!("{outcome}/");
            let reasons: Vec<_> =
                self.reasons.iter().filter(|(status, _)| status.starts_with(&prefix)).collect();
            if reasons.is_empty() {
                items.push(paint(style, format!("{runs} {outcome}")));
            }
            for (status, runs) in reasons {
                items.push(paint(style, format!("{runs} {status}")));
            }
        }
        items
    }

    fn describe_cost(&self) -> Vec<String> {
        let mut items = vec![self.cost.describe().unwrap_or_else(|| "unknown".into())];
        if let Some(mean) = self.mean_cost_usd {
            let which = if self.runs_of_unknown_cost > 0 { " where known" } else { "" };
            items.push(format!("{} a run{which}", dollars(mean)));
        }
        items
    }

    fn describe_retries(&self) -> String {
        if self.retried == 0 {
            return "none needed".into();
        }
        format!("rescued {} of {} that had one", self.rescued, count(self.retried, "run"))
    }
}

pub fn stats(json: bool) -> Result<()> {
    let (records, _) = site::current()?.records(None)?;
    let mut by_name: BTreeMap<_, Vec<Record>> = BTreeMap::new();
    for record in records {
        if record.ended.is_some() {
            by_name.entry(record.name.clone()).or_default().push(record);
        }
    }
    let stats: Vec<_> = by_name.into_iter().map(|(name, records)| Stats::of(name, &records)).collect();
    if json {
        return print_json(&stats);
    }
    if stats.is_empty() {
        writeln!(anstream::stderr(), "No run has ended yet.")?;
        return Ok(());
    }
    let width = view::width_of(io::stdout());
    let blocks: Vec<_> = stats.iter().map(|stats| stats.render(width)).collect();
    write!(anstream::stdout(), "{}", blocks.join("\n"))?;
    Ok(())
}
