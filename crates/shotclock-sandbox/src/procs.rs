//! What `/proc` says about a tree of processes.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use rustix::fs::{Mode, OFlags, openat, readlinkat};
pub use rustix::process::Pid;

/// A walk stops here, so that a fork bomb cannot keep it going.
const MAX_PROCESSES: usize = 100_000;

pub(crate) fn children(parent: Pid) -> Vec<Pid> {
    // The list of children is a build option of the kernel.
    static KERNEL_LISTS_CHILDREN: LazyLock<bool> =
        LazyLock::new(|| Path::new("/proc/thread-self/children").exists());
    if *KERNEL_LISTS_CHILDREN { listed_children(parent) } else { scanned_children(parent) }
}

/// The kernel lists each child under the thread that started it.
fn listed_children(parent: Pid) -> Vec<Pid> {
    let mut children = Vec::new();
    let Ok(threads) = fs::read_dir(format!("/proc/{parent}/task")) else { return children };
    for thread in threads.flatten() {
        if let Ok(list) = fs::read_to_string(thread.path().join("children")) {
            children.extend(list.split_whitespace().filter_map(parse_pid));
        }
    }
    children
}

/// Asks every process of the machine for its parent.
fn scanned_children(parent: Pid) -> Vec<Pid> {
    let mut children = Vec::new();
    let Ok(entries) = fs::read_dir("/proc") else { return children };
    for entry in entries.flatten() {
        if let Some(pid) = entry.file_name().to_str().and_then(parse_pid)
            && let Some(stat) = Stat::of(pid)
            && stat.parent == Some(parent)
        {
            children.push(pid);
        }
    }
    children
}

/// This process and its one child, as the PID namespace of `proc` knows them.
///
/// If the kernel lists no children, this process stands in for the child.
pub(crate) fn self_and_child(proc: File) -> Option<(Pid, Pid)> {
    let link = readlinkat(&proc, "self", Vec::new()).ok()?;
    let own = parse_pid(link.to_str().ok()?)?;
    Some((own, only_child(&proc).unwrap_or(own)))
}

fn only_child(proc: &File) -> Option<Pid> {
    let list = openat(proc, "thread-self/children", OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty()).ok()?;
    parse_pid(io::read_to_string(File::from(list)).ok()?.trim())
}

pub(crate) fn parse_pid(text: &str) -> Option<Pid> {
    Pid::from_raw(text.parse().ok()?)
}

/// Everything below `root`, with parents before their children.
pub(crate) fn descendants(root: Pid) -> Vec<Pid> {
    descendants_except(root, None)
}

/// The same, less `branch` and everything below that.
fn descendants_except(root: Pid, branch: Option<Pid>) -> Vec<Pid> {
    let children = |parent| children(parent).into_iter().filter(|child| Some(*child) != branch);
    let mut found: Vec<_> = children(root).collect();
    let mut next = 0;
    while next < found.len().min(MAX_PROCESSES) {
        found.extend(children(found[next]));
        next += 1;
    }
    found
}

/// The id and the command line of the first `limit` live descendants of `root`, less the branch `except`.
pub fn list(root: Pid, except: Option<Pid>, limit: usize) -> Vec<(u32, String)> {
    let mut listed = Vec::new();
    for pid in descendants_except(root, except) {
        if listed.len() == limit {
            break;
        }
        if let Some(command) = command_line(pid) {
            listed.push((pid.as_raw_pid().cast_unsigned(), command));
        }
    }
    listed
}

/// The same for all that this process has started.
pub fn list_below_self(limit: usize) -> Vec<(u32, String)> {
    list(rustix::process::getpid(), None, limit)
}

/// `None` for a process that has exited, even before it is reaped.
pub(crate) fn command_line(pid: Pid) -> Option<String> {
    let command = fs::read(format!("/proc/{pid}/cmdline")).ok().filter(|command| !command.is_empty())?;
    Some(String::from_utf8_lossy(&command).replace('\0', " "))
}

/// The processor time of everything below `keeper`, dead or alive, apart from the agent's own and the branch `except`.
pub fn cpu_of_tasks(keeper: Pid, agent: u32, except: Option<Pid>) -> Duration {
    let mut ticks = 0;
    for pid in descendants_except(keeper, except).into_iter().chain([keeper]) {
        let Some(stat) = Stat::of(pid) else { continue };
        ticks += stat.reaped_ticks;
        if pid != keeper && pid.as_raw_pid().cast_unsigned() != agent {
            ticks += stat.own_ticks;
        }
    }
    Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second())
}

/// Part of `/proc/PID/stat`.
struct Stat {
    parent: Option<Pid>,
    own_ticks: u64,
    /// The processor time of the children that the process has reaped.
    reaped_ticks: u64,
}

impl Stat {
    // Positions among the fields that follow the process's name.
    const PPID: usize = 1;
    const UTIME: usize = 11;
    const STIME: usize = 12;
    const CUTIME: usize = 13;
    const CSTIME: usize = 14;

    fn of(pid: Pid) -> Option<Self> {
        let bytes = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        // The process's name is in brackets, and can itself hold anything, so the last bracket ends it.
        let (_, after_name) = text.rsplit_once(") ")?;
        let fields: Vec<&str> = after_name.split(' ').collect();
        let ticks = |index: usize| fields.get(index)?.parse::<u64>().ok();
        Some(Self {
            parent: parse_pid(fields.get(Self::PPID)?),
            own_ticks: ticks(Self::UTIME)? + ticks(Self::STIME)?,
            reaped_ticks: ticks(Self::CUTIME)? + ticks(Self::CSTIME)?,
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
