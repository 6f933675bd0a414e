//! What safety costs: the start of the full sandbox, and the gateway's share of a model request.

use std::fs;
use std::process::Command;
use std::time::SystemTime;

use anyhow::{Context, Result};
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
    let (plain, git) = (bench.shotclock.sandboxed(), bench.shotclock.sandboxed().in_repository());
    let subjects = [("shotclock", Some(&plain)), ("shotclock", Some(&git)), ("srt true", None)];
    let entries =
        bench.medians(11, &subjects, |ours| ours.map_or_else(|| srt(bench), |ours| from_cold(bench, ours)));
    let row = |kind, ours: usize| {
        let entries = vec![entries[ours].clone(), entries[2].clone()];
        Row::new(format!("Trivial run in the full sandbox, {kind}"), Unit::Time, entries).target(20.0)
    };
    vec![row("plain folder", 0), row("git repository", 1)]
}

fn srt(bench: &Bench) -> Result<Figure> {
    let scratch = Scratch::new()?;
    let status = scratch.launch(Command::new(&bench.srt).arg("true"))?.wait()?;
    let seconds = SystemTime::now().duration_since(scratch.launched()?)?.as_secs_f64();
    scratch.explain(
        status.success().then_some(Figure::of(seconds)).with_context(|| format!("srt failed ({status})")),
    )
}

pub fn gateway(bench: &Bench) -> Row {
    let entries = bench.medians(5, &[("shotclock", true), ("no gateway", false)], |through_gateway| {
        let (scratch, model) = (Scratch::new()?, Model::start([]));
        let agent = [bench.fake_agent.display().to_string(), "time-the-model".into()];
        if through_gateway {
            let mut job = Shotclock::job(&scratch, "Time the model.");
            job["agent"] = json!({"kind": "claude", "command": agent, "base_url": model.url()});
            job["sandbox"]["mode"] = "full".into();
            // It speaks no protocol, and so ends in mid-turn.
            scratch.explain(bench.shotclock.run_job(&scratch, &job, "agent_error"))?;
        } else {
            let mut direct = Command::new(&agent[0]);
            direct
                .arg(&agent[1])
                .env("ANTHROPIC_BASE_URL", model.url())
                .current_dir(scratch.workspace())
                .run()?;
        }
        Ok(Figure::of(fs::read_to_string(scratch.workspace().join("seconds"))?.parse()?))
    });
    Row::new("A model request and its whole answer, on loopback", Unit::Time, entries)
}
