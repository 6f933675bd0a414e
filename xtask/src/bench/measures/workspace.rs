//! What a private copy costs in a large workspace, beside a git worktree with copied dependencies.

mod project;
mod run;

use std::rc::Rc;

use anyhow::Result;

use self::project::{Project, Size, Worktree};
use self::run::{Disk, Run, Times};
use crate::bench::Bench;
use crate::bench::contestants::Shotclock;
use crate::bench::table::{Entry, Figure, Row, Unit};

const ROUNDS: usize = 5;
const WORKTREE: &str = "git worktree add and cp";

/// Everything that is measured once, so that all take turns.
struct Round {
    usual: Runs,
    with_large_file: Runs,
    with_more_ignored: Runs,
    worktree: Worktree,
    git_status: f64,
    disk: Disk,
}

/// Two runs in one workspace: one with an empty state folder, and the next.
struct Runs {
    first: Times,
    warm: Times,
}

pub fn private_copy(bench: &Bench) -> Vec<Row> {
    let size = Size { tracked: bench.scaled(20_000), ignored: bench.scaled(100_000), untracked_bytes: 0 };
    let large_file = bench.scaled(1_000_000_000);
    match take_rounds(bench, size, large_file) {
        Ok(rounds) => rows(&rounds, size, large_file),
        Err(error) => {
            let entry = Entry { name: "shotclock", figure: Err(Rc::new(error)) };
            vec![Row::new("Workspace", Unit::Time, vec![entry])]
        }
    }
}

fn take_rounds(bench: &Bench, size: Size, large_file: usize) -> Result<Vec<Round>> {
    let usual = Project::new(size)?;
    let with_large_file = Project::new(Size { untracked_bytes: large_file, ..size })?;
    let with_more_ignored = Project::new(Size { ignored: 10 * size.ignored, ..size })?;
    let mut rounds = Vec::new();
    for _ in 0..if bench.quick { 1 } else { ROUNDS } {
        rounds.push(Round {
            usual: first_and_warm(bench, &usual)?,
            with_large_file: first_and_warm(bench, &with_large_file)?,
            with_more_ignored: first_and_warm(bench, &with_more_ignored)?,
            worktree: usual.add_worktree()?,
            git_status: usual.time_git_status()?,
            disk: disk(&bench.shotclock, &usual)?,
        });
    }
    Ok(rounds)
}

fn first_and_warm(bench: &Bench, project: &Project) -> Result<Runs> {
    let whole_run = |name| {
        project.reset()?;
        let run = Run::start(&bench.shotclock, project, name, 0)?;
        // A real agent works for a while, so the start's writes have settled by its turn's end.
        if !bench.quick {
            std::thread::sleep(run::WORKING_TIME);
        }
        run.finish()
    };
    project.forget_runs()?;
    Ok(Runs { first: whole_run("first")?, warm: whole_run("warm")? })
}

/// Measures a run that overlaps another, since a lone run holds the workspace's kept copy as its own.
fn disk(shotclock: &Shotclock, project: &Project) -> Result<Disk> {
    project.reset()?;
    let earlier = Run::start(shotclock, project, "earlier", 0)?;
    let without = project.settled_state_bytes()?;
    let later = Run::start(shotclock, project, "later", 1)?;
    let while_working = project.settled_state_bytes()?.saturating_sub(without);
    earlier.finish()?;
    later.finish()?;
    Ok(Disk { while_working, afterwards: project.bytes_of_run("later")?, kept: project.kept_bytes()? })
}

fn rows(rounds: &[Round], size: Size, large_file: usize) -> Vec<Row> {
    let entry = |name, value: &dyn Fn(&Round) -> f64| {
        let figures = rounds.iter().map(|round| Figure::of(value(round))).collect();
        Entry { name, figure: Ok(Figure::median(figures)) }
    };
    let ours = |value: &dyn Fn(&Round) -> f64| entry("shotclock", value);
    let time = |label: &str, entries| Row::new(label, Unit::Time, entries);
    let disk = |label: &str, entries| Row::new(label, Unit::Memory, entries);

    let mut rows = Vec::new();
    let files = format!("{} tracked and {} ignored files", size.tracked, size.ignored);
    let warm: fn(&Runs) -> f64 = |runs| runs.warm.to_agent;
    let first: fn(&Runs) -> f64 = |runs| runs.first.to_agent;
    for (which, target, start) in [("a later run", 10.0, warm), ("the first run", 5.0, first)] {
        let usual = |name| entry(name, &|round| start(&round.usual));
        let entries = vec![usual("shotclock"), entry(WORKTREE, &|round| round.worktree.seconds)];
        rows.push(time(&format!("{files}: from the command to the agent, {which}"), entries).target(target));

        let entries = vec![ours(&|round| start(&round.with_large_file)), usual("shotclock without it")];
        rows.push(
            time(&format!("The same with an untracked file of {large_file} B, {which}"), entries).within(1.5),
        );
        let entries = vec![ours(&|round| start(&round.with_more_ignored)), usual("shotclock without them")];
        rows.push(time(&format!("The same with ten times the ignored files, {which}"), entries).within(1.5));
    }

    let git_status = entry("git status", &|round| round.git_status);
    let entries = vec![ours(&|round| round.usual.warm.to_check), git_status.clone()];
    rows.push(time("Ten files changed: from the turn's end to the check's start", entries).within(3.0));
    let entries = vec![ours(&|round| round.usual.warm.to_applied), git_status.clone()];
    rows.push(time("Ten files changed: from the pass to the applied change", entries).within(3.0));
    let entries = vec![ours(&|round| round.usual.warm.to_exit), git_status];
    rows.push(time("Ten files changed: from the pass to the command's exit", entries));

    let worktree = entry(WORKTREE, &|round| round.worktree.bytes as f64);
    let entries = vec![ours(&|round| round.disk.while_working as f64), worktree.clone()];
    rows.push(disk("Disk of a run's own while it works, beside another run", entries).target(5.0));
    let entries = vec![ours(&|round| round.disk.afterwards as f64), entry("the limit", &|_| 1024.0 * 1024.0)];
    rows.push(disk("Disk of a run's own after it has succeeded", entries).target(1.0));
    let entries = vec![ours(&|round| round.disk.kept as f64), worktree];
    rows.push(disk("Disk that is kept once for each workspace", entries));
    rows
}
