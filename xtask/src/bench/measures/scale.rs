//! Commands, routes and pages, among many runs of which one has a huge journal.

use std::fs;
use std::io::{BufRead, BufReader};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use xtask::Load;

use super::{ONE_WORD, Reading, timed};
use crate::bench::Bench;
use crate::bench::processes::Runner;
use crate::bench::table::Unit;
use crate::bench::trial::Trial;

/// The calls whose journal is just over 1 GiB.
const CALLS: usize = 1_400_000;

pub fn timings(bench: &Bench) -> Result<Vec<Reading>> {
    let (runs, calls, shotclock) = (bench.scaled(10_000), bench.scaled(CALLS), &bench.shotclock);
    let mut trial = Trial::new(&bench.fake_agent, ONE_WORD)?;
    let (small, _) = shotclock.run_job(&trial.scratch, &shotclock.job_for(&trial)?, "succeeded")?;
    multiply(&small, runs - 2)?;
    trial.script.load = Load::Tools { calls, bytes: 200 };
    let mut job = shotclock.job_for(&trial)?;
    job["limits"] = json!({ "output": "2GiB" });
    let (huge, _) = shotclock.run_job(&trial.scratch, &job, "succeeded")?;
    let (id, dir) = huge["run"].as_str().zip(huge["dir"].as_str()).context("the record has no id")?;
    let (many, big) = (
        format!("{runs} runs"),
        format!("A journal of {} MiB", fs::metadata(format!("{dir}/events.jsonl"))?.len() >> 20),
    );

    let mut readings = Vec::new();
    let commands = [
        (&many, "ls"),
        (&many, "ls --json"),
        (&many, "stats"),
        (&many, "show last"),
        (&big, "show ID"),
        (&big, "show ID --html page.html"),
    ];
    for (among, command) in commands {
        let args: Vec<_> = command.split(' ').map(|word| if word == "ID" { id } else { word }).collect();
        let seconds = timed(5, || {
            shotclock.call(&trial.scratch, &args)?.status.success().then_some(()).context(command)
        })?;
        readings.push((format!("{among}: `{command}`"), Unit::Time, seconds));
    }

    let mut served = None;
    let start = timed(1, || {
        let (api, _) = served.insert(shotclock.serve(&trial.scratch, &[])?);
        ensure!(
            api.get("/metrics").text.contains(&format!("{{state=\"ended\"}} {runs}\n")),
            "the server has not found every run"
        );
        Ok(())
    })?;
    readings.push((format!("{many}: from starting the server until it has them all"), Unit::Time, start));
    let (api, server) = served.context("no server")?;
    let routes = [
        (&many, "`GET /v1/runs`", "/v1/runs".into()),
        (&many, "the list page", "/".into()),
        (&many, "the list page, with a filter that matches none", "/?status=blocked".into()),
        (&big, "the run's page", format!("/runs/{id}")),
        (
            &big,
            "a stream's first event, resuming in the middle",
            format!("/v1/runs/{id}/events?after={calls}"),
        ),
    ];
    for (among, what, path) in routes {
        let seconds = timed(9, || {
            let response = api.open("GET", &path, "")?;
            ensure!(response.status() == 200, "{path} answered {}", response.status());
            BufReader::new(response.into_body().into_reader())
                .lines()
                .map_while(Result::ok)
                .find(|line| line.starts_with("data: "));
            Ok(())
        })?;
        readings.push((format!("{among}: {what}"), Unit::Time, seconds));
    }
    readings.push((
        format!("{many}: the server's peak memory (RSS)"),
        Unit::Memory,
        Runner::only(server)?.peak_rss() as f64,
    ));
    Ok(readings)
}

/// Copies of a run's folder, with other ids, names and starts.
fn multiply(record: &Value, copies: usize) -> Result<()> {
    let original = std::path::Path::new(record["dir"].as_str().context("the record names no folder")?);
    for number in 0..copies {
        let (id, mut record) = (format!("copy{number}"), record.clone());
        let (dir, started) = (
            original.with_file_name(&id),
            format!("2025-{:02}-{:02}T{:02}:00:00Z", number % 12 + 1, number % 28 + 1, number % 23),
        );
        (record["run"], record["name"], record["started"]) =
            (json!(id), json!(format!("job{}", number % 7)), json!(started));
        fs::create_dir(&dir)?;
        fs::write(dir.join("result.json"), serde_json::to_vec_pretty(&record)?)?;
        ["job.toml", "events.jsonl"]
            .iter()
            .try_for_each(|file| fs::copy(original.join(file), dir.join(file)).map(drop))?;
    }
    Ok(())
}
