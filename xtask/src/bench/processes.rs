//! The processes that the benchmark started, directly or not. It touches no others.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use procfs::process::{Process, Stat, all_processes};
use rustix::process::{self, Pid, Signal, WaitOptions};

/// Keeps whatever a contestant leaves behind among our descendants, where it can be found and ended.
pub fn adopt_orphans() -> Result<()> {
    Ok(process::set_child_subreaper(Some(process::getpid()))?)
}

/// Our live descendants, less the process `except` and its own.
fn descendants(except: Option<i32>) -> Result<Vec<i32>> {
    let all: Vec<Stat> = all_processes()?.filter_map(|process| process.ok()?.stat().ok()).collect();
    let mut found = Vec::new();
    let mut parents = vec![std::process::id().cast_signed()];
    while let Some(parent) = parents.pop() {
        for child in all.iter().filter(|stat| stat.ppid == parent && Some(stat.pid) != except) {
            parents.push(child.pid);
            if child.state != 'Z' {
                found.push(child.pid);
            }
        }
    }
    Ok(found)
}

/// Returns once none is alive.
pub fn kill_descendants() -> Result<()> {
    loop {
        let pids = descendants(None)?;
        if pids.is_empty() {
            return Ok(());
        }
        for pid in pids.into_iter().filter_map(Pid::from_raw) {
            // It may have ended since it was listed.
            process::kill_process(pid, Signal::KILL).ok();
        }
        sleep(Duration::from_millis(5));
    }
}

/// Takes every exit status, so nothing else may be waiting for one.
pub fn reap() {
    while let Ok(Some(_)) = process::wait(WaitOptions::NOHANG) {}
}

/// The processes of the contestant now running, without its agent.
pub struct Runner(Vec<Process>);

impl Runner {
    pub fn around(agent: i32) -> Result<Self> {
        Ok(Self(descendants(Some(agent))?.into_iter().filter_map(|pid| Process::new(pid).ok()).collect()))
    }

    pub fn only(pid: i32) -> Result<Self> {
        Ok(Self(vec![Process::new(pid)?]))
    }

    pub fn cpu_seconds(&self) -> f64 {
        let ticks: u64 = self.0.iter().flat_map(Process::stat).map(|stat| stat.utime + stat.stime).sum();
        ticks as f64 / procfs::ticks_per_second() as f64
    }

    /// The sum of one of the sizes in `smaps_rollup`, in bytes.
    pub fn memory(&self, field: &str) -> Result<u64> {
        let mut total = 0;
        for process in &self.0 {
            let maps = process.smaps_rollup()?.memory_map_rollup;
            total += maps.iter().filter_map(|map| map.extension.map.get(field)).sum::<u64>();
        }
        Ok(total)
    }

    /// The sum of the peak resident sizes of those still alive, in bytes.
    pub fn peak_rss(&self) -> u64 {
        self.0.iter().filter_map(|process| process.status().ok()?.vmhwm).sum::<u64>() * 1024
    }
}
