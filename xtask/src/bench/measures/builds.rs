//! Warm builds and test runs with real toolchains, in the sandbox and on the host.

mod projects;

use std::cell::Cell;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use shotclock_testkit::Scratch;

use self::projects::Project;
use crate::bench::Bench;
use crate::bench::table::{Entry, Figure, Row, Unit};

const ROUNDS: usize = 7;
const WITHIN: f64 = 1.2;

#[derive(Clone, Copy)]
enum Side {
    Sandbox,
    Host,
}

#[derive(Clone, Copy)]
enum Work {
    TestUnchanged,
    TestAfterEdit,
    /// The test run after an edit, once the host has not used its caches for a while.
    TestAfterPause {
        age_caches: &'static str,
    },
    Reinstall {
        folder: &'static str,
        command: &'static str,
    },
}

pub fn beside_the_host(bench: &Bench) -> Vec<Row> {
    let mut rows = Vec::new();
    for set_up in [projects::cargo, projects::go, projects::pnpm, projects::uv] {
        let project = set_up(Scratch::new(bench.shotclock.program()), bench.scaled(100));
        let edits = Cell::new(0);
        let unchanged = (!bench.quick).then_some(Work::TestUnchanged);
        for work in [unchanged, Some(Work::TestAfterEdit), project.other_work].into_iter().flatten() {
            let sides = [("shotclock", Side::Sandbox), ("the host", Side::Host)];
            let entries = bench.medians(ROUNDS, &sides, |side| {
                edits.set(edits.get() + 1);
                sample(&project, work, side, edits.get())
            });
            rows.push(match work {
                Work::TestUnchanged => test_row(&project, "nothing changed", entries),
                Work::TestAfterEdit => test_row(&project, "one line changed", entries),
                Work::TestAfterPause { .. } => {
                    test_row(&project, "one line changed, caches last used hours ago", entries)
                }
                Work::Reinstall { folder, command } => {
                    Row::new(format!("`{command}`, with no `{folder}`"), Unit::Time, entries)
                }
            });
        }
    }
    rows
}

fn test_row(project: &Project, state: &str, entries: Vec<Entry>) -> Row {
    Row::new(format!("`{}`, {state}", project.test), Unit::Time, entries).within(WITHIN)
}

/// `edit` must differ each time, or a cache would have the result.
fn sample(project: &Project, work: Work, side: Side, edit: usize) -> Result<Figure> {
    let edit = format!("sed -i -E 's/revision [0-9]+/revision {edit}/' {}", project.edited);
    let (preparation, command) = match work {
        Work::TestUnchanged => ("true".into(), project.test),
        Work::TestAfterEdit => (edit, project.test),
        Work::TestAfterPause { age_caches } => {
            project.scratch.sh(age_caches);
            (edit, project.test)
        }
        Work::Reinstall { folder, command } => (format!("rm -rf {folder}"), command),
    };
    let script = format!(
        "set -e; {preparation}; start=$(date +%s%N)
         output=$({command} 2>&1) || {{ echo \"$output\" | tail -n 20; exit 1; }}
         echo $(($(date +%s%N) - start))"
    );
    // Neither side should pay for writing back what the other has built.
    rustix::fs::syncfs(std::fs::File::open(project.scratch.path("work"))?)?;
    let printed = match side {
        Side::Sandbox => in_sandbox(&project.scratch, &script)?,
        Side::Host => on_host(&project.scratch, &script)?,
    };
    let nanoseconds: f64 = printed.trim().parse().with_context(|| format!("{command} failed: {printed}"))?;
    Ok(Figure::of(nanoseconds / 1e9))
}

fn on_host(scratch: &Scratch, script: &str) -> Result<String> {
    Ok(String::from_utf8(scratch.shell(script).current_dir(scratch.path("work")).output()?.stdout)?)
}

/// Runs `script` as the agent of a new run, which leaves the host's sources as they were built.
fn in_sandbox(scratch: &Scratch, script: &str) -> Result<String> {
    let job = json!({
        "prompt": "Run the tests.", "workspace": "work",
        "agent": {"kind": "command", "command": ["sh", "-c", script]},
        "sandbox": {"mode": "full", "workspace": "private"},
        "deliver": {"apply": "never"},
        "limits": {"total": "10m", "idle": "off", "first_byte": "off"},
    });
    scratch.write("job.toml", toml::to_string(&job)?);
    let output = scratch.command(&["run", "job.toml", "--json"]).output()?;
    let record: Value = serde_json::from_slice(&output.stdout)
        .with_context(|| String::from_utf8_lossy(&output.stderr).into_owned())?;
    ensure!(record["outcome"] == "succeeded", "expected a success, got {record}");
    Ok(record["summary"].as_str().context("the agent printed nothing")?.to_owned())
}
