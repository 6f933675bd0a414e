//! Memory of the contestant's own processes, without the agent.

use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use xtask::{Load, Script};

use super::{ONE_WORD, delivered};
use crate::bench::Bench;
use crate::bench::processes::Runner;
use crate::bench::table::{Entry, Figure, Row, Unit};
use crate::bench::trial::Trial;

/// Time for the helper processes of a start-up to end.
const SETTLE: Duration = Duration::from_secs(1);

pub fn waiting(bench: &Bench) -> Vec<Row> {
    let row = |what, field| {
        let entries = held(bench, ONE_WORD, |runner, script, _| {
            let bytes = runner.memory(field)?;
            script.release()?;
            Ok(bytes)
        });
        Row::new(format!("Memory of one waiting run ({what})"), Unit::Memory, entries)
    };
    vec![row("PSS", "Pss"), row("PSS, without mapped files", "Pss_Anon")]
}

/// The kernel keeps each process's peak, but only while it lives: hence the sampling.
pub fn huge_line(bench: &Bench) -> Row {
    let (bytes, load) = bench.huge_line();
    let entries = held(bench, load, |runner, script, is_over| {
        let mut peak = runner.peak_rss();
        script.release()?;
        while !is_over() {
            sleep(Duration::from_millis(1));
            peak = peak.max(runner.peak_rss());
        }
        Ok(peak)
    });
    Row::new(format!("One line of {bytes} B, peak memory (RSS)"), Unit::Memory, entries).target(2.0)
}

/// Calls `gauge` while the agent holds its load back. The gauge releases it.
fn held(
    bench: &Bench,
    load: Load,
    gauge: impl Fn(&Runner, &Script, &dyn Fn() -> bool) -> Result<u64>,
) -> Vec<Entry> {
    bench.race(3, |contestant| {
        let mut trial = Trial::new(&bench.fake_agent, load)?;
        trial.script.held = true;
        let (delivery, bytes) = trial.watch(contestant, |is_over| {
            let agent = trial.script.await_receipt()?.agent;
            sleep(SETTLE);
            gauge(&Runner::around(agent)?, &trial.script, is_over)
        })?;
        delivered(contestant, load, &delivery?)?;
        ensure!(bytes > 0, "found no process to measure");
        Ok(Figure::of(bytes as f64))
    })
}
