//! Which user a confined program is on the host.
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

use super::access::Access;
use super::error::{ConfineError, Result};
use super::layout::Layout;
use super::mount::Usage;
use super::trees::Trees;
use crate::sys;

/// Where root keeps secrets among the system's files, and how deep to look. All of `/usr` would take seconds.
const SETTINGS_FOLDERS: [(&str, usize); 4] =
    [("/etc", 8), ("/usr/etc", 8), ("/usr/local/etc", 8), ("/opt", 2)];

/// A user and a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ids {
    pub user: u32,
    pub group: u32,
}

impl Ids {
    const NOBODY: Self = Self { user: 65534, group: 65534 };

    fn of_caller() -> Self {
        Self { user: geteuid().as_raw(), group: getegid().as_raw() }
    }

    /// Root appears as an ordinary user, since some programs refuse to run as root.
    pub fn inside_sandbox() -> Self {
        if geteuid().is_root() { Self { user: 1000, group: 1000 } } else { Self::of_caller() }
    }
}

/// The user and group that a program in `full` sees as its own.
pub fn inner_ids() -> (u32, u32) {
    let Ids { user, group } = Ids::inside_sandbox();
    (user, group)
}

/// The user that a program in `full` is on the host, with the files as that user is to have them.
pub(super) struct HostIdentity {
    pub ids: Ids,
    pub layout: Layout,
    /// The mounts that had to be prepared outside the namespaces.
    pub trees: Trees,
}

impl HostIdentity {
    pub fn choose(layout: &Layout) -> Result<Self> {
        if geteuid().is_root()
            && let Ok(trees) = open_trees_for_nobody(layout)
        {
            return Ok(Self { ids: Ids::NOBODY, layout: layout.clone(), trees });
        }
        Ok(Self { ids: Ids::of_caller(), layout: layout_for_caller(layout)?, trees: Trees::default() })
    }
}

/// Gives the user namespace of `pid` its one user and one group.
pub(super) fn map_ids(pid: Pid, inside: Ids, outside: Ids) -> io::Result<()> {
    fs::write(format!("/proc/{pid}/setgroups"), "deny")?;
    fs::write(format!("/proc/{pid}/uid_map"), format!("{} {} 1", inside.user, outside.user))?;
    fs::write(format!("/proc/{pid}/gid_map"), format!("{} {} 1", inside.group, outside.group))
}

/// The granted files as mounts that belong to `nobody`. This takes real root, and file systems that
/// can map ids, which overlayfs and NFS cannot.
fn open_trees_for_nobody(layout: &Layout) -> io::Result<Trees> {
    let mut trees = Trees::default();
    let mut mappings: BTreeMap<Ids, OwnedFd> = BTreeMap::new();
    for source in layout.sources() {
        if source.usage == Usage::ReadAsAnyone {
            continue;
        }
        let metadata = source.path.metadata()?;
        let owner = Ids { user: metadata.uid(), group: metadata.gid() };
        let mapping: &OwnedFd = match mappings.entry(owner) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(mapping_to_nobody(owner)?),
        };
        // A path that is only read is mounted later without a mapping, and is as readable as it is for anyone.
        if let Err(error) = trees.open(source, Some(mapping.as_fd()))
            && source.usage.needs_ownership()
        {
            return Err(error);
        }
    }
    rustix::thread::set_thread_groups(&[])?;
    Ok(trees)
}

/// The kernel takes a mapping of ids as a user namespace, and making one takes a short-lived process.
fn mapping_to_nobody(owner: Ids) -> io::Result<OwnedFd> {
    // The child lives until this pipe closes.
    let (mut until_done, in_progress) = io::pipe()?;
    let Some(child) = sys::fork_into(libc::CLONE_NEWUSER)? else {
        drop(in_progress);
        _ = io::copy(&mut until_done, &mut io::sink());
        std::process::exit(0);
    };
    let namespace =
        map_ids(child, owner, Ids::NOBODY).and_then(|()| File::open(format!("/proc/{child}/ns/user")));
    drop(in_progress);
    waitpid(Some(child), WaitOptions::empty())?;
    Ok(namespace?.into())
}

/// `layout` for a program that runs as the caller, without the caller's capabilities.
pub(super) fn layout_for_caller(layout: &Layout) -> Result<Layout> {
    let mut layout = layout.clone();
    if !geteuid().is_root() {
        return Ok(layout);
    }
    for source in layout.sources() {
        if source.usage.needs_ownership() && is_closed_to_confined_root(source.path) {
            return Err(ConfineError::OwnedByAnother { path: source.path.into() });
        }
    }
    hide_private_settings(&mut layout);
    Ok(layout)
}

/// Without capabilities, root can write only to what it owns and to what anyone can write to.
fn is_closed_to_confined_root(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| metadata.uid() != 0 && metadata.mode() & libc::S_IWOTH == 0)
}

/// Hides the system's settings that an ordinary user could not read.
fn hide_private_settings(layout: &mut Layout) {
    for (folder, depth) in SETTINGS_FOLDERS {
        for entry in WalkDir::new(folder).max_depth(depth) {
            let Ok(entry) = entry else { continue };
            if entry.path_is_symlink() {
                continue;
            }
            let is_private = entry.metadata().is_ok_and(|metadata| metadata.mode() & libc::S_IROTH == 0);
            if is_private && layout.access(entry.path()) == Some(&Access::System) {
                layout.insert(entry.into_path(), Access::Hidden);
            }
        }
    }
}
