//! The `shotclock` binary: arguments in, terminal output out.

mod args;
mod commands;
mod helpers;
mod remedy;
mod site;
mod view;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;
use shotclock_client::http;
use shotclock_core::outcome::Outcome;
use shotclock_runner::StartError;
use shotclock_runner::batch::BatchError;
use shotclock_runner::offline::OfflineError;
use shotclock_runner::offline::delivery::{ApplyError, BranchError, DeliveryError};

use crate::view::style::{BAD, paint};

/// The exit code of a mistake in a job or on the command line. clap uses the same.
const MISTAKE: u8 = 2;
/// The exit code of an apply or an undo that has met a conflict.
const CONFLICT: u8 = 1;

fn main() -> ExitCode {
    shotclock_sandbox::become_keeper_if_asked();
    shotclock_sandbox::platform::use_built_in_lookups();
    commands::dispatch(args::Cli::parse().command).unwrap_or_else(|error| {
        // As with `shotclock logs last | head`.
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        _ = writeln!(anstream::stderr(), "{} {}", paint(BAD, "error:"), remedy::message(&error));
        if view::github::is_actions() {
            view::github::report_error(&error);
        }
        ExitCode::from(exit_code(&error))
    })
}

fn exit_code(error: &anyhow::Error) -> u8 {
    let fault = Outcome::RunnerError.exit_code();
    match error.downcast_ref() {
        Some(ApplyError::Delivery(DeliveryError::Conflict { .. })) => CONFLICT,
        Some(ApplyError::Branch(BranchError::BadName(_) | BranchError::NoRepository(_))) => MISTAKE,
        Some(ApplyError::Branch(BranchError::Git(_) | BranchError::Store(_))) => fault,
        Some(ApplyError::Branch(_)) => CONFLICT,
        Some(ApplyError::Delivery(DeliveryError::NotApplied | DeliveryError::AppliedElsewhere { .. })) => {
            MISTAKE
        }
        Some(
            ApplyError::Delivery(_)
            | ApplyError::Offline(OfflineError::Store(shotclock_store::Error::Io { .. })),
        ) => fault,
        _ if is_the_machines_fault(error) => fault,
        _ => MISTAKE,
    }
}

/// Whether `error` is no mistake of the user's, so that the same command may work later.
fn is_the_machines_fault(error: &anyhow::Error) -> bool {
    if let Some(error) = error.downcast_ref::<http::Error>() {
        return !error.is_final();
    }
    error.is::<io::Error>() || matches!(store_error(error), Some(shotclock_store::Error::Io { .. }))
}

fn store_error(error: &anyhow::Error) -> Option<&shotclock_store::Error> {
    if let Some(OfflineError::Store(error) | OfflineError::Start(StartError::Store(error))) =
        error.downcast_ref()
    {
        return Some(error);
    }
    if let Some(StartError::Store(error)) = error.downcast_ref() {
        return Some(error);
    }
    if let Some(BatchError::Store(error)) = error.downcast_ref() {
        return Some(error);
    }
    error.downcast_ref()
}
