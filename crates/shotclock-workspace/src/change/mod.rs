//! The change: what an agent did to the files that count, and the commits that it made.

mod diff;
mod patch;
mod stored;

pub use self::diff::{Diff, DiffError};
pub(crate) use self::patch::PatchFile;
pub use self::patch::{Patch, PatchOptions, write_patch};
pub use self::stored::{Change, Commits, FileChange, FileKind, Head, Tip};
