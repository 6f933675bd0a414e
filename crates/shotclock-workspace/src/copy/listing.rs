//! What the start holds, file by file. It is stored with the run by position, so fields are only ever appended
//! under a new file name.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use cap_std::fs::{Metadata, MetadataExt};
use serde::{Deserialize, Serialize};
use shotclock_store::{At, Result, write_atomically};

use crate::change::FileKind;

const NANOS_PER_SECOND: i64 = 1_000_000_000;
/// The kernel's clock for files moves in steps of at most this.
const TICK: i64 = NANOS_PER_SECOND / 50;
const BLOCK_BYTES: u64 = 4096;

/// A tree of the user's as it was at one time, and the state of one copy of it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Listing {
    /// When the user's folder was read, in nanoseconds since 1970.
    pub taken: i64,
    /// The kernel's id for its current boot. Copies are not synced, so none is reused after another boot.
    pub boot: String,
    /// The ignore rules that are in no folder: the user's own, and `info/exclude`.
    pub base_ignores: Vec<u8>,
    pub top: Folder,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Folder {
    pub mode: u32,
    pub modified: i64,
    /// All that is in it is ignored.
    pub is_ignored: bool,
    /// It has a `.git`, so the ignore rules of the folders above end here.
    pub is_repository: bool,
    /// The text of its `.gitignore`.
    pub ignores: Vec<u8>,
    pub entries: BTreeMap<OsString, Entry>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Entry {
    Folder(Folder),
    /// A file or a link that is copied.
    File(File),
    /// An ignored folder that shows through from the user's.
    LentFolder,
    /// A large file that is not tracked, and shows through likewise.
    LentFile(File),
    /// Something that the copy lacks and that never counts: a socket, or a file that cannot be read.
    LeftOut,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct File {
    pub kind: FileKind,
    pub role: Role,
    /// The user's file.
    pub origin: Stamp,
    /// The copy, as it was made.
    pub copy: Stamp,
}

/// What a file was to git at the start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Role {
    Tracked,
    Untracked,
    Ignored,
}

/// What shows that a file has not been touched. No program can set `changed`, so none can hide an edit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Stamp {
    inode: u64,
    pub bytes: u64,
    pub modified: i64,
    pub changed: i64,
}

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        Self {
            inode: metadata.ino(),
            bytes: metadata.len(),
            modified: nanos(metadata.mtime(), metadata.mtime_nsec()),
            changed: nanos(metadata.ctime(), metadata.ctime_nsec()),
        }
    }

    /// Whether an edit after `time` must have left another stamp, and not this one in the same tick.
    pub fn was_settled_at(self, time: i64) -> bool {
        let has_whole_seconds = self.changed % NANOS_PER_SECOND == 0;
        self.changed + if has_whole_seconds { 2 * NANOS_PER_SECOND } else { TICK } < time
    }
}

fn nanos(seconds: i64, nanoseconds: i64) -> i64 {
    seconds.saturating_mul(NANOS_PER_SECOND).saturating_add(nanoseconds)
}

/// `time` as stamps have it.
pub(super) fn as_nanos(time: SystemTime) -> i64 {
    let since_1970 = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    since_1970.as_nanos().try_into().unwrap_or(i64::MAX)
}

pub(super) fn boot_id() -> String {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default()
}

impl Listing {
    pub fn load(path: &Path) -> Result<Self> {
        let bytes = fs::read(path).at("read", path)?;
        postcard::from_bytes(&bytes).map_err(io::Error::other).at("read", path)
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        write_atomically(path, &postcard::to_stdvec(self).map_err(io::Error::other).at("write", path)?)
    }
}

/// How much of a tree is copied.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Size {
    pub entries: u64,
    pub bytes: u64,
}

impl Folder {
    pub fn folder(&self, name: &std::ffi::OsStr) -> Option<&Folder> {
        match self.entries.get(name) {
            Some(Entry::Folder(folder)) => Some(folder),
            _ => None,
        }
    }

    /// The entry at `path`, or the one on the way there that is no listed folder.
    pub fn nearest(&self, path: &Path) -> Option<&Entry> {
        let mut names = path.iter();
        let entry = self.entries.get(names.next()?)?;
        match entry {
            Entry::Folder(folder) if !names.as_path().as_os_str().is_empty() => {
                folder.nearest(names.as_path())
            }
            _ => Some(entry),
        }
    }

    pub fn lends(&self) -> bool {
        self.entries.values().any(Entry::lends)
    }

    pub fn size(&self) -> Size {
        let mut size = Size::default();
        for entry in self.entries.values() {
            let inner = entry.size();
            size.entries += inner.entries;
            size.bytes += inner.bytes;
        }
        size
    }

    /// Calls `visit` with every entry and its path, folders before what is in them.
    pub fn visit(&self, path: &mut PathBuf, visit: &mut impl FnMut(&Path, &Entry)) {
        for (name, entry) in &self.entries {
            path.push(name);
            visit(path, entry);
            if let Entry::Folder(folder) = entry {
                folder.visit(path, visit);
            }
            path.pop();
        }
    }

    pub fn remove_ignored(&mut self) {
        self.entries.retain(|_, entry| match entry {
            Entry::Folder(folder) => {
                folder.remove_ignored();
                !folder.is_ignored
            }
            Entry::File(file) => file.role != Role::Ignored,
            Entry::LentFolder | Entry::LentFile(_) | Entry::LeftOut => false,
        });
    }
}

impl Entry {
    /// Whether this, or anything in it, is lent.
    pub fn lends(&self) -> bool {
        match self {
            Self::Folder(folder) => folder.lends(),
            Self::LentFolder | Self::LentFile(_) => true,
            Self::File(_) | Self::LeftOut => false,
        }
    }

    pub fn size(&self) -> Size {
        match self {
            Self::Folder(folder) => {
                let inner = folder.size();
                Size { entries: inner.entries + 1, bytes: inner.bytes + BLOCK_BYTES }
            }
            Self::File(file) => Size { entries: 1, bytes: file.origin.bytes.next_multiple_of(BLOCK_BYTES) },
            Self::LentFolder | Self::LentFile(_) | Self::LeftOut => Size::default(),
        }
    }
}
