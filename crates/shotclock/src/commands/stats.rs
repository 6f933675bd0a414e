//! `shotclock stats`.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use shotclock_core::outcome::Outcome;
use shotclock_core::text::{count, one_line};
use shotclock_core::time::{brief, percentile};
use shotclock_core::usage::{Usage, cost};
use shotclock_core::views::record::Record;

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
    /// Over the runs whose cost is known.
    cost_usd: Option<f64>,
    mean_cost_usd: Option<f64>,
    retried: usize,
    /// Retried, and then succeeded.
    rescued: usize,
}

#[derive(Debug, Serialize)]
struct Spread {
    median: f64,
    p90: f64,
    max: f64,
}

impl Stats {
    fn of(name: Option<String>, records: &[Record]) -> Self {
        let (mut outcomes, mut reasons) = (BTreeMap::new(), BTreeMap::new());
        for record in records {
            record.outcome.into_iter().for_each(|outcome| *outcomes.entry(outcome).or_default() += 1);
            record.reason.into_iter().for_each(|_| *reasons.entry(record.status()).or_default() += 1);
        }
        let mut durations: Vec<Duration> =
            records.iter().map(|record| record.duration(record.started)).collect();
        durations.sort();
        let seconds = |percent| percentile(&durations, percent).as_millis() as f64 / 1000.0;
        let cost_usd = records.iter().map(|record| record.usage).fold(Usage::default(), Usage::plus).cost_usd;
        let priced = records.iter().filter(|record| record.usage.cost_usd.is_some()).count();
        let retried = || records.iter().filter(|record| record.iterations > 1);
        Self {
            name,
            runs: records.len(),
            outcomes,
            reasons,
            seconds: Spread { median: seconds(50), p90: seconds(90), max: seconds(100) },
            cost_usd,
            mean_cost_usd: cost_usd.map(|total| total / priced as f64),
            retried: retried().count(),
            rescued: retried().filter(|record| record.outcome == Some(Outcome::Succeeded)).count(),
        }
    }

    fn render(&self, width: usize) -> String {
        let name = one_line(self.name.as_deref().unwrap_or("(unnamed)"), 100);
        let outcomes = self.outcomes.iter().flat_map(|(outcome, runs)| {
            let prefix = format!("{outcome}/");
            let mut causes: Vec<_> = self
                .reasons
                .iter()
                .filter(|(cause, _)| cause.starts_with(&prefix))
                .map(|(cause, runs)| format!("{runs} {cause}"))
                .collect();
            if causes.is_empty() {
                causes.push(format!("{runs} {outcome}"));
            }
            causes.into_iter().map(|cause| paint(style::of_outcome(Some(*outcome)), cause))
        });
        let Spread { median, p90, max } = self.seconds;
        let durations = [("median", median), ("p90", p90), ("longest", max)]
            .map(|(which, seconds)| format!("{which} {}", brief(Duration::from_secs_f64(seconds))));
        let costs = match self.cost_usd {
            Some(_) => {
                vec![format!("{} in all", cost(self.cost_usd)), format!("{} a run", cost(self.mean_cost_usd))]
            }
            None => vec!["unknown".into()],
        };
        let retries = match self.retried {
            0 => "none needed".into(),
            retried => format!("rescued {} of {} that had one", self.rescued, count(retried, "run")),
        };
        let rows = [
            ("outcomes", outcomes.collect()),
            ("duration", durations.to_vec()),
            ("cost", costs),
            ("retries", vec![retries]),
        ];
        let rows: String = rows.iter().map(|(label, items)| view::labelled(label, items, width)).collect();
        format!("{}  {}\n{rows}", paint(BOLD, name), paint(DIM, count(self.runs, "run")))
    }
}

pub fn stats(json: bool) -> Result<()> {
    let mut by_name: BTreeMap<_, Vec<Record>> = BTreeMap::new();
    for record in site::current()?.records(None)?.0.into_iter().filter(|record| record.ended.is_some()) {
        by_name.entry(record.name.clone()).or_default().push(record);
    }
    let stats: Vec<_> = by_name.into_iter().map(|(name, records)| Stats::of(name, &records)).collect();
    if json {
        return print_json(&stats);
    }
    if stats.is_empty() {
        return Ok(writeln!(anstream::stderr(), "No run has ended yet.")?);
    }
    let width = view::width_of(io::stdout());
    Ok(write!(
        anstream::stdout(),
        "{}",
        stats.iter().map(|stats| stats.render(width)).collect::<Vec<_>>().join("\n")
    )?)
}
