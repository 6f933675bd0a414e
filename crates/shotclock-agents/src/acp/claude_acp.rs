//! Claude Code behind `claude-agent-acp`.

use serde_json::json;

use super::protocol::{Preset, adapter};
use crate::claude;
use crate::launch::{Launch, Setup};
use crate::vendor::Vendor;

pub(crate) const VENDOR: Vendor = Vendor {
    program: "claude-agent-acp",
    package: "@agentclientprotocol/claude-agent-acp",
    tested_version: "0.117.1",
    ..claude::VENDOR
};

pub(crate) fn launch(setup: &Setup<'_>) -> Launch {
    let mut options = json!({ "settings": claude::overriding_settings(setup) });
    if let Some(policy) = claude::managed::policy(setup) {
        options["managedSettings"] = policy;
    }
    let meta = json!({ "claudeCode": { "options": options } });
    let preset = Preset { session_meta: Some(meta), inlines_mentions: true, ..Preset::default() };
    let mut launch = Launch::for_vendor(&VENDOR, setup, &[], adapter(setup, preset));
    claude::configure(&mut launch, setup);
    // The protocol lists no tasks, so the run would end before them.
    launch.env("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", 1);
    if let Some(model) = &setup.job.agent.model {
        launch.env("ANTHROPIC_MODEL", model);
    }
    if let Some(instructions) = setup.instructions {
        launch.write(setup, ".claude/CLAUDE.md", instructions);
    }
    launch.finish(setup)
}
