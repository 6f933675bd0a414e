//! How long after a deadline the agent's tree is gone, and what is left of it.

use std::os::fd::OwnedFd;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use xtask::Load;

use crate::bench::contestants::Contestant;
use crate::bench::table::{Figure, Row, Unit};
use crate::bench::trial::Trial;
use crate::bench::{Bench, processes};

const LIMIT: Duration = Duration::from_secs(2);
/// A process that is alive this long after the deadline is a survivor.
const MAX_LATENESS: Duration = Duration::from_secs(4);

pub fn lateness(bench: &Bench) -> Row {
    let entries = bench.race(3, |contestant| {
        let trial = Trial { limit: Some(LIMIT), ..Trial::new(&bench.fake_agent, Load::Hang)? };
        let (ending, figure) = trial.watch(contestant, |_| observe(&trial, contestant))?;
        // A contestant that stopped nothing was still waiting when it was killed.
        if figure.value.is_finite() {
            ending?;
        }
        Ok(figure)
    });
    Row::new("From a deadline to an empty tree", Unit::Time, entries).target(20.0)
}

/// A contestant that leaves survivors is timed to the last process that it does end.
fn observe(trial: &Trial, contestant: &dyn Contestant) -> Result<Figure> {
    let receipt = trial.script.await_receipt()?;
    let deadline = contestant.clock_started(trial)? + LIMIT;
    let tree = [receipt.agent].into_iter().chain(receipt.descendants);
    let (last_exit, survivors) = await_exits(tree, deadline + MAX_LATENESS)?;
    if survivors > 0 {
        processes::kill_descendants()?;
    }
    let seconds = match last_exit {
        Some(exit) => {
            exit.duration_since(deadline).context("the agent was stopped before its deadline")?.as_secs_f64()
        }
        None => f64::INFINITY,
    };
    Ok(Figure { survivors, ..Figure::of(seconds) })
}

/// When the last of `pids` exited, and how many had not by `give_up_at`.
fn await_exits(
    pids: impl Iterator<Item = i32>,
    give_up_at: SystemTime,
) -> Result<(Option<SystemTime>, usize)> {
    let open = |pid| Ok(pidfd_open(Pid::from_raw(pid).context("not a process id")?, PidfdFlags::empty())?);
    let handles: Vec<OwnedFd> = pids.map(open).collect::<Result<_>>()?;
    let mut alive: Vec<_> = handles.iter().map(|handle| PollFd::new(handle, PollFlags::IN)).collect();
    let mut last_exit = None;
    while !alive.is_empty()
        && let Ok(left) = give_up_at.duration_since(SystemTime::now())
    {
        if poll(&mut alive, Some(&left.try_into()?))? > 0 {
            last_exit = Some(SystemTime::now());
            alive.retain(|process| process.revents().is_empty());
        }
    }
    Ok((last_exit, alive.len()))
}
