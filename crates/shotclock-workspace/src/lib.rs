//! The folder that an agent works in: the private copy, the change that the agent makes, and its delivery.
//!
//! Nothing here starts a process by itself. The caller passes a [`GitRunner`], which decides how git is
//! confined and how long it may take.

pub mod change;
mod checkout;
mod config_files;
pub mod copy;
pub mod credentials;
pub mod delivery;
mod direct;
mod folder_lock;
mod git;
mod git_config;
pub mod history;
mod paths;
mod prune;
mod repository;
mod settings;
mod with_token;

pub use self::checkout::check_out;
pub use self::config_files::ConfigFile;
pub use self::direct::{
    Baseline, GitDigest, GitGuard, GuardReport, GuardedPaths, PatchError, Snapshot, WorkspaceLock, is_locked,
};
pub use self::folder_lock::FolderLock;
pub use self::git::{Env, GitCommand, GitError, GitFailure, GitRunner};
pub use self::paths::with_home;
pub use self::prune::{kept_workspaces, remove_kept_workspace};
pub use self::repository::{Repository, UnsharedGitDir};
pub use self::settings::GitSettings;
pub use self::with_token::WithToken;
