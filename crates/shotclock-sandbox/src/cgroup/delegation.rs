//! Whether the runner's cgroup is its own to divide, and making room in it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use rustix::fs::{Access, access};
use rustix::process::{geteuid, getpid};

const MOUNT_POINT: &str = "/sys/fs/cgroup";
const RUNNERS: &str = "shotclock-runners";
/// A process that forks while it is moved leaves its child behind.
const MAX_MOVES: usize = 20;

/// Why the runner has no cgroup to divide.
#[derive(Debug, thiserror::Error)]
pub enum NotDelegated {
    #[error("this machine does not use cgroup v2 alone")]
    NoCgroupV2,
    #[error("the cgroup {} is not delegated to shotclock", .0.display())]
    NotOurs(PathBuf),
    #[error("the cgroup {} lacks the memory or the pids controller", .0.display())]
    NoControllers(PathBuf),
}

/// A delegated cgroup that this process is in.
#[derive(Debug)]
pub struct Delegation {
    folder: PathBuf,
}

impl Delegation {
    /// It changes nothing.
    pub fn find() -> Result<Self, NotDelegated> {
        let (own, folder) = own_cgroup().ok_or(NotDelegated::NoCgroupV2)?;
        // An earlier runner has divided the cgroup, and moved this process or its parent.
        let (name, folder) = match (own.parent(), folder.parent()) {
            (Some(name), Some(folder)) if own.ends_with(RUNNERS) => (name, folder),
            _ => (own.as_path(), folder.as_path()),
        };
        if !is_writable(folder) || !(own.ends_with(RUNNERS) || is_delegated(name, folder)) {
            return Err(NotDelegated::NotOurs(name.into()));
        }
        let controllers = fs::read_to_string(folder.join("cgroup.controllers")).unwrap_or_default();
        let has = |wanted| controllers.split_whitespace().any(|controller| controller == wanted);
        if !has("memory") || !has("pids") {
            return Err(NotDelegated::NoControllers(name.into()));
        }
        Ok(Self { folder: folder.into() })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Moves the cgroup's processes one level down, and turns its controllers on. Several runners may do so at once.
    pub(super) fn divide(&self) -> io::Result<()> {
        let runners = self.folder.join(RUNNERS);
        fs::create_dir_all(&runners)?;
        let enable = |controllers| fs::write(self.folder.join("cgroup.subtree_control"), controllers);
        for _ in 0..MAX_MOVES {
            for pid in fs::read_to_string(self.folder.join("cgroup.procs"))?.lines() {
                // The process may have exited.
                _ = fs::write(runners.join("cgroup.procs"), pid);
            }
            match enable("+memory +pids") {
                Err(error) if error.kind() == io::ErrorKind::ResourceBusy => continue,
                enabled => enabled?,
            }
            // With this a thousand busy processes get no more of the processor than the runner that must end them.
            _ = enable("+cpu");
            return Ok(());
        }
        Err(io::ErrorKind::ResourceBusy.into())
    }
}

/// The name of this process's cgroup, and its folder.
fn own_cgroup() -> Option<(PathBuf, PathBuf)> {
    let memberships = fs::read_to_string("/proc/self/cgroup").ok()?;
    let name = memberships.lines().find_map(|line| line.strip_prefix("0::/"))?;
    let folder = Path::new(MOUNT_POINT).join(name);
    // A container may have another cgroup mounted than the one that its names start from. The process is
    // looked for in `RUNNERS` too, since another runner may have just moved it.
    let own_pid = getpid().to_string();
    let lists_us = |folder: &Path| {
        fs::read_to_string(folder.join("cgroup.procs"))
            .is_ok_and(|pids| pids.lines().any(|pid| pid == own_pid))
    };
    (lists_us(&folder) || lists_us(&folder.join(RUNNERS))).then(|| (Path::new("/").join(name), folder))
}

fn is_writable(folder: &Path) -> bool {
    [".", "cgroup.procs", "cgroup.subtree_control"]
        .iter()
        .all(|file| access(folder.join(file), Access::WRITE_OK).is_ok())
}

/// Whether a cgroup that this process can write to was also meant to be written by it.
fn is_delegated(name: &Path, folder: &Path) -> bool {
    if name == Path::new("/") {
        // The top of a container's namespace has this file, and the top of the machine's hierarchy does not.
        return folder.join("cgroup.type").exists();
    }
    // Root can write to every cgroup, and a user to all of those below the user's own systemd.
    let manager = user_of_manager(name);
    if manager.is_some() || geteuid().is_root() { systemd_has_delegated(name, manager) } else { true }
}

/// The id of the user whose systemd manages the cgroup.
fn user_of_manager(name: &Path) -> Option<&str> {
    name.iter().find_map(|part| part.to_str()?.strip_prefix("user@")?.strip_suffix(".service"))
}

/// A user's systemd leaves no mark on a cgroup that it delegates, so it has to be asked.
fn systemd_has_delegated(name: &Path, manager: Option<&str>) -> bool {
    let is_unit = name.extension().is_some_and(|kind| kind == "scope" || kind == "service");
    let Some(unit) = name.file_name().filter(|_| is_unit) else { return false };
    let mut systemctl = Command::new("systemctl");
    // The caller's `PATH` may have a folder that an agent has written to.
    systemctl.env_clear().env("PATH", "/usr/bin:/bin").env("SYSTEMD_BUS_TIMEOUT", "5");
    if let Some(user) = manager {
        systemctl.arg("--user").env("XDG_RUNTIME_DIR", format!("/run/user/{user}"));
    }
    let Ok(output) = systemctl.args(["show", "--property=Delegate,ControlGroup", "--"]).arg(unit).output()
    else {
        return false;
    };
    let shown = String::from_utf8_lossy(&output.stdout);
    let shows = |wanted: &str| shown.lines().any(|line| line == wanted);
    shows("Delegate=yes") && shows(&format!("ControlGroup={}", name.display()))
}
