//! The folder that an agent works in: its repository, the checkout, the patch, and the paths that must
//! not change.
//!
//! Nothing here starts a process by itself. The caller passes a [`GitRunner`], which decides how git is
//! confined and how long it may take.

mod checkout;
mod config_files;
pub mod credentials;
mod git;
mod guard;
mod lock;
mod patch;
mod paths;
mod plain_config;
mod protect;
mod repository;
mod settings;
mod snapshot;

pub use self::checkout::check_out;
pub use self::config_files::ConfigFile;
pub use self::git::{Env, GitCommand, GitError, GitFailure, GitRunner};
pub use self::guard::{GitGuard, GuardReport};
pub use self::lock::{WorkspaceLock, is_locked};
pub use self::patch::{Baseline, PatchError, PatchOptions};
pub use self::paths::with_home;
pub use self::protect::GuardedPaths;
pub use self::repository::{Repository, UnsharedGitDir};
pub use self::settings::GitSettings;
pub use self::snapshot::Snapshot;
