//! Commands, routes and pages, among many runs of which one has a huge journal.

use std::fs;
use std::io::{BufRead, BufReader};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use xtask::Load;

use super::{ONE_WORD, Reading, timed};
use crate::bench::Bench;
use crate::bench::processes::Runner;
use crate::bench::trial::Trial;

/// The calls whose journal is just over 1 GiB.
const CALLS: usize = 1_400_000;

pub fn timings(bench: &Bench) -> Result<Vec<Reading>> {
    let runs = bench.scaled(10_000);
    let calls = bench.scaled(CALLS);
    let shotclock = &bench.shotclock;
    let mut trial = Trial::new(&bench.fake_agent, ONE_WORD)?;
    let (small, _) = shotclock.run_job(&trial.scratch, &shotclock.job_for(&trial)?, "succeeded")?;
    multiply(&small, runs - 2)?;
    trial.script.load = Load::Tools { calls, bytes: 200 };
    let mut job = shotclock.job_for(&trial)?;
    job["limits"] = json!({ "output": "2GiB" });
    let (huge, _) = shotclock.run_job(&trial.scratch, &job, "succeeded")?;
    let id = huge["run"].as_str().context("the record has no id")?;
    let dir = huge["dir"].as_str().context("the record names no folder")?;
    let many = format!("{runs} runs");
    let big = format!("A journal of {} MiB", fs::metadata(format!("{dir}/events.jsonl"))?.len() >> 20);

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
            ensure!(shotclock.call(&trial.scratch, &args)?.status.success(), "`{command}` failed");
            Ok(())
        })?;
        readings.push(Reading::seconds(format!("{among}: `{command}`"), seconds));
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
    readings.push(Reading::seconds(format!("{many}: from starting the server until it has them all"), start));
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
        readings.push(Reading::seconds(format!("{among}: {what}"), seconds));
    }
    readings.push(Reading::bytes(
        format!("{many}: the server's peak memory (RSS)"),
        Runner::only(server)?.peak_rss() as f64,
    ));
    Ok(readings)
}

/// Copies of a run's folder, with other ids, names and starts.
fn multiply(record: &Value, copies: usize) -> Result<()> {
    let original = std::path::Path::new(record["dir"].as_str().context("the record names no folder")?);
    for number in 0..copies {
        let id = format!("copy{number}");
        let dir = original.with_file_name(&id);
        let started = format!("2025-{:02}-{:02}T{:02}:00:00Z", number % 12 + 1, number % 28 + 1, number % 23);
        let mut record = record.clone();
        record["run"] = id.into();
        record["name"] = format!("job{}", number % 7).into();
        record["started"] = started.into();
        fs::create_dir(&dir)?;
        fs::write(dir.join("result.json"), serde_json::to_vec_pretty(&record)?)?;
        for file in ["job.toml", "events.jsonl"] {
            fs::copy(original.join(file), dir.join(file))?;
        }
    }
    Ok(())
}
