//! A private run whose agent changes ten files, and whose agent and check note the time.

use std::fs;
use std::path::PathBuf;
use std::process::Child;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};

use super::project::{Project, ignored_file, source_file};
use crate::bench::contestants::Shotclock;

pub const WORKING_TIME: Duration = Duration::from_secs(2);
const EDIT: &str = "// Edited.";

/// In seconds.
pub struct Times {
    /// From the command to the agent.
    pub to_agent: f64,
    /// From the turn's end to the check's start.
    pub to_check: f64,
    /// From the check's pass to the event that says that the change is applied.
    pub to_applied: f64,
    /// From the check's pass to the command's exit.
    pub to_exit: f64,
}

/// In bytes.
pub struct Disk {
    pub while_working: u64,
    pub afterwards: u64,
    pub kept: u64,
}

/// A run whose agent has made its edits, and waits to be told to end its turn.
pub struct Run<'a> {
    project: &'a Project,
    child: Child,
    launched: SystemTime,
    /// Where the agent and the check write times. It lies outside the workspace.
    marks: PathBuf,
    edited: Vec<String>,
}

impl<'a> Run<'a> {
    /// Runs with different values of `offset` edit different files.
    pub fn start(shotclock: &Shotclock, project: &'a Project, name: &str, offset: usize) -> Result<Self> {
        let scratch = &project.scratch;
        let marks = scratch.path(&format!("marks-{name}"));
        _ = fs::remove_dir_all(&marks);
        fs::create_dir(&marks)?;
        let edited: Vec<_> = (0..10).map(|number| source_file(number * 37 + offset)).collect();

        let folder = shlex::try_quote(marks.to_str().context("the scratch folder's path is not UTF-8")?)?;
        let mark = |name| format!("date +%s%N > {folder}/{name}");
        let has_dependencies = format!("test -s {}", ignored_file(0));
        let agent = [
            mark("started"),
            has_dependencies.clone(),
            format!("echo '{EDIT}' | tee -a {} > /dev/null", edited.join(" ")),
            mark("edited"),
            format!("until [ -e {folder}/go ]; do sleep 0.05; done"),
            mark("ended"),
        ];
        let check =
            [mark("checking"), has_dependencies, format!("grep -q '{EDIT}' {}", edited[0]), mark("passed")];
        let mut job = Shotclock::job(scratch, "Edit ten files.");
        job["agent"] = json!({"kind": "command", "command": ["sh", "-c", agent.join(" && ")]});
        job["sandbox"] = json!({"mode": "full", "workspace": "private", "write": [marks]});
        job["validate"] = json!({"command": check.join(" && "), "max_iterations": 1});
        job["limits"] = json!({"total": "10m", "idle": "off"});
        let job_file = scratch.path(&format!("{name}.toml"));
        fs::write(&job_file, toml::to_string(&job)?)?;

        let mut command = shotclock.command(scratch);
        command.arg("run").arg(job_file).args(["--json", "--name", name]);
        let launched = SystemTime::now();
        let mut run = Self { project, child: scratch.launch(&mut command)?, launched, marks, edited };
        // The times are the agent's own, so this can poll too seldom to compete with the runner.
        while !run.marks.join("edited").exists() {
            if run.child.try_wait()?.is_some() {
                let record = String::from_utf8(run.child.wait_with_output()?.stdout)?;
                return scratch
                    .explain(Err(anyhow!("the run ended before its agent had made the edits: {record}")));
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(run)
    }

    /// Ends the turn, and fails unless the run then succeeds and its edits are in the workspace.
    pub fn finish(self) -> Result<Times> {
        let Self { project, child, launched, marks, edited } = self;
        fs::write(marks.join("go"), "")?;
        let output = child.wait_with_output()?;
        let exited = SystemTime::now();
        let record: Value =
            project.scratch.explain(serde_json::from_slice(&output.stdout).map_err(Into::into))?;
        ensure!(record["outcome"] == "succeeded", "expected a success, got {record}");
        for file in edited {
            let text = fs::read_to_string(project.scratch.workspace().join(&file))?;
            ensure!(text.trim_end().ends_with(EDIT), "the edit to {file} was not applied");
        }

        let mark = |name| -> Result<SystemTime> {
            let nanoseconds = fs::read_to_string(marks.join(name))?.trim().parse()?;
            Ok(SystemTime::UNIX_EPOCH + Duration::from_nanos(nanoseconds))
        };
        let seconds = |from, to: SystemTime| to.duration_since(from).map(|time| time.as_secs_f64());
        Ok(Times {
            to_agent: seconds(launched, mark("started")?)?,
            to_check: seconds(mark("ended")?, mark("checking")?)?,
            to_applied: seconds(mark("passed")?, applied_at(&record)?)?,
            to_exit: seconds(mark("passed")?, exited)?,
        })
    }
}

fn applied_at(record: &Value) -> Result<SystemTime> {
    let dir = PathBuf::from(record["dir"].as_str().context("the record names no folder")?);
    for line in fs::read_to_string(dir.join("events.jsonl"))?.lines() {
        let event: Value = serde_json::from_str(line)?;
        if event["type"] == "delivery" && event["applied"] == true {
            let time: jiff::Timestamp = serde_json::from_value(event["time"].clone())?;
            return Ok(SystemTime::UNIX_EPOCH + Duration::from_millis(time.as_millisecond().try_into()?));
        }
    }
    Err(anyhow!("the journal does not say that the change was applied"))
}
