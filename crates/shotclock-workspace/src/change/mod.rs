//! The change: what an agent did to the files that count, and the commits that it made.

mod stored;

pub use self::stored::{Change, Commits, FileChange, FileKind, Head, Tip};
