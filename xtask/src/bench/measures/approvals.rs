//! How soon a decision takes effect in the real Claude Code, and what it costs to rule on a call.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use shotclock_testkit::model::{Model, Step};

use crate::bench::Bench;
use crate::bench::contestants::Shotclock;
use crate::bench::table::{Figure, Row, Unit};
use crate::bench::trial::Scratch;

/// The state that a run is in when it is approved.
#[derive(Clone, Copy)]
pub enum State {
    Waiting,
    Parked,
}

impl State {
    /// As the record has it.
    fn name(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Parked => "parked",
        }
    }

    fn park_after(self) -> &'static str {
        match self {
            Self::Waiting => "1m",
            Self::Parked => "100ms",
        }
    }
}

pub fn answer(bench: &Bench, state: State) -> Row {
    let entries = bench.medians(5, &[("shotclock", ())], |()| {
        let scratch = Scratch::new()?;
        scratch.explain(approve(&bench.shotclock, &scratch, state))
    });
    Row::new(format!("From `approve` to the next model request, {}", state.name()), Unit::Time, entries)
}

fn approve(shotclock: &Shotclock, scratch: &Scratch, state: State) -> Result<Figure> {
    let model = Model::start([Step::bash("echo answer-$((6 * 7))")]);
    let mut job = Shotclock::job(scratch, "Deploy.");
    job["agent"]["base_url"] = model.url().into();
    job["limits"] = json!({"total": "1m"});
    job["approvals"] = json!({"ask": ["shell"], "park_after": state.park_after()});
    fs::write(scratch.path("job.toml"), toml::to_string(&job)?)?;
    ensure!(
        shotclock.call(scratch, &["run", "../job.toml", "--detach"])?.status.success(),
        "it did not start"
    );
    loop {
        std::thread::sleep(Duration::from_millis(300));
        let record: Value =
            serde_json::from_slice(&shotclock.call(scratch, &["show", "last", "--json"])?.stdout)?;
        ensure!(record["state"] != "ended", "it ended without asking: {record}");
        if record["state"] == state.name() {
            break;
        }
    }
    let approved = Instant::now();
    for command in ["approve", "wait"] {
        ensure!(shotclock.call(scratch, &[command, "last"])?.status.success(), "`{command}` failed");
    }
    let request = model.requests().into_iter().find(|request| request.contains("answer-42"));
    Ok(Figure::of((request.context("the result never reached the model")?.at - approved).as_secs_f64()))
}

pub fn ruling(bench: &Bench) -> Row {
    let entries =
        bench.medians(5, &[("shotclock", ())], |()| rule_on_calls(&bench.shotclock, bench.scaled(5000)));
    Row::new("A call of four commands, asked, checked against 30 rules and answered", Unit::Time, entries)
}

/// The time for one of `calls`. The last rule denies each, so that no shell is started.
fn rule_on_calls(shotclock: &Shotclock, calls: usize) -> Result<Figure> {
    const REST: &str = r#"cargo test 2>&1 | tail -n 20 && git push origin "$(git branch --show-current)""#;
    let scratch = Scratch::new()?;
    let steps: Vec<_> =
        (0..calls).map(|number| json!({"run": format!("cd part{number} && {REST}")})).collect();
    fs::write(scratch.path("agent.toml"), toml::to_string(&json!({"turn": [{"steps": steps}]}))?)?;

    let mut rules: Vec<_> = (1..30).map(|number| format!("shell(tool{number} * --force *)")).collect();
    rules.push("shell(git push *)".into());
    let mut job = Shotclock::job(&scratch, "Push.");
    job["agent"] = json!({"kind": "script", "script": "agent.toml"});
    job["approvals"] = json!({"deny": rules});

    let (record, _) = scratch.explain(shotclock.run_job(&scratch, &job, "blocked"))?;
    ensure!(record["denials"] == calls, "not every call was denied: {record}");
    let seconds = record["seconds"]["active"].as_f64().context("the record has no time")?;
    Ok(Figure::of(seconds / calls as f64))
}
