//! What `/proc` says about a tree of processes.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use rustix::fs::{Mode, OFlags, openat, readlinkat};
pub use rustix::process::Pid;

/// A walk stops here, so that a fork bomb cannot keep it going.
const MOST_PROCESSES: usize = 100_000;

pub(crate) fn children(parent: Pid) -> Vec<Pid> {
    // The list of children is a build option of the kernel.
    static LISTED: LazyLock<bool> = LazyLock::new(|| Path::new("/proc/thread-self/children").exists());
    if *LISTED { listed_children(parent) } else { scanned_children(parent) }
}

fn listed_children(parent: Pid) -> Vec<Pid> {
    let threads = fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten();
    let lists = threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok());
    lists.flat_map(|list| list.split_whitespace().filter_map(parse_pid).collect::<Vec<_>>()).collect()
}

fn scanned_children(parent: Pid) -> Vec<Pid> {
    let everyone = fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| parse_pid(entry.file_name().to_str()?));
    everyone.filter(|pid| Stat::of(*pid).is_some_and(|stat| stat.parent == Some(parent))).collect()
}

/// This process and its one child, as the PID namespace of `proc` knows them.
pub(crate) fn self_and_child(proc: fs::File) -> Option<(Pid, Pid)> {
    let own = parse_pid(readlinkat(&proc, "self", Vec::new()).ok()?.to_str().ok()?)?;
    let list = openat(&proc, "thread-self/children", OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty()).ok();
    let child = list.and_then(|list| parse_pid(std::io::read_to_string(fs::File::from(list)).ok()?.trim()));
    Some((own, child.unwrap_or(own)))
}

fn parse_pid(text: &str) -> Option<Pid> {
    Pid::from_raw(text.parse().ok()?)
}

/// Parents before their children.
pub(crate) fn descendants(root: Pid) -> Vec<Pid> {
    let mut found = children(root);
    let mut next = 0;
    while next < found.len().min(MOST_PROCESSES) {
        found.extend(children(found[next]));
        next += 1;
    }
    found
}

/// The id and the command line of the first `most` live descendants of `root`.
pub fn list(root: Pid, most: usize) -> Vec<(u32, String)> {
    let described = descendants(root).into_iter().filter_map(|pid| {
        let command = fs::read(format!("/proc/{pid}/cmdline")).ok().filter(|command| !command.is_empty())?;
        Some((pid.as_raw_pid().cast_unsigned(), String::from_utf8_lossy(&command).replace('\0', " ")))
    });
    described.take(most).collect()
}

/// The processor time of everything below `keeper`, dead or alive, apart from the agent's own.
pub fn cpu_of_tasks(keeper: Pid, agent: u32) -> Duration {
    let ticks = descendants(keeper).into_iter().chain([keeper]).filter_map(|pid| {
        let is_task = pid != keeper && pid.as_raw_pid().cast_unsigned() != agent;
        Stat::of(pid).map(|stat| stat.reaped_ticks + if is_task { stat.own_ticks } else { 0 })
    });
    Duration::from_millis(ticks.sum::<u64>() * 1000 / rustix::param::clock_ticks_per_second())
}

struct Stat {
    parent: Option<Pid>,
    own_ticks: u64,
    reaped_ticks: u64,
}

impl Stat {
    fn of(pid: Pid) -> Option<Self> {
        let bytes = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        // The name before this can hold anything, brackets too.
        let fields: Vec<&str> = text.rsplit_once(") ")?.1.split(' ').collect();
        let ticks = |index: usize| fields.get(index)?.parse::<u64>().ok();
        Some(Self {
            parent: parse_pid(fields.get(1)?),
            own_ticks: ticks(11)? + ticks(12)?,
            reaped_ticks: ticks(13)? + ticks(14)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_scan_finds_a_child() {
        let mut child = std::process::Command::new("sleep").arg("60").spawn().unwrap();
        let scanned = scanned_children(rustix::process::getpid());
        child.kill().unwrap();
        child.wait().unwrap();
        assert_eq!(scanned, [Pid::from_child(&child)]);
    }
}
