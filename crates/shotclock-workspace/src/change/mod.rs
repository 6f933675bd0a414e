//! The change: what an agent did to the files that count, and the commits that it made.

mod diff;
mod parts;
mod patch;
mod stored;

pub(crate) use self::diff::parse_numstat;
pub use self::diff::{Diff, DiffError};
pub use self::patch::{Patch, PatchOptions, write_patch};
pub(crate) use self::patch::{PatchFile, split_off_largest};
pub use self::stored::{Change, Commits, FileChange, FileKind, Head, Tip};
