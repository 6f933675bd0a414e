//! `shotclock ls` and `shotclock prune`.

use std::io::{self, Write};

use anyhow::Result;
use jiff::Timestamp;
use shotclock_core::text::count;
use shotclock_core::time::{Period, ago, brief};
use shotclock_core::usage::cost;

use super::print_json;
use crate::site;
use crate::view;
use crate::view::style::{self, DIM, PLAIN, paint};
use crate::view::table::Table;

const NEWEST: usize = 20;

pub fn ls(all: bool, json: bool) -> Result<()> {
    let (records, has_more) = site::current()?.records((!all && !json).then_some(NEWEST))?;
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
            (style::of_outcome(record.outcome), record.status()),
            (PLAIN, record.name.clone().unwrap_or_else(|| "-".into())),
            (DIM, ago(record.started, now)),
            (PLAIN, brief(record.duration(now))),
            (PLAIN, cost(record.usage.cost_usd)),
            (PLAIN, record.iterations.to_string()),
        ]);
    }
    write!(anstream::stdout(), "{}", table.render(view::width_of(io::stdout())))?;
    if has_more {
        writeln!(anstream::stderr(), "{}", paint(DIM, "there are more; --all lists them"))?;
    }
    Ok(())
}

pub fn prune(older_than: Period) -> Result<()> {
    let (site, cutoff, mut removed) = (site::current()?, Timestamp::now() - older_than.0, 0);
    for record in
        site.records(None)?.0.iter().filter(|record| record.ended.is_some_and(|ended| ended <= cutoff))
    {
        removed += usize::from(site.remove(&record.run)?);
    }
    Ok(writeln!(io::stdout(), "removed {}", count(removed, "run"))?)
}
