//! Whom the host takes a confined program for.
//!
//! An ordinary user stays that user. Root is the hard case: without any capability it still owns
//! `/etc/shadow`. So in `full` the program really runs as `nobody`, and what it is granted is mounted
//! with the owner's id mapped to that one. Where that cannot be done, root's own settings are hidden.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::process::{Pid, WaitOptions, getegid, geteuid, waitpid};
use walkdir::WalkDir;

use super::mounts::{Trees, open_tree};
use super::{Access, Layout};
use crate::sys;

pub(super) type Ids = (u32, u32);

pub(super) const NOBODY: Ids = (65534, 65534);
/// Where root keeps secrets among the system's files, and how deep to look. All of `/usr` would take seconds.
const SETTINGS: [(&str, usize); 4] = [("/etc", 8), ("/usr/etc", 8), ("/usr/local/etc", 8), ("/opt", 2)];

pub(super) fn own_ids() -> Ids {
    (geteuid().as_raw(), getegid().as_raw())
}

/// The user and group that a program in `full` sees as its own.
pub fn inner_ids() -> (u32, u32) {
    if geteuid().is_root() { (1000, 1000) } else { own_ids() }
}

/// Gives the user namespace of `pid` its one user and one group.
pub(super) fn map_ids(pid: Pid, inside: Ids, outside: Ids) -> io::Result<()> {
    fs::write(format!("/proc/{pid}/setgroups"), "deny")?;
    fs::write(format!("/proc/{pid}/uid_map"), format!("{} {} 1", inside.0, outside.0))?;
    fs::write(format!("/proc/{pid}/gid_map"), format!("{} {} 1", inside.1, outside.1))
}

/// The granted files as mounts that belong to `nobody`. This takes real root, and file systems that
/// can map ids, which overlayfs and NFS cannot.
pub(super) fn lend_to_nobody(layout: &Layout) -> io::Result<Trees> {
    let (mut trees, mut mappings) = (Trees::new(), BTreeMap::new());
    for (path, access) in
        layout.grants().filter(|(_, access)| access.shows_host() && **access != Access::System)
    {
        let owner = path.metadata().map(|found| (found.uid(), found.gid()))?;
        let mapping = match mappings.entry(owner) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(mapping_from(owner)?),
        };
        match open_tree(path, access, Some(OwnedFd::as_fd(mapping))) {
            Ok(tree) => _ = trees.insert(path.into(), tree),
            Err(error) if *access == Access::Write => return Err(error),
            // It is still as readable as it is for anyone.
            Err(_) => {}
        }
    }
    rustix::thread::set_thread_groups(&[])?;
    Ok(trees)
}

/// The kernel takes a mapping as a user namespace, and a namespace needs a process to be born with.
fn mapping_from(owner: Ids) -> io::Result<OwnedFd> {
    let (mut until_done, in_progress) = io::pipe()?;
    let Some(holder) = sys::fork_into(libc::CLONE_NEWUSER)? else {
        drop(in_progress);
        _ = io::copy(&mut until_done, &mut io::sink());
        std::process::exit(0);
    };
    let mapping = map_ids(holder, owner, NOBODY).and_then(|()| File::open(format!("/proc/{holder}/ns/user")));
    drop(in_progress);
    waitpid(Some(holder), WaitOptions::empty())?;
    Ok(mapping?.into())
}

/// `layout` for a program that the host takes for the caller, less the caller's capabilities.
pub(super) fn as_the_caller(layout: &Layout) -> io::Result<Layout> {
    let mut layout = layout.clone();
    if !geteuid().is_root() {
        return Ok(layout);
    }
    let is_anothers =
        |path: &Path| path.metadata().is_ok_and(|found| found.uid() != 0 && found.mode() & 0o002 == 0);
    if let Some((path, _)) =
        layout.grants().find(|(path, access)| **access == Access::Write && is_anothers(path))
    {
        return Err(io::Error::other(format!(
            "{} belongs to another user, so confined root could not write to it; run shotclock as that user",
            path.display()
        )));
    }
    for (folder, depth) in SETTINGS {
        let entries = WalkDir::new(folder).max_depth(depth).into_iter().flatten();
        for entry in entries.filter(|entry| !entry.path_is_symlink()) {
            let is_private = entry.metadata().is_ok_and(|found| found.mode() & 0o004 == 0);
            if is_private && layout.access(entry.path()) == Some(&Access::System) {
                layout.insert(entry.into_path(), Access::Hidden);
            }
        }
    }
    Ok(layout)
}
