//! Codex, through `codex app-server`: one process, one thread, many turns.

mod activity;
mod meter;
mod protocol;
mod requests;
mod shell;
mod wire;

use serde_json::{Map, Value, json};
use shotclock_core::job::{Mode, ProjectConfig};

use self::protocol::Codex;
use crate::launch::{Credential, Launch, Setup, SignIn};
use crate::lines::{Input, Lines};
use crate::login::LoginFormat;
use crate::vendor::{HostLogin, OPENAI, Vendor};

pub(crate) const VENDOR: Vendor = Vendor {
    program: "codex",
    package: "@openai/codex",
    tested_version: "0.177.4",
    provider: Some(&OPENAI),
    login: Some(HostLogin {
        variable: Some("CODEX_HOME"),
        folder: ".codex",
        file: "auth.json",
        format: LoginFormat::Codex,
    }),
};

const DISABLED_FEATURES: [&str; 5] = [
    // These bring in what a ChatGPT account has connected or installed.
    "apps",
    "plugins",
    // These would have Codex work or wait outside any turn that the runner can see.
    "goals",
    "sleep_tool",
    "unbounded_connection_retries",
];

pub(crate) fn launch(setup: &Setup<'_>) -> Launch {
    let mut input = Input::default();
    let codex = Codex::new(setup, &mut input);
    let mut launch = Launch::for_vendor(&VENDOR, setup, &["app-server"], Lines::new(codex, input));
    launch.env("CODEX_HOME", setup.home.join(".codex").display());
    launch.write(setup, ".codex/config.toml", config(setup));
    launch.add_login(setup, &VENDOR, ".codex");
    launch.link_skills(setup, ".codex/skills");
    match setup.project_config() {
        ProjectConfig::None => {}
        // Distrust of the workspace also drops its AGENTS.md. The user's own is still read.
        ProjectConfig::Instructions => launch.link(".codex/AGENTS.md", setup.workspace.join("AGENTS.md")),
        // A trusted workspace's settings outrank `config.toml`, but not a flag.
        ProjectConfig::All => {
            for feature in DISABLED_FEATURES {
                launch.option("--disable", feature);
            }
        }
    }
    launch.hook_shells(setup);
    launch.finish(setup)
}

/// The text of `config.toml`.
fn config(setup: &Setup<'_>) -> String {
    let trust = if setup.project_config() == ProjectConfig::All { "trusted" } else { "untrusted" };
    let features: Value = DISABLED_FEATURES.into_iter().map(|feature| (feature, false)).collect();
    let mut config = json!({
        // Codex's own sandbox cannot be nested in ours.
        "sandbox_mode": "danger-full-access",
        // A login shell would take `shotclock` off the PATH.
        "allow_login_shell": false,
        "analytics": { "enabled": false },
        "features": features,
        "projects": { setup.workspace.to_string_lossy(): { "trust_level": trust } },
        "mcp_servers": mcp_servers(setup),
    });
    if setup.job.sandbox.mode == Mode::Full {
        // OpenAI would fetch any page for the model, past `sandbox.allow_hosts`. Codex takes "cached" for "live" here.
        config["web_search"] = "disabled".into();
    }
    if setup.project_config() == ProjectConfig::None {
        config["project_doc_max_bytes"] = 0.into();
    }
    if let Some(model) = setup.job.agent.model.as_deref() {
        config["model"] = model.into();
    }
    if let Some(effort) = setup.job.agent.effort.as_deref() {
        config["model_reasoning_effort"] = effort.into();
    }
    if let Some(instructions) = setup.instructions {
        config["developer_instructions"] = instructions.into();
    }
    // The built-in provider takes no key from the environment, and tries WebSockets first.
    if let Some(sign_in) = setup.sign_in
        && let Some(url) = setup.versioned_url()
    {
        config["model_provider"] = "shotclock".into();
        config["model_providers"]["shotclock"] = provider_settings(&url, sign_in);
    }
    if let (Credential::Subscription { .. }, Some(url)) = (setup.credential(), setup.base_url()) {
        config["chatgpt_base_url"] = url.into();
    }
    toml::to_string(&config).expect("the settings hold no null, which is all that TOML lacks")
}

fn mcp_servers(setup: &Setup<'_>) -> Map<String, Value> {
    let mut servers = setup.mcp_servers();
    for server in servers.values_mut().filter_map(Value::as_object_mut) {
        server.remove("type");
        // Codex waits only for required servers, so the first request would otherwise lack their tools.
        server.insert("required".into(), true.into());
    }
    servers
}

fn provider_settings(url: &str, sign_in: &SignIn) -> Value {
    // Codex has the server compact a history only for a provider of this name, and other servers cannot.
    let name = if sign_in.is_providers_api { "OpenAI" } else { "shotclock" };
    let mut settings = json!({ "name": name, "base_url": url, "wire_api": "responses" });
    match &sign_in.credential {
        Credential::Key { variable, .. } => settings["env_key"] = (*variable).into(),
        Credential::Subscription { .. } | Credential::Host(_) => {
            settings["requires_openai_auth"] = true.into()
        }
        Credential::Cloud(_) | Credential::None => {}
    }
    settings
}
