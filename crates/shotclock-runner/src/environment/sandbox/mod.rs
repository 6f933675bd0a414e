//! What a job's sandbox holds. `shotclock-sandbox` builds a sandbox; this decides what is in it.

mod availability;
mod contents;
mod copy;
mod files;
mod folders;
mod hints;
mod home;
mod home_settings;
mod known_tools;
mod launcher;
mod network;
mod services;
mod toolchains;
mod url_tokens;

pub use self::availability::{SandboxUnavailable, try_mode};
pub(crate) use self::copy::{CopyAccess, takes_overlay};
pub(crate) use self::folders::{free_folders, renew_agent_home};
pub(crate) use self::launcher::{CheckCommand, NewSandbox, Sandbox};
pub(crate) use self::network::{GatewayNotices, sign_in_for_agent};
pub(crate) use self::services::ServicesFor;
