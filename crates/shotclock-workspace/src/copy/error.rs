//! Why a copy could not be made or read.

use std::io;
use std::path::PathBuf;

use bytesize::ByteSize;

pub(super) type Result<T> = std::result::Result<T, CopyError>;

/// Why work on a private copy has failed. The user's folder is never the worse for it.
#[derive(Debug, thiserror::Error)]
pub enum CopyError {
    #[error("it was stopped")]
    Stopped,
    #[error("it needs {needed} in {}, which has {free} free; the largest part is {}", folder.display(), largest.display())]
    TooLarge { needed: ByteSize, free: ByteSize, folder: PathBuf, largest: PathBuf },
    #[error("the machine went down before the copy of {} was on its disk; start a new run", .0.display())]
    Truncated(PathBuf),
    #[error(transparent)]
    Store(#[from] shotclock_store::Error),
}

impl CopyError {
    /// Whether the file that was to be read has gone, or is closed to this user.
    pub(super) fn is_unreadable(&self) -> bool {
        matches!(
            self,
            Self::Store(shotclock_store::Error::Io { action: "read", cause, .. })
                if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied)
        )
    }
}
