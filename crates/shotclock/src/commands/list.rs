//! `shotclock ls` and `shotclock prune`.

use std::io::{self, Write};

use anyhow::Result;
use jiff::Timestamp;
use shotclock_core::record::Record;
use shotclock_core::time::Period;
use shotclock_runner::control;
use shotclock_store::{Home, RunFolder};

use super::print_json;
use crate::view::style::{self, DIM, PLAIN, WARN, paint};
use crate::view::table::Table;
use crate::view::{self, ago, cost, count};

const NEWEST: usize = 20;

/// The records of `runs`, in their order. One that cannot be read is reported and left out.
pub fn records(runs: &[RunFolder]) -> Vec<Record> {
    let read = |run| {
        let skip = |error| _ = writeln!(anstream::stderr(), "{} {error}", paint(WARN, "warning:"));
        control::record(run).map_err(skip).ok()
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| {
        let shares = runs.chunks(runs.len().div_ceil(cores).max(100));
        let readers: Vec<_> = shares
            .map(|share| scope.spawn(move || share.iter().filter_map(read).collect::<Vec<_>>()))
            .collect();
        readers.into_iter().flat_map(|reader| reader.join().unwrap_or_default()).collect()
    })
}

pub fn ls(all: bool, json: bool) -> Result<()> {
    let home = Home::locate()?;
    let runs = if all || json { home.runs()? } else { home.newest_runs()? };
    let shown = if all || json { runs.len() } else { runs.len().min(NEWEST) };
    let mut records = records(&runs[..shown]);
    records.sort_by_cached_key(|record| std::cmp::Reverse(record.started));
    if json {
        return print_json(&records);
    }
    if records.is_empty() {
        return Ok(writeln!(
            anstream::stderr(),
            "No runs yet. `shotclock init` writes a job to start from."
        )?);
    }
    let now = Timestamp::now();
    let mut table = Table::new(["RUN", "OUTCOME", "NAME", "STARTED", "TOOK", "COST", "ITERATIONS"]);
    for record in &records {
        table.row([
            (PLAIN, record.run.clone()),
            (style::of_outcome(record.outcome), view::verdict(record)),
            (PLAIN, record.name.clone().unwrap_or_else(|| "-".into())),
            (DIM, ago(record.started, now)),
            (PLAIN, view::brief(record.duration(now))),
            (PLAIN, cost(record.usage.cost_usd)),
            (PLAIN, record.iterations.to_string()),
        ]);
    }
    write!(anstream::stdout(), "{}", table.render(view::width_of(io::stdout())))?;
    if shown < runs.len() {
        writeln!(
            anstream::stderr(),
            "{}",
            paint(DIM, format!("{} more; --all lists them", runs.len() - shown))
        )?;
    }
    Ok(())
}

pub fn prune(older_than: Period) -> Result<()> {
    let home = Home::locate()?;
    let cutoff = Timestamp::now() - older_than.0;
    let mut removed = 0;
    for record in
        records(&home.runs()?).iter().filter(|record| record.ended.is_some_and(|ended| ended <= cutoff))
    {
        let run = home.find(&record.dir.file_name().unwrap_or_default().to_string_lossy())?;
        // Its `on_end` hook may still be running.
        if !run.is_live() {
            run.remove()?;
            removed += 1;
        }
    }
    Ok(writeln!(io::stdout(), "removed {}", count(removed, "run"))?)
}
