//! How many processes some trees have, and how much memory those hold.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;

use crate::procs::{self, Pid};
use crate::sys;

const SHARED_MEMORY_FOLDER: &str = "/dev/shm";

/// The processes of some trees at one moment.
#[derive(Debug, Default)]
pub struct Census {
    members: Vec<Member>,
    /// What the sandboxes' own `/dev/shm` hold, whether or not a process has it mapped.
    shared_file_bytes: u64,
}

#[derive(Debug)]
struct Member {
    pid: Pid,
    parent: Option<Pid>,
    name: String,
    memory: Memory,
}

/// Memory that the kernel cannot take back by dropping its cache.
#[derive(Clone, Copy, Debug, Default)]
struct Memory {
    /// Resident or swapped out.
    anonymous: u64,
    shared: u64,
}

impl Census {
    /// Counts everything below `reapers`. A page that several processes share counts for each.
    pub fn take(reapers: &[Pid]) -> Self {
        let mut census = Self::default();
        for reaper in reapers {
            let pids = procs::descendants(*reaper);
            census.shared_file_bytes += pids.first().and_then(|pid| shared_file_bytes(*pid)).unwrap_or(0);
            census.members.extend(pids.into_iter().filter_map(Member::read));
        }
        census
    }

    /// Divides each shared page among its processes. The kernel walks their page tables for that, so it is slow.
    pub fn apportion(&mut self) {
        for member in &mut self.members {
            // Between `vfork` and `exec`, a child shows all of its parent's memory as its own.
            if member.parent.is_some_and(|parent| sys::share_address_space(member.pid, parent)) {
                member.memory = Memory::default();
            } else if let Some(share) = proportional_memory(member.pid) {
                member.memory = share;
            }
        }
    }

    pub fn processes(&self) -> u64 {
        self.members.len() as u64
    }

    pub fn memory_bytes(&self) -> u64 {
        let anonymous: u64 = self.members.iter().map(|member| member.memory.anonymous).sum();
        let mapped: u64 = self.members.iter().map(|member| member.memory.shared).sum();
        // Most of what is mapped may be those same files.
        anonymous + mapped.max(self.shared_file_bytes)
    }

    /// What holds the most memory, and how many bytes.
    pub fn largest(&self) -> Option<(String, u64)> {
        let bytes_of = |member: &Member| member.memory.anonymous + member.memory.shared;
        let member = self.members.iter().max_by_key(|member| bytes_of(member))?;
        if self.shared_file_bytes > bytes_of(member) {
            return Some((SHARED_MEMORY_FOLDER.into(), self.shared_file_bytes));
        }
        let command = procs::command_line(member.pid).unwrap_or_else(|| member.name.clone());
        Some((format!("process {}: {}", member.pid, command.trim_end()), bytes_of(member)))
    }

    /// The name that the most processes have, and how many those are.
    pub fn most_common(&self) -> Option<(String, u64)> {
        let mut counts = BTreeMap::new();
        for member in &self.members {
            *counts.entry(&member.name).or_insert(0) += 1;
        }
        let (name, count) = counts.into_iter().max_by_key(|(_, count)| *count)?;
        Some((name.clone(), count))
    }
}

impl Member {
    fn read(pid: Pid) -> Option<Self> {
        let status = fs::read(format!("/proc/{pid}/status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        let bytes = |name| bytes_field(&status, name).unwrap_or(0);
        Some(Self {
            pid,
            parent: field(&status, "PPid:").and_then(procs::parse_pid),
            name: field(&status, "Name:")?.into(),
            memory: Memory { anonymous: bytes("RssAnon:") + bytes("VmSwap:"), shared: bytes("RssShmem:") },
        })
    }
}

/// A process that may not be inspected counts in full. `None` if the kernel is too old to tell the kinds apart.
fn proportional_memory(pid: Pid) -> Option<Memory> {
    let Ok(rollup) = fs::read_to_string(format!("/proc/{pid}/smaps_rollup")) else {
        // The process may also have exited since it was counted.
        return Some(Member::read(pid).map_or_else(Memory::default, |member| member.memory));
    };
    let bytes = |name| bytes_field(&rollup, name);
    Some(Memory { anonymous: bytes("Pss_Anon:")? + bytes("SwapPss:")?, shared: bytes("Pss_Shmem:")? })
}

/// `None` if the process has the host's folder, which holds other programs' files too.
fn shared_file_bytes(pid: Pid) -> Option<u64> {
    let folder = format!("/proc/{pid}/root{SHARED_MEMORY_FOLDER}");
    let device = |path: &str| fs::metadata(path).ok().map(|metadata| metadata.dev());
    if Some(device(&folder)?) == device(SHARED_MEMORY_FOLDER) {
        return None;
    }
    let mount = rustix::fs::statvfs(&folder).ok()?;
    Some(mount.f_blocks.saturating_sub(mount.f_bfree).saturating_mul(mount.f_frsize))
}

fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix(name)).map(str::trim)
}

fn bytes_field(text: &str, name: &str) -> Option<u64> {
    let kibibytes: u64 = field(text, name)?.strip_suffix(" kB")?.parse().ok()?;
    Some(kibibytes * 1024)
}
