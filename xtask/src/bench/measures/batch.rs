//! A batch of trivial runs beside `xargs -P`, and its memory as it grows.

use std::fs;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;

use super::{Reading, alone, timed};
use crate::bench::Bench;
use crate::bench::contestants::Shotclock;
use crate::bench::processes::Runner;
use crate::bench::table::{Figure, Row, Unit};
use crate::bench::trial::Scratch;

const BATCH: &str = "exec $0 batch ../job.toml --each ../rows.csv -j 4 --name b --json";
/// The same runs, with the defaults that a batch gives them.
const XARGS: &str = "tail -n +2 ../rows.csv | xargs -P 4 -I N $0 run ../job.toml -p 'row N' --json \
                     --set deliver.apply=never";

pub fn beside_xargs(bench: &Bench) -> Result<Vec<Row>> {
    let few = bench.scaled(1000);
    let many = bench.scaled(10_000);
    let times = bench.medians(3, &[("shotclock", BATCH), ("xargs -P over shotclock run", XARGS)], |text| {
        let scratch = with_rows(few)?;
        timed(1, || peak_memory_of(bench, &scratch, text).map(drop)).map(Figure::of)
    });
    let (large, small) = (with_rows(many)?, with_rows(few)?);
    let memory = bench.medians(1, &[("shotclock", &large), ("a tenth of the runs", &small)], |scratch| {
        peak_memory_of(bench, scratch, BATCH).map(|bytes| Figure::of(bytes as f64))
    });
    let mut rows = vec![
        Row::new(format!("A batch of {few} trivial runs in the sandbox, 4 at once"), Unit::Time, times)
            .target(1.0),
        Row::new(format!("A batch of {many}: the command's peak memory (RSS)"), Unit::Memory, memory)
            .within(1.5),
    ];
    rows.extend(alone("A batch's page", looks_at(bench, &large, many)));
    Ok(rows)
}

fn looks_at(bench: &Bench, scratch: &Scratch, runs: usize) -> Result<Vec<Reading>> {
    let (api, _) = bench.shotclock.serve(scratch, &[])?;
    let page = timed(5, || {
        ensure!(api.get("/batches/b").text.contains("all succeeded"), "the page lacks the batch");
        Ok(())
    })?;
    Ok(vec![Reading::seconds(format!("A batch of {runs}: its page"), page)])
}

fn with_rows(runs: usize) -> Result<Scratch> {
    let scratch = Scratch::new()?;
    let mut job = Shotclock::job(&scratch, "row {{n}}");
    job["agent"] = json!({ "kind": "command", "command": ["true"] });
    job["sandbox"]["mode"] = json!("full");
    fs::write(scratch.path("job.toml"), toml::to_string(&job)?)?;
    let rows: String = (1..=runs).map(|number| format!("{number}\n")).collect();
    fs::write(scratch.path("rows.csv"), format!("n\n{rows}"))?;
    Ok(scratch)
}

/// Runs shell text in which `$0` is shotclock. Every run must succeed.
fn peak_memory_of(bench: &Bench, scratch: &Scratch, text: &str) -> Result<u64> {
    let mut command = Command::new("sh");
    command.args(["-c", &format!("{text} > /dev/null")]).arg(bench.shotclock.program());
    let mut child = scratch.launch(command.env("SHOTCLOCK_HOME", scratch.path("state")))?;
    let process = Runner::only(child.id().cast_signed())?;
    let mut peak = 0;
    loop {
        peak = peak.max(process.peak_rss());
        if let Some(status) = child.try_wait()? {
            ensure!(status.success(), "`{text}` failed: {status}");
            return Ok(peak);
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}
