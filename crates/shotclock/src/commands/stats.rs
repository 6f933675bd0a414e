//! `shotclock stats`.

use std::io::{self, Write};

use anyhow::{Result, ensure};
use shotclock_client::api::Filter;
use shotclock_core::views::record::Record;
use shotclock_core::views::stats::{Group, group_of, varied_keys};

use super::print_json;
use crate::args::StatsArgs;
use crate::site;
use crate::view::{self, stats};

const FIELDS_OF_EVERY_RUN: [&str; 4] = ["name", "agent", "model", "batch"];

pub fn stats(StatsArgs { batch, by, csv, json }: StatsArgs) -> Result<()> {
    let site = site::current()?;
    let (records, _) = site.records(&Filter { batch: batch.clone(), ..Filter::default() })?;
    if let Some(id) = batch.as_ref().filter(|_| records.is_empty()) {
        // This fails for an id that is mistyped.
        site.batch(id)?;
    }
    let compares = batch.is_some() || !by.is_empty();
    let mut fields = by.iter().map(|field| find_field(field.trim(), &records)).collect::<Result<Vec<_>>>()?;
    if fields.is_empty() && batch.is_some() {
        fields = varied_keys(&records);
    }
    if fields.is_empty() {
        fields.push("name".into());
    }

    let groups = Group::all(records, &fields);
    if json {
        return print_json(&groups);
    }
    if csv {
        return Ok(stats::write_csv(&groups, &fields, io::stdout().lock())?);
    }
    if groups.is_empty() {
        return Ok(writeln!(anstream::stderr(), "No run has ended yet.")?);
    }
    let width = view::width_of(io::stdout());
    let text = if compares { stats::table(groups, &fields, width) } else { stats::blocks(&groups, width) };
    Ok(write!(anstream::stdout(), "{text}")?)
}

/// A column's name is in lower case, however its file spells it.
fn find_field(written: &str, records: &[Record]) -> Result<String> {
    let is_known = |field: &str| {
        FIELDS_OF_EVERY_RUN.contains(&field) || records.iter().any(|record| group_of(record, field).is_some())
    };
    let field = if is_known(written) { written.to_owned() } else { written.to_lowercase() };
    ensure!(
        is_known(&field),
        "--by: no run has `{written}`; use name, agent, model, batch, a key that a batch varies, or a column"
    );
    Ok(field)
}
