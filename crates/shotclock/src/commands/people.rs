//! `send`, `approve`, `deny`, `answer` and `resume`.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Result, anyhow, ensure};
use shotclock_core::approval::Decision;
use shotclock_core::machine::Command;
use shotclock_runner::control::MESSAGE_BYTES;
use shotclock_runner::dormant::{self, Changes, Done};
use shotclock_runner::text_file;
use shotclock_sandbox::Side;
use shotclock_store::Home;

use super::{find, run};
use crate::args::{Pending, ResumeArgs, Which};

pub fn send(which: &Which, mut text: String, id: Option<String>) -> Result<()> {
    if text == "-" {
        text = text_file::read_from(io::stdin(), MESSAGE_BYTES)
            .map_err(|error| anyhow!("cannot read the message: {error}"))?;
    }
    ensure!(!text.trim().is_empty(), "the message is empty");
    let folder = find(which)?;
    dormant::command(&Home::locate()?, &folder, &Command::Send { id, text })?;
    Ok(writeln!(io::stderr(), "run {} has the message", folder.id)?)
}

pub fn decide(Pending { which, id }: Pending, decision: Decision) -> Result<()> {
    let verb = match decision {
        Decision::Allow => "approved",
        Decision::Answer { .. } => "answered",
        Decision::Deny { .. } | Decision::Withdrawn => "denied",
    };
    let folder = find(&which)?;
    let Done { approval, woken } =
        dormant::command(&Home::locate()?, &folder, &Command::Decide { id, decision })?;
    let mut then = String::new();
    if let Some(run) = woken {
        if let Side::Detached = shotclock_sandbox::detach()? {
            return Ok(run.execute(Box::new(|_, _| {})).map(drop)?);
        }
        then = format!("; the run has resumed, and `shotclock wait {}` waits for it", folder.id);
    }
    Ok(writeln!(io::stderr(), "{verb} {}{then}", approval.unwrap_or_default())?)
}

pub fn resume(args: ResumeArgs) -> Result<ExitCode> {
    let changes = Changes { extend: args.extend, words: args.prompt, keys: args.set };
    run::execute(dormant::resume(&Home::locate()?, &find(&args.which)?, &changes)?, args.detach, args.json)
}
