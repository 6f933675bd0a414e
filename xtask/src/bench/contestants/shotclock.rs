//! shotclock itself. Its consumer has everything when it exits, with the journal on disk.

use std::fs;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use shotclock_testkit::{Api, TOKEN};
use xtask::wait_for;

use super::{Contestant, Delivery, Tally, receive};
use crate::bench::trial::{Scratch, Trial};
use crate::shell::CommandExt;

/// The built binary, and the settings that it is measured with.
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

    pub fn program(&self) -> &Path {
        &self.program
    }

    /// The same, working in a small git repository, where it also has changes to record.
    pub fn in_repository(&self) -> Self {
        Self { in_repository: true, ..self.clone() }
    }

    pub fn driving(&self, kind: &'static str) -> Self {
        Self { kind, ..self.clone() }
    }

    /// The same in the full sandbox, and so in a private copy.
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
        Ok(scratch.launch(self.command(scratch).args(args))?.wait_with_output()?)
    }

    pub fn command(&self, scratch: &Scratch) -> Command {
        let mut command = Command::new(&self.program);
        command.env("SHOTCLOCK_HOME", scratch.path("state")).env("SHOTCLOCK_TOKEN", TOKEN);
        command
    }

    /// The server runs until `scratch` is dropped. Returns its process id too.
    pub fn serve(&self, scratch: &Scratch, flags: &[&str]) -> Result<(Api, i32)> {
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.to_string();
        let server =
            scratch.launch(self.command(scratch).args(["serve", "--listen", &address]).args(flags))?;
        wait_for("shotclock to listen", || TcpStream::connect(&address).ok())?;
        Ok((Api::new(&format!("http://{address}")), server.id().cast_signed()))
    }

    pub fn job_for(&self, trial: &Trial) -> Result<Value> {
        let mut job = Self::job(&trial.scratch, &trial.script.to_prompt()?);
        job["agent"] = json!({"kind": self.kind, "command": [trial.agent]});
        // With the vendor's own API, the runner would first ask that for the organisation's settings.
        if self.kind == "claude" {
            job["agent"]["base_url"] = "http://127.0.0.1:1".into();
        }
        // A known secret makes redaction do more, and this key is the model's for only some kinds.
        job["env"] = json!({"secrets": ["ANTHROPIC_API_KEY"]});
        job["sandbox"] = json!({"mode": self.mode, "write": [trial.script.dir]});
        if self.mode == "full" {
            // Spelt out, this makes the job fail where it would otherwise fall back to `direct`.
            job["sandbox"]["workspace"] = "private".into();
        }
        if let Some(limit) = trial.limit {
            // Left on, the other clocks could stop the silent agent before the deadline.
            let total = format!("{}ms", limit.as_millis());
            job["limits"] = json!({"total": total, "idle": "off", "first_byte": "off", "wrap_up": "off"});
        }
        Ok(job)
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
        let job = self.job_for(trial)?;
        let outcome = if trial.limit.is_some() { "timed_out" } else { "succeeded" };
        let (record, at) = self.run_job(&trial.scratch, &job, outcome)?;
        let dir = record["dir"].as_str().context("the record names no folder")?;
        Ok(Delivery { at, tally: tally(fs::read_to_string(Path::new(dir).join("events.jsonl"))?.lines())? })
    }

    /// Its clock starts with the agent, before the prompt arrives. The launch is earlier still, so the error
    /// counts against shotclock.
    fn clock_started(&self, trial: &Trial) -> Result<SystemTime> {
        trial.scratch.launched()
    }
}

/// The same behind `shotclock serve`. Its consumer reads server-sent events.
pub struct OverHttp(pub Shotclock);

impl Contestant for OverHttp {
    fn name(&self) -> &'static str {
        self.0.name()
    }

    fn run(&self, trial: &Trial) -> Result<Delivery> {
        let (api, _) = self.0.serve(&trial.scratch, &[])?;
        let events = api.open("GET", &format!("{}/events", api.submit(&self.0.job_for(trial)?)), "")?;
        let (lines, at) = receive(events.into_body().into_reader(), |_| false)?;
        Ok(Delivery { at, tally: tally(lines.lines().filter_map(|line| line.strip_prefix("data: ")))? })
    }
}

fn make_repository(dir: &Path) -> Result<()> {
    for number in 0..20 {
        fs::write(dir.join(format!("file{number}.txt")), format!("This is file {number}.\n").repeat(100))?;
    }
    commit_all(dir)
}

/// Makes `dir` a repository whose one commit has all its files.
pub fn commit_all(dir: &Path) -> Result<()> {
    git(dir).args(["init", "--quiet", "--initial-branch=main"]).run()?;
    git(dir).args(["add", "."]).run()?;
    git(dir).args(["commit", "--quiet", "--message=Start"]).run()
}

/// Git in `dir`, with an identity, and with no housekeeping that would go on in the background.
pub fn git(dir: &Path) -> Command {
    let mut git = Command::new("git");
    for setting in ["user.name=Bench", "user.email=bench@example.com", "gc.auto=0", "maintenance.auto=false"]
    {
        git.args(["-c", setting]);
    }
    git.current_dir(dir);
    git
}

fn tally<'a>(journal: impl Iterator<Item = &'a str>) -> Result<Tally> {
    let mut tally = Tally::default();
    for line in journal {
        let event: Value = serde_json::from_str(line)?;
        match event["type"].as_str() {
            Some("text") => tally.add_text(event["text"].as_str().unwrap_or_default()),
            Some("tool_started") => tally.calls += 1,
            Some("tool_ended") => tally.results += 1,
            _ => {}
        }
    }
    Ok(tally)
}
