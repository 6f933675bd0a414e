//! `shotclock ls` and `shotclock rm`.

use std::io::{self, Write};

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;
use shotclock_client::api::Filter;
use shotclock_core::time::{ago, brief};
use shotclock_core::views::record::State;

use super::print_json;
use crate::args::ListArgs;
use crate::site;
use crate::view;
use crate::view::style::{self, DIM, PLAIN, paint};
use crate::view::table::Table;

/// How many runs the table has without `--all`.
const DEFAULT_ROWS: usize = 20;
const ITEM_COLUMNS: usize = 28;

pub fn ls(ListArgs { all, batch, job, agent, outcome, since, json }: ListArgs) -> Result<()> {
    let filter = Filter { batch, name: job, agent, outcome, since, ..Filter::default() };
    let is_a_batch = filter.batch.is_some();
    let limit = if all || json || is_a_batch { None } else { Some(DEFAULT_ROWS) };
    let (records, has_more) = site::current()?.records(&Filter { limit, ..filter.clone() })?;
    if json {
        return print_json(&records);
    }
    if records.is_empty() {
        let first_step = "No runs yet. `shotclock init` writes a job to start from.";
        writeln!(
            anstream::stderr(),
            "{}",
            if filter == Filter::default() { first_step } else { "No run matches." }
        )?;
        return Ok(());
    }
    let now = Timestamp::now();
    let what = if is_a_batch { "ITEM" } else { "NAME" };
    let mut table = Table::new(["RUN", "OUTCOME", what, "STARTED", "TOOK", "COST", "ITERATIONS", "CHANGES"]);
    for record in &records {
        let item =
            record.item.as_ref().filter(|_| is_a_batch).map(|item| view::fit(&item.label(), ITEM_COLUMNS));
        table.row([
            (PLAIN, record.run.clone()),
            (style::of_outcome(record.outcome), record.status()),
            (PLAIN, item.or(record.name.clone()).unwrap_or_else(|| "-".into())),
            (DIM, ago(record.started, now)),
            (PLAIN, brief(record.duration(now))),
            (PLAIN, record.describe_cost()),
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

pub fn rm(wanted: &str) -> Result<()> {
    ensure!(
        !wanted.contains('/'),
        "only a run in the state folder can be removed; give its id, and not a path"
    );
    let site = site::current()?;
    // A server finds a run by its record, so only its whole id leads to a damaged one.
    let found = site.find(wanted);
    let run = found.as_deref().unwrap_or(wanted).to_owned();
    // Looking ends a run whose wait has expired. A damaged run has no record, and can be removed all the same.
    let record = site.record(&run);
    if site.remove(&run)? {
        return Ok(writeln!(io::stdout(), "removed run {run}")?);
    }
    found?;
    let record = record?;
    if record.state == State::Ended {
        bail!(
            "run {run} was not removed; if its on_end hook or another command is acting on it, try again later"
        );
    }
    bail!("run {run} has not ended ({}); end it first with `shotclock cancel {run}`", record.status())
}
