//! The rules for what an agent has changed.
//!
//! Paths start from the workspace's top, and may hold any bytes. One that lies elsewhere in the repository
//! begins with `..`.

mod generated;
mod globs;
pub(crate) mod installs;
mod lock_files;
mod notable;
mod program;
mod rules;
mod test_runners;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

pub use self::generated::is_generated;
pub use self::globs::{GlobError, Globs};
pub use self::installs::{Install, frozen_installs};
pub use self::lock_files::touches_a_lock_file;
pub use self::notable::needs_a_look;
pub use self::program::first_program;
pub use self::rules::ChangeRules;

/// Running the tests writes these folders, and many projects do not ignore them. They are nobody's work, and
/// planted bytecode could stand in for a protected source.
pub const CACHES: &[&str] = &["__pycache__", ".pytest_cache"];

/// A file or a link that differs from the start.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChangedPath {
    pub path: PathBuf,
    pub status: Status,
}

/// How a path differs from the start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Added,
    Changed,
    Removed,
}

impl Status {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Added => "added",
            Self::Changed => "changed",
            Self::Removed => "removed",
        }
    }
}

/// Whether `path` is in one of [`CACHES`].
pub fn is_cache(path: &Path) -> bool {
    has_part(path, CACHES)
}

/// The last part of `path`. It is empty if that is not UTF-8, since no tool looks for such a name.
fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// The folder that holds `path`, which is empty at the top.
fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new(""))
}

fn has_part(path: &Path, names: &[&str]) -> bool {
    path.iter().any(|part| names.iter().any(|name| part == *name))
}
