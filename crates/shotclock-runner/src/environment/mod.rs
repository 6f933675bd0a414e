//! What a run's programs see, and the only ways to start them.
//!
//! An [`Environment`] starts the user's own programs, on the host. Only a [`Sandbox`] starts the agent or
//! anything that runs its code, so the agent cannot be started before its sandbox has been laid out.

mod agent_files;
mod git;
mod host;
mod sandbox;
mod session_home;
mod variables;

pub use self::agent_files::{AgentFiles, ReportStatus};
pub(crate) use self::git::{TimedGit, git_program, wait_for_git};
pub(crate) use self::host::{Environment, ScriptHost, ScriptView};
pub(crate) use self::sandbox::{
    CheckCommand, CopyAccess, GatewayNotices, NewSandbox, Sandbox, ServicesFor, free_folders,
    renew_agent_home, sign_in_for_agent, takes_overlay,
};
pub use self::sandbox::{SandboxUnavailable, try_mode};
pub(crate) use self::session_home::keep_only_sessions;
pub(crate) use self::variables::{Announcement, for_host as env_for_host, without_programs_from};
