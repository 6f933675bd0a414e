//! `send`, `approve`, `deny`, `answer` and `resume`.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Result, anyhow, ensure};
use jiff::Timestamp;
use shotclock_client::control::MESSAGE_BYTES;
use shotclock_core::approval::Decision;
use shotclock_core::command::Command;
use shotclock_core::resumption::{ChangeNames, Changes};
use shotclock_runner::offline::{Done, Woken};
use shotclock_sandbox::platform::{self, Side};
use shotclock_store::text_file;

use super::{run, with_run};
use crate::args::{Pending, ResumeArgs, Which};

pub fn send(which: &Which, mut text: String, id: Option<String>) -> Result<()> {
    if text == "-" {
        text = text_file::read_from(io::stdin(), MESSAGE_BYTES)
            .map_err(|error| anyhow!("cannot read the message: {error}"))?;
    }
    ensure!(!text.trim().is_empty(), "the message is empty");
    with_run(which, |site, run| {
        site.command(run, Command::Send { id, text })?;
        Ok(writeln!(io::stderr(), "run {run} has the message")?)
    })
}

pub fn decide(Pending { which, id }: Pending, decision: Decision) -> Result<()> {
    let verb = match decision {
        Decision::Allow => "approved",
        Decision::Answer { .. } => "answered",
        Decision::Deny { .. } | Decision::Withdrawn => "denied",
    };
    with_run(&which, |site, run| {
        let Done { approval, woken } = site.command(run, Command::Decide { id, decision })?;
        let then = match woken {
            Some(Woken::Here(woken)) if platform::detach()? == Side::Detached => {
                return Ok(woken.execute(Box::new(|_, _| {})).map(drop)?);
            }
            Some(_) => format!("; the run has resumed, and `shotclock wait {run}` waits for it"),
            None => String::new(),
        };
        Ok(writeln!(io::stderr(), "{verb} {}{then}", approval.unwrap_or_default())?)
    })
}

pub fn resume(args: ResumeArgs) -> Result<ExitCode> {
    let names = ChangeNames { keys: "--set", extend: "--extend" };
    let changes =
        Changes { extend: args.extend, message: args.prompt, is_fresh: args.fresh, keys: args.set, names };
    let since = Timestamp::now();
    with_run(&args.which, |site, run| match site.resume(run, changes)? {
        Woken::Here(woken) => run::execute(*woken, args.detach, args.json),
        Woken::Queued => run::attend(site, &site.record(run)?, since, args.detach, args.json),
    })
}
