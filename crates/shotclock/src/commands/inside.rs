//! The commands that an agent runs.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};
use shotclock_runner::{AgentFiles, ReportStatus};

fn agent_files() -> Result<AgentFiles> {
    AgentFiles::of_this_run().context("this command is for an agent, and works only inside a run")
}

pub fn left() -> Result<()> {
    let left = agent_files()?.time_left().context("the runner could not announce the deadline")?;
    Ok(writeln!(io::stdout(), "{}", left.as_secs())?)
}

pub fn check() -> Result<ExitCode> {
    let status = agent_files()?.check_report();
    let (code, finding) = match &status {
        ReportStatus::NotRequired => (ExitCode::SUCCESS, "this job requires no report"),
        ReportStatus::Valid => (ExitCode::SUCCESS, "the report is valid"),
        ReportStatus::Invalid(defect) => (ExitCode::FAILURE, defect.as_str()),
    };
    // The exit code must hold even if nobody reads the finding.
    _ = writeln!(io::stdout(), "{finding}");
    Ok(code)
}

pub fn give_up(reason: &str) -> Result<()> {
    agent_files()?.give_up(reason)?;
    Ok(writeln!(io::stdout(), "Noted. End your turn now; the run ends with it.")?)
}
