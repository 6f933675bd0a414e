//! acpx, a command-line client of the Agent Client Protocol. Its consumer reads its stdout.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::{Contestant, Delivery, acp, receive};
use crate::bench::trial::Trial;

const TIMED_OUT: i32 = 3;

/// The installed acpx.
pub struct Acpx {
    cli: PathBuf,
}

impl Acpx {
    pub fn new(peers: &Path) -> Self {
        Self { cli: peers.join("node_modules/.bin/acpx") }
    }
}

impl Contestant for Acpx {
    fn name(&self) -> &'static str {
        "acpx"
    }

    fn run(&self, trial: &Trial) -> Result<Delivery> {
        let mut command = Command::new(&self.cli);
        let agent = shlex::try_quote(trial.agent.to_str().context("the agent's path is not UTF-8")?)?;
        command.args(["--agent", &agent, "--format", "json"]);
        if let Some(limit) = trial.limit {
            command.arg(format!("--timeout={}", limit.as_secs_f64()));
        }
        let mut child = trial.scratch.launch(command.arg("exec").arg(trial.script.to_prompt()?))?;
        let (lines, at) = receive(child.stdout.as_mut().context("no stdout")?, acp::ends_turn)?;
        let status = child.wait()?;
        let expected = if trial.limit.is_some() { TIMED_OUT } else { 0 };
        ensure!(status.code() == Some(expected), "acpx ended with {status}");
        Ok(Delivery { at, tally: acp::tally(lines.lines())? })
    }
}
