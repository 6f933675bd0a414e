//! shotclock itself. Its consumer has everything when it exits, with the journal on disk.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{Contestant, Delivery, Tally};
use crate::bench::trial::{Scratch, Trial};
use crate::shell::CommandExt;

#[derive(Clone)]
pub struct Shotclock {
    program: PathBuf,
    in_repository: bool,
    mode: &'static str,
    kind: &'static str,
}

impl Shotclock {
    pub fn new(program: PathBuf) -> Self {
        Self { program, in_repository: false, mode: "none", kind: "claude" }
    }

    /// The same, working in a small git repository, where it also has changes to record.
    pub fn in_repository(&self) -> Self {
        Self { in_repository: true, ..self.clone() }
    }

    pub fn driving(&self, kind: &'static str) -> Self {
        Self { kind, ..self.clone() }
    }

    pub fn sandboxed(&self) -> Self {
        Self { mode: "full", ..self.clone() }
    }

    /// The job that every measure starts from.
    pub fn job(scratch: &Scratch, prompt: &str) -> Value {
        json!({
            "prompt": prompt, "workspace": scratch.workspace(), "briefing": false,
            "agent": {"kind": "claude"}, "sandbox": {"mode": "none"},
        })
    }

    pub fn call(&self, scratch: &Scratch, args: &[&str]) -> Result<Output> {
        let mut command = Command::new(&self.program);
        Ok(scratch
            .launch(command.args(args).env("SHOTCLOCK_HOME", scratch.path("state")))?
            .wait_with_output()?)
    }

    /// Runs a job, which must end with `outcome`. Returns its record and the time of the exit.
    pub fn run_job(&self, scratch: &Scratch, job: &Value, outcome: &str) -> Result<(Value, SystemTime)> {
        fs::write(scratch.path("job.toml"), toml::to_string(job)?)?;
        let output = self.call(scratch, &["run", "../job.toml", "--json"])?;
        let exited = SystemTime::now();
        let record: Value = serde_json::from_slice(&output.stdout)
            .with_context(|| format!("shotclock printed no record ({})", output.status))?;
        ensure!(record["outcome"] == outcome, "expected the outcome {outcome}, got {record}");
        Ok((record, exited))
    }
}

impl Contestant for Shotclock {
    fn name(&self) -> &'static str {
        "shotclock"
    }

    fn run(&self, trial: &Trial) -> Result<Delivery> {
        if self.in_repository {
            make_repository(&trial.scratch.workspace())?;
        }
        let mut job = Self::job(&trial.scratch, &trial.script.to_prompt()?);
        job["agent"] = json!({"kind": self.kind, "command": [trial.agent]});
        job["sandbox"] = json!({"mode": self.mode, "write": [trial.script.dir]});
        if let Some(limit) = trial.limit {
            // Left on, the other clocks could stop the silent agent before the deadline.
            let total = format!("{}ms", limit.as_millis());
            job["limits"] = json!({"total": total, "idle": "off", "first_byte": "off", "wrap_up": "off"});
        }
        let (record, at) =
            self.run_job(&trial.scratch, &job, trial.limit.map_or("succeeded", |_| "timed_out"))?;
        let dir = record["dir"].as_str().context("the record names no folder")?;
        Ok(Delivery { at, tally: tally(&Path::new(dir).join("events.jsonl"))? })
    }

    /// Its clock starts with the agent, before the prompt arrives. The launch is earlier still, so the error
    /// counts against shotclock.
    fn clock_started(&self, trial: &Trial) -> Result<SystemTime> {
        trial.scratch.launched()
    }
}

fn make_repository(dir: &Path) -> Result<()> {
    for number in 0..20 {
        fs::write(dir.join(format!("file{number}.txt")), format!("This is file {number}.\n").repeat(100))?;
    }
    let git = |args: &[&str]| {
        let identity = ["-c", "user.name=Bench", "-c", "user.email=bench@example.com"];
        Command::new("git").args(identity).args(args).current_dir(dir).run()
    };
    git(&["init", "--quiet", "--initial-branch=main"])?;
    git(&["add", "."])?;
    git(&["commit", "--quiet", "--message=Start"])
}

fn tally(journal: &Path) -> Result<Tally> {
    let mut tally = Tally::default();
    for line in BufReader::new(File::open(journal)?).lines() {
        let event: Value = serde_json::from_str(&line?)?;
        match event["type"].as_str() {
            Some("text") => tally.add_text(event["text"].as_str().unwrap_or_default()),
            Some("tool_started") => tally.calls += 1,
            Some("tool_ended") => tally.results += 1,
            _ => {}
        }
    }
    Ok(tally)
}
