//! `diff`, `apply` and `undo`, and the recovery that other commands begin with.

use std::io::{self, IsTerminal, Write};

use anyhow::{Result, ensure};
use shotclock_core::outcome::Outcome;
use shotclock_core::views::record::Record;
use shotclock_runner::offline::delivery::{self, Delivered};
use shotclock_runner::offline::write_patch_of_part;
use shotclock_store::{Home, RunFolder};

use super::with_run;
use crate::args::Which;
use crate::site::Remote;
use crate::view::patch::{Diffstat, OnTerminal, PatchLines};
use crate::view::{as_text, warn};

pub fn diff(which: &Which, stat: bool, part: Option<usize>) -> Result<()> {
    let write_patch = |out: &mut dyn Write| -> Result<()> {
        let Some(part) = part else { return with_run(which, |site, run| site.patch(run, out)) };
        ensure!(
            Remote::from_env()?.is_none(),
            "a server gives only a run's latest part; use --part on its machine"
        );
        let folder = Home::locate()?.find(&which.run)?;
        ensure!(write_patch_of_part(&folder, part, out)?, "run {} has no stored part {part}", folder.id);
        Ok(())
    };
    if stat {
        let mut lines = PatchLines::new(Diffstat::default());
        write_patch(&mut lines)?;
        lines.flush()?;
        return Ok(write!(anstream::stdout(), "{}", lines.view.render())?);
    }
    let mut out: Box<dyn Write> = if io::stdout().is_terminal() {
        Box::new(PatchLines::new(OnTerminal(anstream::stdout())))
    } else {
        Box::new(io::stdout())
    };
    write_patch(&mut out)?;
    Ok(out.flush()?)
}

pub fn apply(which: &Which, part: Option<usize>) -> Result<()> {
    let (home, folder) = find_here(which)?;
    let Delivered { root, record, part, mut warnings, .. } = delivery::apply(&home, &folder, part)?;
    let mut text = format!("applied {} to {}", name_of(&record, part), root.display());
    if let Some(earlier) = record.earlier.get(part - 1) {
        return report(
            &format!("{text}: {}", earlier.changes.clone().unwrap_or_default().diffstat()),
            &warnings,
        );
    }
    warnings.extend(warning_of_failure(&record));
    if let Some(changes) = &record.changes {
        text += &format!(": {}", changes.diffstat());
    }
    if let Some(landed) = record.describe_commits() {
        text += &format!("; {landed}");
    }
    report(&text, &warnings)
}

pub fn make_branch(which: &Which, name: &str) -> Result<()> {
    let (home, folder) = find_here(which)?;
    let Delivered { root, record, branch, mut warnings, .. } = delivery::make_branch(&home, &folder, name)?;
    warnings.extend(warning_of_failure(&record));
    let branch = branch.as_deref().unwrap_or(name);
    report(&format!("put run {} on the branch {branch} of {}", record.run, root.display()), &warnings)
}

fn warning_of_failure(record: &Record) -> Option<String> {
    let has_passed = matches!(record.outcome, Some(Outcome::Succeeded | Outcome::Undelivered));
    (!has_passed).then(|| {
        format!("run {} had not passed ({}), so check its work yourself", record.run, record.status())
    })
}

pub fn undo(which: &Which) -> Result<()> {
    let (home, folder) = find_here(which)?;
    let Delivered { root, record, part, branch, warnings } = delivery::undo(&home, &folder)?;
    if let Some(branch) = branch {
        let is_pushed = record.delivery.is_some_and(|delivery| delivery.pushed);
        let rest = if is_pushed { "; what was pushed stays" } else { "" };
        return report(&format!("deleted the branch {branch} of {}{rest}", root.display()), &warnings);
    }
    let mut text = format!("took {} back out of {}", name_of(&record, part), root.display());
    if let Some(index) = record.earlier.iter().rposition(|earlier| earlier.is_applied()) {
        text += &format!("; another undo takes back part {}", index + 1);
    }
    report(&text, &warnings)
}

fn name_of(record: &Record, part: usize) -> String {
    if record.earlier.is_empty() {
        format!("run {}", record.run)
    } else {
        format!("part {part} of run {}", record.run)
    }
}

/// Finishes or takes back any apply or undo whose process has died. Returns warnings.
pub fn recover() -> Vec<String> {
    // A command that needs the state folder says what is wrong with it.
    Home::locate().map(|home| delivery::recover(&home)).unwrap_or_default()
}

pub fn warn_of(warnings: &[String]) {
    for warning in warnings {
        warn(as_text(warning));
    }
}

fn find_here(which: &Which) -> Result<(Home, RunFolder)> {
    ensure!(
        Remote::from_env()?.is_none(),
        "a server's run cannot be applied or taken back from here; unset SHOTCLOCK_URL for a run of this machine, \
         or pipe `shotclock diff {}` to `git apply`",
        which.run
    );
    let home = Home::locate()?;
    let folder = home.find(&which.run)?;
    Ok((home, folder))
}

fn report(text: &str, warnings: &[String]) -> Result<()> {
    writeln!(io::stderr(), "{}", as_text(text))?;
    warn_of(warnings);
    Ok(())
}
