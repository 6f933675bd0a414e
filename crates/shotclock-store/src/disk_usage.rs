//! The disk space that trees take, at any depth and with one descriptor.

use std::collections::HashSet;
use std::ffi::CString;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use rustix::fs::{AtFlags, CWD, Dir, FileType, Mode, OFlags, Stat, openat, statat};
use rustix::path::Arg;

const BLOCK_BYTES: u64 = 512;

/// Measures trees as `du` does. A file with several names counts for the first tree that has it.
#[derive(Debug, Default)]
pub struct DiskUsage {
    linked: HashSet<Identity>,
}

/// A device and an inode.
type Identity = (u64, u64);

/// A folder on the way down, and the folders in it that are still to be measured.
struct Level {
    identity: Identity,
    inner: Vec<CString>,
}

impl DiskUsage {
    /// The bytes at and below `path`. No link is followed, and what cannot be read counts as nothing.
    pub fn measure(&mut self, path: &Path) -> u64 {
        let Ok(top) = statat(CWD, path, AtFlags::SYMLINK_NOFOLLOW) else { return 0 };
        let mut bytes = self.bytes_of(&top);
        let Some((mut folder, identity)) = enter(CWD, path) else { return bytes };
        let mut levels = vec![Level { identity, inner: self.list(&folder, &mut bytes) }];
        while let Some(level) = levels.last_mut() {
            if let Some(name) = level.inner.pop() {
                if let Some((inner, identity)) = enter(&folder, &name) {
                    levels.push(Level { identity, inner: self.list(&inner, &mut bytes) });
                    folder = inner;
                }
                continue;
            }
            levels.pop();
            match (levels.last(), enter(&folder, c"..")) {
                (Some(level), Some((outer, identity))) if identity == level.identity => folder = outer,
                // This is the top, or a live run has moved the folder.
                _ => break,
            }
        }
        bytes
    }

    /// Adds the folder's entries to `bytes`, and returns those that are folders.
    fn list(&mut self, folder: &OwnedFd, bytes: &mut u64) -> Vec<CString> {
        let mut inner = Vec::new();
        for entry in Dir::read_from(folder).into_iter().flatten().map_while(Result::ok) {
            let name = entry.file_name();
            if matches!(name.to_bytes(), b"." | b"..") {
                continue;
            }
            let Ok(found) = statat(folder, name, AtFlags::SYMLINK_NOFOLLOW) else { continue };
            *bytes += self.bytes_of(&found);
            if is_folder(&found) {
                inner.push(name.to_owned());
            }
        }
        inner
    }

    fn bytes_of(&mut self, file: &Stat) -> u64 {
        if !is_folder(file) && file.st_nlink > 1 && !self.linked.insert((file.st_dev, file.st_ino)) {
            return 0;
        }
        file.st_blocks as u64 * BLOCK_BYTES
    }
}

fn is_folder(file: &Stat) -> bool {
    FileType::from_raw_mode(file.st_mode) == FileType::Directory
}

/// `None` also for a folder without search permission, from which `..` could not be opened.
fn enter(outer: impl AsFd, name: impl Arg) -> Option<(OwnedFd, Identity)> {
    let folder =
        openat(outer, name, OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty()).ok()?;
    let found = statat(&folder, c".", AtFlags::empty()).ok()?;
    Some((folder, (found.st_dev, found.st_ino)))
}
