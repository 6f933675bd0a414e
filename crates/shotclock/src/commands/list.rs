//! `shotclock ls`, `shotclock rm` and `shotclock prune`.

use std::io::{self, Write};

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;
use shotclock_core::text::count;
use shotclock_core::time::{Period, ago, brief};
use shotclock_core::usage::cost;
use shotclock_core::views::record::{Record, State};

use super::print_json;
use crate::site::{self, Local, Remote, Site};
use crate::view;
use crate::view::style::{self, DIM, PLAIN, paint};
use crate::view::table::Table;

/// How many runs the table has without `--all`.
const DEFAULT_ROWS: usize = 20;

pub fn ls(all: bool, json: bool) -> Result<()> {
    let limit = if all || json { None } else { Some(DEFAULT_ROWS) };
    let (records, has_more) = site::current()?.records(limit)?;
    if json {
        return print_json(&records);
    }
    if records.is_empty() {
        writeln!(anstream::stderr(), "No runs yet. `shotclock init` writes a job to start from.")?;
        return Ok(());
    }
    let now = Timestamp::now();
    let mut table =
        Table::new(["RUN", "OUTCOME", "NAME", "STARTED", "TOOK", "COST", "ITERATIONS", "CHANGES"]);
    for record in &records {
        table.row([
            (PLAIN, record.run.clone()),
            (style::of_outcome(record.outcome), record.status()),
            (PLAIN, record.name.clone().unwrap_or_else(|| "-".into())),
            (DIM, ago(record.started, now)),
            (PLAIN, brief(record.duration(now))),
            (PLAIN, cost(record.usage.cost_usd)),
            (PLAIN, record.iterations.to_string()),
            (PLAIN, record.describe_changes().unwrap_or_else(|| "-".into())),
        ]);
    }
    write!(anstream::stdout(), "{}", table.render(view::width_of(io::stdout())))?;
    if has_more {
        writeln!(anstream::stderr(), "{}", paint(DIM, "there are more; --all lists them"))?;
    }
    Ok(())
}

pub fn rm(site: &dyn Site, run: &str) -> Result<()> {
    ensure!(!run.contains('/'), "only a run in the state folder can be removed; give its id, and not a path");
    // Looking ends a run whose wait has expired. A damaged run has no record, and can be removed all the same.
    let record = site.record(run);
    if site.remove(run)? {
        return Ok(writeln!(io::stdout(), "removed run {run}")?);
    }
    let record = record?;
    if record.state == State::Ended {
        bail!(
            "run {run} was not removed; if its on_end hook or another command is acting on it, try again later"
        );
    }
    bail!("run {run} has not ended ({}); end it first with `shotclock cancel {run}`", record.status())
}

pub fn prune(older_than: Period) -> Result<()> {
    let site = site::current()?;
    let cutoff = Timestamp::now() - older_than.0;
    let is_old = |record: &Record| record.ended.is_some_and(|ended| ended <= cutoff);
    let mut removed = 0;
    // A damaged run has no record to be listed by. It goes first, so that the listing does not warn of it.
    if Remote::from_env()?.is_none() {
        let local = Local::locate()?;
        removed += local.remove_damaged(older_than.0)?;
        shotclock_runner::prune_workspaces(&local.0, older_than.0)?;
    }
    let (records, _) = site.records(None)?;
    for Record { run, .. } in records.iter().filter(|record| is_old(record)) {
        // Removing the runs before it takes time, in which this one may have been resumed and have ended again.
        if site.record(run).is_ok_and(|current| is_old(&current)) && site.remove(run)? {
            removed += 1;
        }
    }
    Ok(writeln!(io::stdout(), "removed {}", count(removed, "run"))?)
}
