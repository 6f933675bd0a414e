//! `shell`.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use shotclock_core::journal::Event;
use shotclock_core::outcome::{Exit, Outcome};
use shotclock_runner::offline::shell::{self, ShellExit};
use shotclock_store::Home;

use crate::args::Which;
use crate::site::Remote;
use crate::view::{as_text, warn};

/// Exits as the command has.
pub fn shell(which: &Which, command: &[String]) -> Result<ExitCode> {
    ensure!(
        Remote::from_env()?.is_none(),
        "a server opens no shell; run this on its machine, with SHOTCLOCK_URL unset"
    );
    let home = Home::locate()?;
    let folder = home.find(&which.run)?;
    let ShellExit { exit, has_edited } = shell::open(&home, &folder, command, show)?;
    if has_edited {
        writeln!(
            io::stderr(),
            "your edits are in the run's copy, and not yet in its change; `shotclock resume {}` gives them to the \
             agent and the checks",
            folder.id
        )?;
    }
    Ok(match exit {
        Some(Exit::Code(code)) => code as u8,
        Some(Exit::Signal(signal)) => 128 + signal as u8,
        None => Outcome::Cancelled.exit_code(),
    }
    .into())
}

fn show(event: &Event) {
    match event {
        Event::Warning { message } => warn(as_text(message)),
        Event::Refused(refusal) => {
            warn(as_text(&format!("the sandbox refused {}; {} allows it", refusal.what, refusal.allow)));
        }
        Event::SetupStarted => _ = writeln!(io::stderr(), "running setup.command"),
        Event::FileWork(work) => _ = writeln!(io::stderr(), "working to {}", work.task),
        _ => {}
    }
}
