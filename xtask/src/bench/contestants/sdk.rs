//! The Claude Agent SDK. Its consumer is a loop in the same process, which only counts.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::{Contestant, Delivery, Tally, receive};
use crate::bench::trial::Trial;

const TIMED_OUT: i32 = 124;

/// The script that drives the installed SDK.
pub struct Sdk {
    driver: PathBuf,
}

impl Sdk {
    pub fn new(peers: &Path) -> Self {
        Self { driver: peers.join("sdk-driver.mjs") }
    }
}

impl Contestant for Sdk {
    fn name(&self) -> &'static str {
        "Claude Agent SDK"
    }

    fn run(&self, trial: &Trial) -> Result<Delivery> {
        let mut command = Command::new("node");
        command.arg(&self.driver).arg(&trial.agent).arg(trial.script.to_prompt()?);
        if let Some(limit) = trial.limit {
            command.arg(limit.as_millis().to_string());
        }
        let mut child = trial.scratch.launch(&mut command)?;
        let (line, at) = receive(child.stdout.as_mut().context("no stdout")?, |_| true)?;
        let status = child.wait()?;
        let expected = if trial.limit.is_some() { TIMED_OUT } else { 0 };
        ensure!(status.code() == Some(expected), "the driver ended with {status}");
        let tally = if trial.limit.is_some() { Tally::default() } else { serde_json::from_str(&line)? };
        Ok(Delivery { at, tally })
    }
}
