//! One function for each command.

mod doctor;
mod init;
mod inside;
mod list;
mod logs;
mod people;
mod run;
mod stats;

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::CommandFactory;
use serde::Serialize;
use shotclock_core::approval::Decision;
use shotclock_core::outcome::Ending;
use shotclock_core::record::{Record, State};
use shotclock_runner::rehearsal::{self, Stage};
use shotclock_runner::{bridge, control, dormant};
use shotclock_store::audit::{self, Verified};
use shotclock_store::{Home, RunFolder};

use crate::args::{Cli, Command, StageArgs, Which};
use crate::view::{self, summary};

pub fn dispatch(command: Command) -> Result<ExitCode> {
    match command {
        Command::Run(args) => return run::run(args),
        Command::Wait { which, json } => return run::hand_over(&wait(&find(&which)?)?, json),
        Command::Resume(args) => return people::resume(args),
        Command::Doctor => return doctor::doctor(),
        Command::Verify { which, head } => return verify(&find(&which)?, head.as_deref()),
        Command::Check => return inside::check(),
        Command::PlayScript(StageArgs { script, sessions, task_logs, shell_hook, resume }) => {
            return Ok(rehearsal::play(Stage { script, sessions, task_logs, shell_hook, resume })?);
        }
        Command::Bridge { seconds } => return Ok(bridge::run(Duration::from_secs(seconds))?),
        Command::Ls { all, json } => list::ls(all, json),
        Command::Show { which, json } => show(&find(&which)?, json),
        Command::Logs { which, follow, json } => logs::logs(&find(&which)?, follow, json),
        Command::Send { which, text, id } => people::send(&which, text, id),
        Command::Approve(pending) => people::decide(pending, Decision::Allow),
        Command::Deny { pending, reason } => people::decide(pending, Decision::Deny { reason }),
        Command::Answer { pending, text } => people::decide(pending, Decision::Answer { answer: text }),
        Command::Cancel(which) => cancel(&find(&which)?),
        Command::Stats { json } => stats::stats(json),
        Command::Prune { older_than } => list::prune(older_than),
        Command::Init => init::init(),
        Command::Completions { shell } => completions(shell),
        Command::Left => inside::left(),
        Command::GiveUp { reason } => inside::give_up(&reason.join(" ")),
    }
    .map(|()| ExitCode::SUCCESS)
}

fn find(which: &Which) -> Result<RunFolder> {
    Ok(Home::locate()?.find(&which.run)?)
}

fn show(folder: &RunFolder, json: bool) -> Result<()> {
    let record = control::record(folder)?;
    if json {
        return print_json(&record);
    }
    Ok(write!(anstream::stdout(), "{}", summary::in_full(&record, view::width_of(io::stdout())))?)
}

fn wait(folder: &RunFolder) -> Result<Record> {
    folder.wait()?;
    Ok(control::record(folder)?)
}

fn cancel(folder: &RunFolder) -> Result<()> {
    if let Err(error) = control::cancel(folder)
        && dormant::end(folder, Ending::cancelled("by `shotclock cancel`"))?.is_none()
    {
        let record = control::record(folder)?;
        if record.state == State::Ended {
            bail!("run {} has already ended: {}", folder.id, view::verdict(&record));
        }
        return Err(error)
            .context(format!("the runner of {} does not answer; it may be stopped (SIGSTOP)", folder.id));
    }
    Ok(writeln!(anstream::stderr(), "run {} ended: {}", folder.id, view::verdict(&wait(folder)?))?)
}

fn verify(folder: &RunFolder, head: Option<&str>) -> Result<ExitCode> {
    let verified = audit::verify(folder).and_then(|verified| match head {
        Some(head) if !head.trim().eq_ignore_ascii_case(&verified.tip.head.to_string()) => {
            Err(format!("its chain ends in {}, which is not the head that you gave", verified.tip.head))
        }
        _ => Ok(verified),
    });
    match verified {
        Ok(Verified { record, tip, files }) => {
            let (events, files) = (view::count(tip.lines as usize, "event"), view::count(files, "file"));
            let whole = if record.has_a_runner() { " so far" } else { "" };
            writeln!(
                io::stdout(),
                "run {} is intact{whole}: {events}, {files}, head {}",
                folder.id,
                tip.head
            )?;
            Ok(ExitCode::SUCCESS)
        }
        Err(finding) => {
            writeln!(io::stderr(), "run {} fails its audit: {}", folder.id, view::as_text(&finding))?;
            Ok(ExitCode::FAILURE)
        }
    }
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
