//! `diff`, `apply` and `undo`, and the recovery that other commands begin with.

use std::io::{self, IsTerminal, Write};

use anyhow::{Result, ensure};
use shotclock_core::outcome::Outcome;
use shotclock_runner::offline::delivery::{self, Delivered};
use shotclock_store::{Home, RunFolder};

use crate::args::Which;
use crate::site::{Remote, Site};
use crate::view::patch::{Diffstat, OnTerminal, PatchLines};
use crate::view::{as_text, warn};

pub fn diff(site: &dyn Site, run: &str, stat: bool) -> Result<()> {
    if stat {
        let mut lines = PatchLines::new(Diffstat::default());
        site.patch(run, &mut lines)?;
        lines.flush()?;
        return Ok(write!(anstream::stdout(), "{}", lines.view.render())?);
    }
    let mut out: Box<dyn Write> = if io::stdout().is_terminal() {
        Box::new(PatchLines::new(OnTerminal(anstream::stdout())))
    } else {
        Box::new(io::stdout())
    };
    site.patch(run, &mut out)?;
    Ok(out.flush()?)
}

pub fn apply(which: &Which) -> Result<()> {
    let (home, folder) = find_here(which)?;
    let Delivered { root, record, mut warnings } = delivery::apply(&home, &folder)?;
    if !matches!(record.outcome, Some(Outcome::Succeeded | Outcome::Undelivered)) {
        warnings.push(format!(
            "run {} had not passed ({}), so check its work yourself",
            folder.id,
            record.status()
        ));
    }
    let mut text = format!("applied run {} to {}", folder.id, root.display());
    if let Some(changes) = &record.changes {
        text += &format!(": {}", changes.diffstat());
    }
    if let Some(landed) = record.describe_commits() {
        text += &format!("; {landed}");
    }
    report(&text, &warnings)
}

pub fn undo(which: &Which) -> Result<()> {
    let (home, folder) = find_here(which)?;
    let Delivered { root, warnings, .. } = delivery::undo(&home, &folder)?;
    report(&format!("took run {} back out of {}", folder.id, root.display()), &warnings)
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
