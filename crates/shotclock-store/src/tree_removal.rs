//! Removing trees that an agent has made.
//!
//! The standard library's removal stops at a read-only folder, and takes a file descriptor and a stack frame for each level.

use std::ffi::CString;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use rustix::fs::{AtFlags, CWD, Dir, Mode, OFlags, chmodat, fchmod, openat, renameat, unlinkat};
use rustix::io::Errno;
use rustix::path::Arg;

use crate::error::{At, Result};

/// A folder below this depth is moved to the top, and removed from there.
const MAX_DEPTH: usize = 64;

/// Removes whatever is at `path`, following no link. Read-only folders, such as Go's cache, go too.
pub fn remove_tree(path: &Path) -> Result<()> {
    match path.symlink_metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Ok(found) if found.is_dir() => remove_folder(path),
        _ => std::fs::remove_file(path),
    }
    .at("remove", path)
}

fn remove_folder(path: &Path) -> io::Result<()> {
    let top = open_to_empty(CWD, path)?;
    let mut removal = Removal { top: top.as_fd(), has_moved_one: true };
    while std::mem::take(&mut removal.has_moved_one) {
        removal.empty(top.as_fd(), 0)?;
    }
    std::fs::remove_dir(path)
}

struct Removal<'a> {
    top: BorrowedFd<'a>,
    /// Whether the top has gained a folder, and must be gone through again.
    has_moved_one: bool,
}

impl Removal<'_> {
    fn empty(&mut self, folder: BorrowedFd<'_>, depth: usize) -> io::Result<()> {
        for entry in Dir::read_from(folder)? {
            let name = entry?.file_name().to_owned();
            if matches!(name.to_bytes(), b"." | b"..") {
                continue;
            }
            match unlinkat(folder, &name, AtFlags::empty()) {
                Ok(()) | Err(Errno::NOENT) => {}
                Err(Errno::ISDIR) => self.remove_inner(folder, &name, depth + 1)?,
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    fn remove_inner(&mut self, outer: BorrowedFd<'_>, name: &CString, depth: usize) -> io::Result<()> {
        let inner = open_to_empty(outer, name)?;
        if depth > MAX_DEPTH {
            self.has_moved_one = true;
            return Ok(renameat(outer, name, self.top, uuid::Uuid::new_v4().to_string())?);
        }
        self.empty(inner.as_fd(), depth)?;
        Ok(unlinkat(outer, name, AtFlags::REMOVEDIR)?)
    }
}

/// Opens a folder, and lets its owner change it.
fn open_to_empty(outer: BorrowedFd<'_>, name: impl Arg + Copy) -> io::Result<OwnedFd> {
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let folder = match openat(outer, name, flags, Mode::empty()) {
        Err(Errno::ACCESS) => {
            chmodat(outer, name, Mode::RWXU, AtFlags::empty())?;
            openat(outer, name, flags, Mode::empty())?
        }
        opened => opened?,
    };
    // Another user's folder may be open to all, and can then be emptied as it is.
    _ = fchmod(&folder, Mode::RWXU);
    Ok(folder)
}
