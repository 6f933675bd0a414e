//! Gemini CLI.

use serde_json::{Value, json};

use super::protocol::{Preset, adapter};
use crate::launch::{Credential, Launch, Setup};
use crate::vendor::{GOOGLE, Vendor};

pub(crate) const VENDOR: Vendor = Vendor {
    program: "gemini",
    package: "@google/gemini-cli",
    tested_version: "0.72.0",
    provider: Some(&GOOGLE),
    login: None,
};

pub(crate) fn launch(setup: &Setup<'_>) -> Launch {
    let mut launch = Launch::for_vendor(&VENDOR, setup, &["--acp"], adapter(setup, Preset::default()));
    if let Some(model) = &setup.job.agent.model {
        launch.option("--model", model);
    }
    launch.env("GEMINI_CLI_HOME", setup.home.display());
    // In a folder that it does not trust, Gemini CLI starts no MCP server and loads no instructions.
    launch.env("GEMINI_CLI_TRUST_WORKSPACE", true);
    // Gemini CLI would start itself again only to get a larger heap, which doubles the time to start.
    launch.env("GEMINI_CLI_NO_RELAUNCH", true);
    launch.env("GEMINI_TELEMETRY_ENABLED", false);
    // The workspace's settings can start an exporter all the same, so the session's text is kept out of it.
    launch.env("GEMINI_TELEMETRY_LOG_PROMPTS", false);
    if let Some(url) = setup.base_url() {
        launch.env("GOOGLE_GEMINI_BASE_URL", url);
    }
    launch.write(setup, ".gemini/settings.json", settings(setup));
    if let Some(instructions) = setup.instructions {
        launch.write(setup, ".gemini/GEMINI.md", instructions);
    }
    launch.link_skills(setup, ".gemini/skills");
    launch.hook_shells(setup);
    launch.finish(setup)
}

fn settings(setup: &Setup<'_>) -> Value {
    let mut settings = json!({
        "privacy": { "usageStatisticsEnabled": false },
        "general": { "enableAutoUpdate": false },
        // The project's `.env` could hold a key and a server that the job never named.
        "advanced": { "ignoreLocalEnv": true },
    });
    if matches!(setup.credential(), Credential::Key { .. }) {
        settings["security"]["auth"]["selectedType"] = "gemini-api-key".into();
    }
    if let Some(effort) = &setup.job.agent.effort {
        settings["modelConfigs"]["customOverrides"] = thinking_overrides(effort);
    }
    settings
}

/// Gemini 2.5 takes a budget of tokens, and later models take a level.
fn thinking_overrides(effort: &str) -> Value {
    // The last is the most that every model of that family takes.
    let budget = match effort {
        "low" => 1024,
        "medium" => 8192,
        _ => 24_576,
    };
    let for_family = |family: &str, thinking: Value| json!({ "match": { "model": family }, "modelConfig": { "generateContentConfig": { "thinkingConfig": thinking } } });
    json!([
        for_family("chat-base-2.5", json!({ "thinkingBudget": budget })),
        for_family("chat-base-3", json!({ "thinkingLevel": effort.to_uppercase() })),
    ])
}
