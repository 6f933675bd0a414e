//! Claude Code behind `claude-agent-acp`.

use crate::{Launch, Setup, Vendor, claude};

pub(crate) const VENDOR: Vendor = Vendor {
    program: "claude-agent-acp",
    package: "@agentclientprotocol/claude-agent-acp",
    tested_version: "0.117.1",
    ..claude::VENDOR
};

pub(crate) fn launch(setup: &Setup<'_>) -> Launch {
    let mut launch = Launch::of(&VENDOR, setup, &[], super::adapter(setup));
    claude::configure(&mut launch, setup);
    // The protocol lists no tasks, so the run would end before them.
    launch.set("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", 1);
    setup.job.agent.model.iter().for_each(|model| launch.set("ANTHROPIC_MODEL", model));
    setup.instructions.into_iter().for_each(|text| _ = launch.write(setup, ".claude/CLAUDE.md", text));
    launch.finish(setup)
}
