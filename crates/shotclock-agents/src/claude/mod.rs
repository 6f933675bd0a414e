//! Claude Code in headless stream-json mode: one process, one session, many turns.

mod failure;
mod gate;
mod meter;
mod model;
mod protocol;
mod wire;

use serde_json::{Map, Value, json};
use shotclock_core::job::ProjectConfig;

use self::protocol::Claude;
use crate::lines::{Input, Lines};
use crate::vendor::ANTHROPIC;
use crate::{Credential, HostLogin, Launch, Provider, Setup, Vendor};

pub(crate) const VENDOR: Vendor = Vendor {
    program: "claude",
    package: "@anthropic-ai/claude-code",
    tested_version: "2.1.358",
    provider: Some(&Provider {
        key_variables: &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"],
        ..ANTHROPIC
    }),
    login: Some(HostLogin {
        variable: Some("CLAUDE_CONFIG_DIR"),
        folder: ".claude",
        file: ".credentials.json",
    }),
};

#[rustfmt::skip]
const FLAGS: &[&str] = &[
    "-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose",
    // Without this, long thinking prints nothing and looks like a stall.
    "--include-partial-messages",
    // `bypassPermissions` is refused for root. This way the runner answers each request.
    "--permission-mode", "manual", "--permission-prompt-tool", "stdio",
    // These promise a later turn without listing a task, so the run would end before it.
    "--disallowedTools=ScheduleWakeup,CronCreate",
];

/// Each moves Claude Code to another provider's API.
const PROVIDER_SWITCHES: [&str; 7] = [
    "CLAUDE_CODE_USE_ANTHROPIC_AWS",
    "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD",
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_FOUNDRY",
    "CLAUDE_CODE_USE_GATEWAY",
    "CLAUDE_CODE_USE_MANTLE",
    "CLAUDE_CODE_USE_VERTEX",
];

pub(crate) fn launch(setup: &Setup<'_>) -> Launch {
    let mut input = Input::default();
    let claude = Claude::new(setup, &mut input);
    let mut launch = Launch::of(&VENDOR, setup, &[], Lines::new(claude, input));
    launch.args(FLAGS.iter().copied());
    if setup.project_config() == ProjectConfig::All {
        launch.option("--settings", Some(overriding_settings(setup)));
    } else {
        // The workspace's own hooks and MCP servers would otherwise run unasked.
        launch.args(["--setting-sources", "user", "--strict-mcp-config"]);
    }
    if setup.project_config() == ProjectConfig::Instructions {
        // Shutting out the workspace's settings also drops its CLAUDE.md. As an added folder, it keeps it.
        launch.option("--add-dir", Some(setup.workspace.display()));
        launch.set("CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD", 1);
    }
    let servers = Some(setup.mcp_servers()).filter(|servers| !servers.is_empty());
    let servers = servers.map(|servers| launch.write(setup, "mcp.json", json!({ "mcpServers": servers })));
    launch.option("--mcp-config", servers);
    let instructions = setup.instructions.map(|text| launch.write(setup, "instructions.md", text));
    launch.option("--append-system-prompt-file", instructions);
    launch.option("--model", setup.job.agent.model.as_ref());
    // A backstop, should the running total not be given in mid-turn.
    launch.option("--max-budget-usd", setup.job.limits.cost_usd.filter(|_| setup.job.agent.prices.is_none()));
    launch.option("--resume", setup.resume);
    configure(&mut launch, setup);
    launch.finish(setup)
}

/// Settings that outrank the workspace's, whose `env` could send the code and the login to another server.
pub(crate) fn overriding_settings(setup: &Setup<'_>) -> Value {
    let mut env = Map::new();
    if let Some(model) = &setup.job.agent.model {
        env.insert("ANTHROPIC_MODEL".into(), model.as_str().into());
    }
    // With no key, login or server of the job's, the provider is whatever the agent is set up to use.
    if *setup.credential() != Credential::None || setup.base_url().is_some() {
        env.insert("ANTHROPIC_BASE_URL".into(), setup.base_url().or(ANTHROPIC.base_url).into());
        for switch in PROVIDER_SWITCHES {
            env.insert(switch.into(), "".into());
        }
    }
    let own = &setup.job.env;
    env.retain(|name, _| !own.agent.contains_key(name) && !own.pass.contains(name));
    json!({ "env": env })
}

/// What Claude Code needs whichever protocol it is driven by.
pub(crate) fn configure(launch: &mut Launch, setup: &Setup<'_>) {
    launch.set("CLAUDE_CONFIG_DIR", setup.home.join(".claude").display());
    launch.set("CLAUDE_CODE_TMPDIR", setup.task_logs.display());
    launch.set("CLAUDE_ENV_FILE", setup.shell_hook.display());
    launch.set("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", 1);
    // A bad request would otherwise be tried on older models without a word.
    launch.set("CLAUDE_CODE_NO_MODEL_FALLBACK", 1);
    // What a login's account has connected or installed. No other settings file can turn these back on.
    let settings = json!({ "disableClaudeAiConnectors": true, "syncClaudeAiSkills": false, "syncClaudeAiPlugins": false });
    launch.write(setup, ".claude/settings.json", settings);
    setup.base_url().into_iter().for_each(|url| launch.set("ANTHROPIC_BASE_URL", url));
    if let Credential::Host(folder) = setup.credential() {
        launch.set("CLAUDE_SECURESTORAGE_CONFIG_DIR", folder.display());
    }
    launch.link_skills(setup, ".claude/skills");
}
