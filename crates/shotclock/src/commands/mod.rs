//! One function for each command.

mod batch;
mod delivery;
mod doctor;
mod doctor_job;
mod export;
mod init;
mod inside;
mod list;
mod logs;
mod people;
mod prune;
mod run;
mod serve;
mod shell;
mod stats;

use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::CommandFactory;
use serde::Serialize;
use shotclock_client::api::Audit;
use shotclock_core::approval::Decision;
use shotclock_core::text::count;

use crate::args::{Cli, Command, Which};
use crate::helpers::{bridge, script_agent};
use crate::site::{self, Site};
use crate::view::{self, summary};

pub fn dispatch(command: Command) -> Result<ExitCode> {
    if command.touches_runs() {
        let warnings = delivery::recover();
        // A server takes anything on its runner's stderr for a refusal to start.
        if !matches!(command, Command::StartQueued { .. }) {
            delivery::warn_of(&warnings);
        }
    }
    match command {
        Command::Run(args) => return run::run(args),
        Command::Batch(args) => return batch::batch(args),
        Command::Wait { batch: Some(id), json, .. } => return batch::wait(&*site::current()?, &id, json),
        Command::Wait { runs, batch: None, json } => return wait(&runs, json),
        Command::Resume(args) => return people::resume(args),
        Command::Shell { which, command } => return shell::shell(&which, &command),
        Command::Doctor { job: Some(job), set } => return doctor_job::doctor(&job, &set),
        Command::Doctor { job: None, .. } => return doctor::doctor(),
        Command::Verify { which, head } => {
            return verify(with_run(&which, |site, run| site.audit(run))?, head.as_deref());
        }
        Command::Check => return inside::check(),
        Command::PlayScript(args) => return Ok(script_agent::play(args)?),
        Command::Bridge { seconds } => return Ok(bridge::run(Duration::from_secs(seconds))?),
        Command::StartServices => match shotclock_runner::start_services()? {},
        Command::HostServices => Ok(shotclock_runner::host_services()?),
        Command::Ls(args) => list::ls(args),
        Command::Show { batch: Some(id), json, html, .. } => batch::show(&id, json, html.as_deref()),
        Command::Show { which, batch: None, json, html } => {
            with_run(&which.into(), |site, run| show(site, run, json, html.as_deref()))
        }
        Command::Logs { which, tail, follow, json } => {
            with_run(&which.into(), |site, run| logs::logs(site, run, tail, follow, json))
        }
        Command::Export { which, atif: _ } => with_run(&which, export::atif),
        Command::Diff { which, stat, part } => delivery::diff(&which.into(), stat, part.map(Into::into)),
        Command::Apply { which, branch: Some(name), .. } => delivery::make_branch(&which, &name),
        Command::Apply { which, part, branch: None } => delivery::apply(&which, part.map(Into::into)),
        Command::Undo(which) => delivery::undo(&which),
        Command::Rm(which) => list::rm(&which.run),
        Command::Send { which, text, id } => people::send(&which, text, id),
        Command::Approve(pending) => people::decide(pending, Decision::Allow),
        Command::Deny { pending, reason } => people::decide(pending, Decision::Deny { reason }),
        Command::Answer { pending, text } => people::decide(pending, Decision::Answer { answer: text }),
        Command::Cancel { batch: Some(id), .. } => batch::cancel(&id),
        Command::Cancel { run, batch: None } => with_run(&Which { run: run.unwrap_or_default() }, cancel),
        Command::Serve(args) => serve::serve(args),
        Command::StartQueued { run } => serve::start_queued(&run),
        Command::StartItem => batch::start_item(),
        Command::Announce { run } => serve::announce(&run),
        Command::Stats(args) => stats::stats(args),
        Command::Prune(args) => prune::prune(args),
        Command::Init => init::init(),
        Command::Completions { shell } => completions(shell),
        Command::Manual { folder } => Ok(clap_mangen::generate_to(Cli::command(), folder)?),
        Command::Left => inside::left(),
        Command::GiveUp { reason } => inside::give_up(&reason.join(" ")),
    }
    .map(|()| ExitCode::SUCCESS)
}

fn with_run<T>(which: &Which, act: impl FnOnce(&dyn Site, &str) -> Result<T>) -> Result<T> {
    let site = site::current()?;
    act(&*site, &site.find(&which.run)?)
}

fn wait(wanted: &[String], json: bool) -> Result<ExitCode> {
    let site = site::current()?;
    // A mistyped id is reported before any wait, and `last` means what it does now.
    let runs: Vec<String> = wanted.iter().map(|run| site.find(run)).collect::<Result<_>>()?;
    let mut first_failure = None;
    for run in &runs {
        let record = site.wait(run)?;
        if runs.len() > 1 {
            _ = writeln!(io::stderr(), "\nrun {}", record.run);
        }
        let code = run::hand_over(&record, json)?;
        first_failure = first_failure.or((code != ExitCode::SUCCESS).then_some(code));
    }
    Ok(first_failure.unwrap_or(ExitCode::SUCCESS))
}

fn show(site: &dyn Site, run: &str, json: bool, html: Option<&Path>) -> Result<()> {
    if let Some(file) = html {
        write_page(file, &site.page(run)?)?;
    }
    let record = site.record(run)?;
    if json {
        return print_json(&record);
    }
    Ok(write!(anstream::stdout(), "{}", summary::in_full(&record, view::width_of(io::stdout())))?)
}

fn write_page(file: &Path, html: &str) -> Result<()> {
    std::fs::write(file, html).context(format!("could not write {}", file.display()))
}

fn cancel(site: &dyn Site, run: &str) -> Result<()> {
    site.cancel(run)?;
    let record = site.wait(run)?;
    anyhow::ensure!(record.outcome.is_some(), "run {} has parked just now; cancel it again", record.run);
    Ok(writeln!(anstream::stderr(), "run {} ended: {}", record.run, record.status())?)
}

fn verify(audit: Audit, expected: Option<&str>) -> Result<ExitCode> {
    let (run, finding) = match audit {
        Audit::Changed { run, finding } => (run, finding),
        Audit::Intact { run, head, .. } if expected.is_some_and(|expected| expected != head) => {
            (run, format!("its chain ends in {head}, which is not the head that you gave"))
        }
        Audit::Intact { run, events, files, head, is_live } => {
            let events = count(events as usize, "event");
            let files = count(files, "file");
            let whole = if is_live { " so far" } else { "" };
            writeln!(io::stdout(), "run {run} is intact{whole}: {events}, {files}, head {head}")?;
            return Ok(ExitCode::SUCCESS);
        }
    };
    writeln!(io::stderr(), "run {run} fails its audit: {}", view::as_text(&finding))?;
    Ok(ExitCode::FAILURE)
}

fn completions(shell: clap_complete::Shell) -> Result<()> {
    // Into memory first, since the generator panics when a write fails.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "shotclock", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

fn print_json(value: &impl Serialize) -> Result<()> {
    let mut stdout = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    serde_json::to_writer(&mut stdout, value).map_err(io::Error::from)?;
    writeln!(stdout)?;
    Ok(stdout.flush()?)
}
