//! Claude Code behind `claude-agent-acp`.

use serde_json::json;

use super::protocol::Preset;
use crate::{Launch, Setup, Vendor, claude};

pub(crate) const VENDOR: Vendor = Vendor {
    program: "claude-agent-acp",
    package: "@agentclientprotocol/claude-agent-acp",
    tested_version: "0.117.1",
    ..claude::VENDOR
};

pub(crate) fn launch(setup: &Setup<'_>) -> Launch {
    let meta = json!({ "claudeCode": { "options": { "settings": claude::overriding_settings(setup) } } });
    let preset = Preset { session_meta: Some(meta), inlines_mentions: true, model: None };
    let mut launch = Launch::of(&VENDOR, setup, &[], super::adapter(setup, preset));
    claude::configure(&mut launch, setup);
    // The protocol lists no tasks, so the run would end before them.
    launch.set("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", 1);
    setup.job.agent.model.iter().for_each(|model| launch.set("ANTHROPIC_MODEL", model));
    setup.instructions.into_iter().for_each(|text| _ = launch.write(setup, ".claude/CLAUDE.md", text));
    launch.finish(setup)
}
