//! The table of agent kinds.

use shotclock_core::job::Kind;

use crate::acp::{self, claude_acp, copilot, gemini, opencode, qwen};
use crate::launch::{Launch, Setup};
use crate::vendor::Vendor;
use crate::{claude, codex, command, pi, script};

/// What the runner needs to know about a kind of agent.
#[derive(Clone, Copy)]
pub struct Profile {
    pub launch: fn(&Setup<'_>) -> Launch,
    /// `None` for a kind that is no one product.
    pub vendor: Option<&'static Vendor>,
}

pub fn profile(kind: Kind) -> Profile {
    match kind {
        Kind::Claude => Profile { launch: claude::launch, vendor: Some(&claude::VENDOR) },
        Kind::Codex => Profile { launch: codex::launch, vendor: Some(&codex::VENDOR) },
        Kind::Pi => Profile { launch: pi::launch, vendor: Some(&pi::VENDOR) },
        Kind::Opencode => Profile { launch: opencode::launch, vendor: Some(&opencode::VENDOR) },
        Kind::Gemini => Profile { launch: gemini::launch, vendor: Some(&gemini::VENDOR) },
        Kind::Copilot => Profile { launch: copilot::launch, vendor: Some(&copilot::VENDOR) },
        Kind::Qwen => Profile { launch: qwen::launch, vendor: Some(&qwen::VENDOR) },
        Kind::ClaudeAcp => Profile { launch: claude_acp::launch, vendor: Some(&claude_acp::VENDOR) },
        Kind::Acp => Profile { launch: acp::launch, vendor: None },
        Kind::Command => Profile { launch: command::launch, vendor: None },
        Kind::Script => Profile { launch: script::launch, vendor: None },
    }
}
