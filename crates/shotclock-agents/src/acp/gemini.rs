//! Gemini CLI.

use serde_json::json;

use super::protocol::Preset;
use crate::vendor::GOOGLE;
use crate::{Credential, Launch, Setup, Vendor};

pub(crate) const VENDOR: Vendor = Vendor {
    program: "gemini",
    package: "@google/gemini-cli",
    tested_version: "0.72.0",
    provider: Some(&GOOGLE),
    login: None,
};

pub(crate) fn launch(setup: &Setup<'_>) -> Launch {
    let mut launch = Launch::of(&VENDOR, setup, &["--acp"], super::adapter(setup, Preset::default()));
    launch.option("--model", setup.job.agent.model.as_ref());
    launch.set("GEMINI_CLI_HOME", setup.home.display());
    // In a folder that it does not trust, it starts no MCP server and loads no instructions.
    launch.set("GEMINI_CLI_TRUST_WORKSPACE", true);
    // It would start itself again only to get a larger heap, which doubles the time to start.
    launch.set("GEMINI_CLI_NO_RELAUNCH", true);
    setup.base_url().into_iter().for_each(|url| launch.set("GOOGLE_GEMINI_BASE_URL", url));
    // The workspace's settings can start an exporter whatever the first says. The second keeps text out of it.
    launch.set("GEMINI_TELEMETRY_ENABLED", false);
    launch.set("GEMINI_TELEMETRY_LOG_PROMPTS", false);
    let mut settings = json!({
        "privacy": { "usageStatisticsEnabled": false },
        "general": { "enableAutoUpdate": false },
        // The project's `.env` could give it a key and a server that the job never named.
        "advanced": { "ignoreLocalEnv": true },
    });
    if matches!(setup.credential(), Credential::Key { .. }) {
        settings["security"]["auth"]["selectedType"] = "gemini-api-key".into();
    }
    launch.write(setup, ".gemini/settings.json", settings);
    setup.instructions.into_iter().for_each(|text| _ = launch.write(setup, ".gemini/GEMINI.md", text));
    launch.link_skills(setup, ".gemini/skills");
    launch.hook_shells(setup);
    launch.finish(setup)
}
