//! What keeping the session alive saves a retry, with the real Claude Code.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use shotclock_testkit::model::{Model, Step};

use crate::bench::Bench;
use crate::bench::contestants::Shotclock;
use crate::bench::table::{Figure, Row, Unit};
use crate::bench::trial::Scratch;

const COMPLAINT: &str = "The first attempt always fails.";

/// Which process of the agent's gets the retry.
#[derive(Clone, Copy, PartialEq)]
enum Process {
    Live,
    /// The check ends the agent, so that shotclock has to resume the session in a new process.
    Fresh,
}

pub fn live_against_fresh(bench: &Bench) -> Row {
    let variants = [("shotclock", Process::Live), ("shotclock in a fresh process", Process::Fresh)];
    let entries = bench.medians(7, &variants, |process| {
        let scratch = Scratch::new()?;
        scratch.explain(retry(&bench.shotclock, &scratch, process))
    });
    Row::new("From a failed check to the next model request", Unit::Time, entries).target(5.0)
}

fn retry(shotclock: &Shotclock, scratch: &Scratch, process: Process) -> Result<Figure> {
    let attempt = |file| [Step::bash(format!("echo $CLAUDE_PID > {file}")), Step::text("Finished.")];
    let model = Model::start(["first.pid", "second.pid"].into_iter().flat_map(attempt));
    let check = scratch.path("check.sh");
    fs::write(&check, include_str!("retry-check.sh"))?;
    fs::set_permissions(&check, Permissions::from_mode(0o755))?;
    let mut job = Shotclock::job(scratch, "Record your process id.");
    job["agent"]["base_url"] = model.url().into();
    job["limits"] = json!({"total": "2m"});
    job["validate"] = json!({"script": check});
    job["env"] =
        json!({"host": {"END_AGENT": (process == Process::Fresh).to_string(), "COMPLAINT": COMPLAINT}});
    shotclock.run_job(scratch, &job, "succeeded")?;

    let read =
        |file| fs::read_to_string(scratch.workspace().join(file)).with_context(|| format!("no {file}"));
    let same_process = read("first.pid")? == read("second.pid")?;
    ensure!(same_process == (process == Process::Live), "the retry ran in the wrong process");
    let request = model.requests().into_iter().find(|request| request.contains(COMPLAINT));
    let request = request.context("the feedback never reached the model")?;
    ensure!(request.contains("first.pid"), "the retry lost the session's history");
    let failed_at = SystemTime::UNIX_EPOCH + Duration::from_nanos(read("failed-at")?.trim().parse()?);
    let requested_at = SystemTime::now() - request.at.elapsed();
    Ok(Figure::of(requested_at.duration_since(failed_at)?.as_secs_f64()))
}
