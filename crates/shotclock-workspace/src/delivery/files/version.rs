//! One state of one file.

use std::path::PathBuf;

use rustix::fs::Stat;
use serde::{Deserialize, Serialize};

use crate::change::FileKind;
use crate::delivery::contents::ContentId;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::delivery) struct Version {
    pub kind: FileKind,
    pub content: ContentId,
    /// `None` leaves the mode to the umask, and the owner to the folder.
    pub attributes: Option<Attributes>,
}

/// What git does not keep of a file or a folder.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::delivery) struct Attributes {
    pub mode: u32,
    pub user: u32,
    pub group: u32,
}

/// A path that goes from one state to another. `None` is no file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::delivery) struct FileEdit {
    #[serde(with = "crate::paths::as_bytes")]
    pub path: PathBuf,
    pub old: Option<Version>,
    pub new: Option<Version>,
}

impl Attributes {
    pub fn of(stat: &Stat) -> Self {
        Self { mode: stat.st_mode & 0o7777, user: stat.st_uid, group: stat.st_gid }
    }
}

/// Whether git would see no difference.
pub(in crate::delivery) fn is_same(a: Option<&Version>, b: Option<&Version>) -> bool {
    match (a, b) {
        (Some(a), Some(b)) => a.kind == b.kind && a.content == b.content,
        (None, None) => true,
        _ => false,
    }
}
