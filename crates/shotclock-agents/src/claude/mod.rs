//! Claude Code in headless stream-json mode: one process, one session, many turns.

mod cloud;
mod failure;
mod gate;
pub mod managed;
mod meter;
mod protocol;
mod stream;
mod wire;

use serde_json::{Map, Value, json};
use shotclock_core::job::{Mode, ProjectConfig};

pub use self::cloud::Cloud;
use self::protocol::Claude;
use crate::launch::{Credential, Launch, Setup};
use crate::lines::{Input, Lines};
use crate::login::LoginFormat;
use crate::vendor::{ANTHROPIC, HostLogin, Provider, Vendor};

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
        format: LoginFormat::Claude,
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
pub(crate) const PROVIDER_SWITCHES: [&str; 7] = [
    "CLAUDE_CODE_USE_ANTHROPIC_AWS",
    "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD",
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_FOUNDRY",
    "CLAUDE_CODE_USE_GATEWAY",
    "CLAUDE_CODE_USE_MANTLE",
    "CLAUDE_CODE_USE_VERTEX",
];

/// Each variable, and the field of a login that it stands for.
const PLAN_VARIABLES: [(&str, &str); 2] =
    [("CLAUDE_CODE_SUBSCRIPTION_TYPE", "subscriptionType"), ("CLAUDE_CODE_RATE_LIMIT_TIER", "rateLimitTier")];

pub(crate) fn launch(setup: &Setup<'_>) -> Launch {
    let agent = &setup.job.agent;
    let mut input = Input::default();
    let claude = Claude::new(setup, &mut input);
    let mut launch = Launch::for_vendor(&VENDOR, setup, &[], Lines::new(claude, input));
    launch.args(FLAGS.iter().copied());
    apply_project_config(&mut launch, setup);
    if let Some(policy) = managed::policy(setup) {
        launch.option("--managed-settings", policy);
    }

    let servers = setup.mcp_servers();
    if !servers.is_empty() {
        let file = launch.write(setup, "mcp.json", json!({ "mcpServers": servers }));
        launch.option("--mcp-config", file);
    }
    if let Some(instructions) = setup.instructions {
        let file = launch.write(setup, "instructions.md", instructions);
        launch.option("--append-system-prompt-file", file);
    }
    if let Some(model) = &agent.model {
        launch.option("--model", model);
    }
    // A backstop, should the running total not be given in mid-turn.
    if let Some(cap) = setup.job.limits.cost_usd
        && agent.prices.is_none()
    {
        launch.option("--max-budget-usd", cap);
    }
    if let Some(session) = setup.resume {
        launch.option("--resume", session);
    }
    configure(&mut launch, setup);
    launch.finish(setup)
}

fn apply_project_config(launch: &mut Launch, setup: &Setup<'_>) {
    if setup.project_config() == ProjectConfig::All {
        launch.option("--settings", overriding_settings(setup));
        return;
    }
    // The workspace's own hooks and MCP servers would otherwise run unasked.
    launch.args(["--setting-sources", "user", "--strict-mcp-config"]);
    if setup.project_config() == ProjectConfig::Instructions {
        // Shutting out the workspace's settings also drops its CLAUDE.md. An added folder's is still read.
        launch.option("--add-dir", setup.workspace.display());
        launch.env("CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD", 1);
    }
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
    // What the job sets itself stands.
    env.retain(|name, _| !setup.job.env.gives(name));
    env.extend(cloud_env(setup));
    json!({ "env": env })
}

fn cloud_env(setup: &Setup<'_>) -> Map<String, Value> {
    let (Credential::Cloud(cloud), Some(url)) = (setup.credential(), setup.base_url()) else {
        return Map::new();
    };
    cloud.settings_env(url).into_iter().map(|(name, value)| (name, value.into())).collect()
}

/// What Claude Code needs whichever protocol it is driven by.
pub(crate) fn configure(launch: &mut Launch, setup: &Setup<'_>) {
    launch.env("CLAUDE_CONFIG_DIR", setup.home.join(".claude").display());
    launch.env("CLAUDE_CODE_TMPDIR", setup.task_logs.display());
    launch.env("CLAUDE_ENV_FILE", setup.shell_hook.display());
    launch.env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", 1);
    // A bad request would otherwise silently be tried on older models.
    launch.env("CLAUDE_CODE_NO_MODEL_FALLBACK", 1);
    // Behind a base URL the API would otherwise hold a call's arguments back, and a long call would look idle.
    launch.env("CLAUDE_CODE_ENABLE_FINE_GRAINED_TOOL_STREAMING", 1);
    // What a login's account has connected or installed. No other settings file can turn these back on.
    let mut settings = json!({ "disableClaudeAiConnectors": true, "syncClaudeAiSkills": false, "syncClaudeAiPlugins": false });
    if setup.job.sandbox.mode == Mode::Full {
        // WebFetch would first ask Anthropic about each host, by a way that the sandbox lacks.
        settings["skipWebFetchPreflight"] = true.into();
    }
    managed::copy_rules(setup, &mut settings);
    if let Credential::Cloud(cloud) = setup.credential() {
        settings["env"] = cloud_env(setup).into();
        launch.env(cloud::TOKEN_VARIABLE, &cloud.placeholder);
    } else if let Some(url) = setup.base_url() {
        launch.env("ANTHROPIC_BASE_URL", url);
    }
    launch.write(setup, ".claude/settings.json", settings);
    if let Some(effort) = &setup.job.agent.effort {
        launch.env("CLAUDE_CODE_EFFORT_LEVEL", effort);
    }
    add_login(launch, setup);
    launch.link_skills(setup, ".claude/skills");
}

fn add_login(launch: &mut Launch, setup: &Setup<'_>) {
    match setup.credential() {
        // With a login file, Claude Code would look the account up past the gateway.
        Credential::Subscription { subscription, placeholder } => {
            launch.env("CLAUDE_CODE_OAUTH_TOKEN", subscription.stand_in_token(placeholder));
            // The plan decides the default model.
            for (variable, field) in PLAN_VARIABLES {
                if let Some(value) = subscription.field(field) {
                    launch.env(variable, value);
                }
            }
        }
        Credential::Host(folder) => launch.env("CLAUDE_SECURESTORAGE_CONFIG_DIR", folder.display()),
        _ => {}
    }
}
