//! What runs that report to a server cost it.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use xtask::wait_for;

use super::Reading;
use crate::bench::Bench;
use crate::bench::processes::Runner;
use crate::bench::trial::Scratch;

const SCRIPT_SECONDS: usize = 120;

pub fn cost(bench: &Bench) -> Result<Vec<Reading>> {
    let scratch = Scratch::new()?;
    let runs = bench.scaled(100);
    let (api, server) = bench.shotclock.serve(&scratch, &[])?;
    let server = Runner::only(server)?;
    let watched = Duration::from_millis(bench.scaled(10_000) as u64);
    api.get("/metrics").is(200);
    let idle = server.peak_rss();

    // An agent that never stops talking, at about the pace of a model.
    let second = format!("{{ say = '{}' }}, {{ sleep = '100ms' }}, ", "word ".repeat(8)).repeat(10);
    fs::write(scratch.path("agent.toml"), format!("[[turn]]\nsteps = [{}]", second.repeat(SCRIPT_SECONDS)))?;
    for number in 0..runs {
        let workspace = scratch.path(&format!("work{number}"));
        fs::create_dir(&workspace)?;
        let mut command = bench.shotclock.command(&scratch);
        command
            .args([
                "run",
                "--detach",
                "--agent=script",
                "-p",
                "talk",
                "--set=agent.script=../agent.toml",
                "--report-to",
                &api.url,
                "-C",
            ])
            .arg(workspace);
        scratch.launch(command.env("SHOTCLOCK_HOME", scratch.path("elsewhere")))?.wait()?;
    }
    wait_for("every run to report", || {
        api.get("/metrics").text.contains(&format!("{{state=\"running\"}} {runs}\n")).then_some(())
    })?;

    let before = server.cpu_seconds();
    let started = Instant::now();
    sleep(watched);
    let cpu = (server.cpu_seconds() - before) / started.elapsed().as_secs_f64();
    let label = |what| format!("{runs} linked runs of 10 events a second: the server's {what}");
    Ok(vec![
        Reading::seconds(label("CPU time for one second of one run"), cpu / runs as f64),
        Reading::bytes(label("memory for one run"), (server.peak_rss() - idle) as f64 / runs as f64),
    ])
}
