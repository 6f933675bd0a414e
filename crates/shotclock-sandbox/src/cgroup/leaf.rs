//! The cgroup of one run.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};

use rustix::io::Errno;
use rustix::process::{getpid, test_kill_process};

use super::delegation::Delegation;
use crate::procs;

const PREFIX: &str = "shotclock-run-";
/// The kernel takes no higher `pids.max`.
const MAX_TASKS: u64 = 4 << 20;

/// What the kernel is to enforce.
#[derive(Clone, Copy, Debug)]
pub struct LeafLimits {
    /// Past this many bytes a program is slowed down.
    pub memory_high: Option<u64>,
    /// At this many the largest is killed.
    pub memory_max: Option<u64>,
    /// Processes and threads.
    pub tasks_max: Option<u64>,
}

/// Dropping it removes the cgroup. Its files stay open, since a program in `files` can change their modes.
#[derive(Debug)]
pub struct Leaf {
    procs: File,
    memory_stat: File,
    memory_events: File,
    pids_events: File,
    pids_max: File,
    /// From Linux 6.1.
    pids_peak: Option<File>,
    tasks_max: Option<u64>,
    _folder: Folder,
}

#[derive(Debug)]
struct Folder(PathBuf);

impl Drop for Folder {
    fn drop(&mut self) {
        _ = fs::remove_dir(&self.0);
    }
}

impl Leaf {
    pub fn create(delegation: &Delegation, limits: LeafLimits) -> io::Result<Self> {
        static MADE: AtomicU32 = AtomicU32::new(0);
        delegation.divide()?;
        remove_abandoned(delegation.folder());
        let name = format!("{PREFIX}{}-{}", getpid(), MADE.fetch_add(1, Ordering::Relaxed));
        let path = delegation.folder().join(name);
        // A killed runner may have had this process's id.
        _ = fs::remove_dir(&path);
        fs::create_dir(&path)?;
        let folder = Folder(path.clone());

        let writable = |file: &str| File::options().write(true).open(path.join(file));
        let set = |file: &str, value: Option<u64>| match value {
            Some(value) => writable(file)?.write_all_at(value.to_string().as_bytes(), 0),
            None => Ok(()),
        };
        // A cgroup below this one would keep it from being joined and removed.
        set("cgroup.max.descendants", Some(0))?;
        set("memory.high", limits.memory_high)?;
        set("memory.max", limits.memory_max)?;
        match set("memory.swap.max", limits.memory_max.and(Some(0))) {
            // The kernel keeps no account of swap.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            result => result?,
        }
        let tasks_max = limits.tasks_max.map(|tasks| tasks.min(MAX_TASKS));
        set("pids.max", tasks_max)?;
        Ok(Self {
            procs: writable("cgroup.procs")?,
            memory_stat: File::open(path.join("memory.stat"))?,
            memory_events: File::open(path.join("memory.events"))?,
            pids_events: File::open(path.join("pids.events"))?,
            pids_max: writable("pids.max")?,
            pids_peak: File::open(path.join("pids.peak")).ok(),
            tasks_max,
            _folder: folder,
        })
    }

    /// What a keeper's child joins the cgroup by.
    pub(crate) fn procs(&self) -> BorrowedFd<'_> {
        self.procs.as_fd()
    }

    /// The memory that the kernel cannot take back by dropping its caches.
    pub fn memory_bytes(&self) -> u64 {
        let stat = read(&self.memory_stat);
        let bytes = |name| counter(&stat, name);
        bytes("anon")
            + bytes("shmem")
            + bytes("sock")
            + bytes("kernel").saturating_sub(bytes("slab_reclaimable"))
    }

    /// Whether the programs have needed more than `memory_max`. A kill for the sake of an outer limit does not count.
    pub fn has_refused_memory(&self) -> bool {
        counter(&read(&self.memory_events), "oom") > 0
    }

    /// Whether a process or a thread could not start because of `tasks_max`.
    pub fn has_refused_a_task(&self) -> bool {
        let Some(tasks_max) = self.tasks_max else { return false };
        // Before Linux 6.11 the event also counts what an outer limit has refused.
        let peak = || read(self.pids_peak.as_ref()?).trim().parse::<u64>().ok();
        counter(&read(&self.pids_events), "max") > 0 && peak().is_none_or(|peak| peak >= tasks_max)
    }

    /// Lets nothing more start, so that a fork bomb cannot replace the processes that are killed.
    pub fn refuse_all_tasks(&self) {
        _ = self.pids_max.write_all_at(b"0", 0);
    }
}

/// Removes the cgroups of runners that were killed. The kernel keeps one that still has a process.
fn remove_abandoned(parent: &Path) {
    let Ok(entries) = parent.read_dir() else { return };
    for entry in entries.flatten() {
        let name = entry.file_name();
        let runner = name.to_str().and_then(|name| name.strip_prefix(PREFIX)?.split('-').next());
        if runner.and_then(procs::parse_pid).is_some_and(|pid| test_kill_process(pid) == Err(Errno::SRCH)) {
            _ = fs::remove_dir(entry.path());
        }
    }
}

/// The kernel writes the whole file anew for each read from its start.
fn read(file: &File) -> String {
    let mut buffer = [0; 4096];
    let count = file.read_at(&mut buffer, 0).unwrap_or(0);
    String::from_utf8_lossy(&buffer[..count]).into_owned()
}

fn counter(text: &str, name: &str) -> u64 {
    text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok()).unwrap_or(0)
}
