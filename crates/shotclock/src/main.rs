//! The `shotclock` binary: arguments in, terminal output out.

mod args;
mod commands;
mod remedy;
mod site;
mod view;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;
use shotclock_core::outcome::Outcome;

use crate::view::style::{BAD, paint};

/// The exit code of a mistake in a job or on the command line. clap uses the same.
const MISTAKE: u8 = 2;

fn main() -> ExitCode {
    shotclock_sandbox::become_keeper_if_asked();
    commands::dispatch(args::Cli::parse().command).unwrap_or_else(|error| {
        // As with `shotclock logs last | head`.
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        let remedy = remedy::remedy(&error).map(|remedy| format!("; {remedy}")).unwrap_or_default();
        _ = writeln!(anstream::stderr(), "{} {error:#}{remedy}", paint(BAD, "error:"));
        if view::github::is_here() {
            view::github::report_error(&error);
        }
        ExitCode::from(if is_the_machines_fault(&error) { Outcome::RunnerError.exit_code() } else { MISTAKE })
    })
}

fn is_the_machines_fault(error: &anyhow::Error) -> bool {
    use shotclock_runner::StartError;
    use shotclock_store::Error::Io;
    error.is::<io::Error>()
        || error.downcast_ref().is_some_and(|error: &shotclock_client::http::Error| !error.is_final())
        || matches!(error.downcast_ref(), Some(Io { .. }))
        || matches!(error.downcast_ref(), Some(shotclock_runner::offline::OfflineError::Store(Io { .. })))
        || matches!(error.downcast_ref(), Some(StartError::Store(Io { .. })))
}
