//! What a run needs when its agent can write to the user's own folders.

mod baseline;
mod git_digest;
mod guard;
mod index;
mod lock;
mod mend;
mod own_git;
mod patch;
mod plain_config;
mod protect;
mod refs;
mod snapshot;
mod survey;
#[cfg(test)]
mod tests;

pub use self::baseline::{Baseline, PatchError};
pub use self::git_digest::GitDigest;
pub use self::guard::{GitGuard, GuardReport};
pub use self::lock::{WorkspaceLock, is_locked};
pub use self::protect::GuardedPaths;
pub use self::snapshot::Snapshot;
