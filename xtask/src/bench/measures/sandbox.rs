//! What safety costs: the start of the full sandbox, and the gateway's share of a model request.

use std::fs;
use std::process::Command;
use std::time::SystemTime;

use anyhow::{Result, anyhow};
use serde_json::json;
use shotclock_testkit::model::Model;

use super::speed::from_cold;
use crate::bench::Bench;
use crate::bench::contestants::Shotclock;
use crate::bench::table::{Figure, Row, Unit};
use crate::bench::trial::Scratch;
use crate::shell::CommandExt;

/// A whole run of ours, beside a sandbox around a program that does nothing.
pub fn start(bench: &Bench) -> Vec<Row> {
    let plain = bench.shotclock.sandboxed();
    let git = plain.in_repository();
    let subjects = [("shotclock", Some(&plain)), ("shotclock", Some(&git)), ("srt true", None)];
    let entries = bench.medians(11, &subjects, |ours| match ours {
        Some(ours) => from_cold(bench, ours),
        None => srt(bench),
    });
    let row = |kind, ours: usize| {
        let entries = vec![entries[ours].clone(), entries[2].clone()];
        Row::new(format!("Trivial run in the full sandbox and a private copy, {kind}"), Unit::Time, entries)
            .target(20.0)
    };
    vec![row("plain folder", 0), row("git repository", 1)]
}

fn srt(bench: &Bench) -> Result<Figure> {
    let scratch = Scratch::new()?;
    let status = scratch.launch(Command::new(&bench.srt).arg("true"))?.wait()?;
    let seconds = SystemTime::now().duration_since(scratch.launched()?)?.as_secs_f64();
    if !status.success() {
        return scratch.explain(Err(anyhow!("srt failed ({status})")));
    }
    Ok(Figure::of(seconds))
}

/// How the fake agent reaches the model.
#[derive(Clone, Copy)]
enum Route {
    Gateway,
    Direct,
}

pub fn gateway(bench: &Bench) -> Row {
    let routes = [("shotclock", Route::Gateway), ("no gateway", Route::Direct)];
    let entries = bench.medians(5, &routes, |route| round_trip(bench, route));
    Row::new("A model request and its whole answer, on loopback", Unit::Time, entries)
}

fn round_trip(bench: &Bench, route: Route) -> Result<Figure> {
    const TASK: &str = "time-the-model";
    let scratch = Scratch::new()?;
    let model = Model::start([]);
    match route {
        Route::Gateway => {
            let mut job = Shotclock::job(&scratch, "Time the model.");
            job["agent"] =
                json!({"kind": "claude", "command": [bench.fake_agent, TASK], "base_url": model.url()});
            // The run fails, and would leave the agent's figure behind in a private copy.
            job["sandbox"] = json!({"mode": "full", "workspace": "direct"});
            // For this task the fake agent speaks no protocol, and so ends in mid-turn.
            scratch.explain(bench.shotclock.run_job(&scratch, &job, "agent_error"))?;
        }
        Route::Direct => {
            let mut agent = Command::new(&bench.fake_agent);
            agent.arg(TASK).env("ANTHROPIC_BASE_URL", model.url()).current_dir(scratch.workspace()).run()?;
        }
    }
    Ok(Figure::of(fs::read_to_string(scratch.workspace().join("seconds"))?.parse()?))
}
