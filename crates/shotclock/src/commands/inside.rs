//! The commands that an agent runs.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};
use shotclock_runner::desk::Desk;

fn desk() -> Result<Desk> {
    Desk::of_this_run().context("this command is for an agent, and works only inside a run")
}

pub fn left() -> Result<()> {
    let seconds = desk()?.seconds_left().context("the runner could not announce the deadline")?;
    Ok(writeln!(io::stdout(), "{seconds}")?)
}

pub fn check() -> Result<ExitCode> {
    let (code, finding) = desk()?
        .check_report()
        .map_or_else(|defect| (ExitCode::FAILURE, defect), |fine| (ExitCode::SUCCESS, fine.into()));
    _ = writeln!(io::stdout(), "{finding}");
    Ok(code)
}

pub fn give_up(reason: &str) -> Result<()> {
    desk()?.give_up(reason)?;
    Ok(writeln!(io::stdout(), "Noted. End your turn now; the run ends with it.")?)
}
