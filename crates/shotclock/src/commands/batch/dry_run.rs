//! `shotclock batch --dry-run`.

use std::io::{self, Write};

use anyhow::Result;
use serde_json::json;
use shotclock_core::batch::Item;
use shotclock_core::job::Resolved;
use shotclock_core::text::count;
use shotclock_runner::batch::Checker;
use shotclock_runner::redactor;

use super::items::Items;
use crate::commands::print_json;
use crate::view::{self, fit};

/// A batch for a server is checked only as far as this machine can tell.
pub fn dry_run(items: &Items, is_for_a_server: bool, json: bool) -> Result<()> {
    let mut checker = Checker::default();
    let mut runs = Vec::new();
    let mut first_job = None;
    items.each(|item, draft| {
        let Resolved { job, warnings } = draft.resolve()?;
        checker.warnings.extend(warnings);
        if is_for_a_server {
            checker.check_for_elsewhere(&draft, &job)?;
        } else {
            checker.check(&draft)?;
        }
        let mut run = if json { json!({ "item": item, "job": job }) } else { json!(item) };
        redactor(&job, None).value(&mut run);
        runs.push(run);
        first_job.get_or_insert(job);
        Ok(())
    })?;
    if json {
        let warnings: Vec<_> = items.template.warnings.iter().chain(&checker.warnings).collect();
        return print_json(&json!({ "runs": runs, "warnings": warnings }));
    }

    checker.warnings.iter().for_each(view::warn);
    let mut stdout = io::BufWriter::new(io::stdout().lock());
    let width = view::width_of(io::stdout());
    writeln!(stdout, "# The batch has {}:", count(items.template.len(), "run"))?;
    for (item, number) in runs.into_iter().zip(1..) {
        let line = format!("# {number:>5}  {}", serde_json::from_value::<Item>(item)?.label());
        writeln!(stdout, "{}", fit(line.trim_end(), width))?;
    }
    if let Some(job) = first_job {
        write!(stdout, "\n# The job of the first:\n{}", redactor(&job, None).text(&job.to_toml(&[])?))?;
    }
    Ok(stdout.flush()?)
}
