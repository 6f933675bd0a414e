//! What a run needs when its agent can write to the user's own folders.

mod baseline;
mod guard;
mod lock;
mod plain_config;
mod protect;
mod snapshot;

pub use self::baseline::{Baseline, PatchError, PatchOptions};
pub use self::guard::{GitGuard, GuardReport};
pub use self::lock::{WorkspaceLock, is_locked};
pub use self::protect::GuardedPaths;
pub use self::snapshot::Snapshot;
