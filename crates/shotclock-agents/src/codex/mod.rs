//! Codex, through `codex app-server`: one process, one thread, many turns.

mod items;
mod protocol;
mod requests;
mod shell;
mod wire;

use serde_json::{Value, json};
use shotclock_core::job::ProjectConfig;

use self::protocol::Codex;
use crate::lines::{Input, Lines};
use crate::vendor::OPENAI;
use crate::{Content, Credential, HostLogin, Launch, Setup, Vendor};

pub(crate) const VENDOR: Vendor = Vendor {
    program: "codex",
    package: "@openai/codex",
    tested_version: "0.177.4",
    provider: Some(&OPENAI),
    login: Some(HostLogin { variable: Some("CODEX_HOME"), folder: ".codex", file: "auth.json" }),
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
    let mut launch = Launch::of(&VENDOR, setup, &["app-server"], Lines::new(codex, input));
    launch.set("CODEX_HOME", setup.home.join(".codex").display());
    launch.write(setup, ".codex/config.toml", config(setup));
    if setup.project_config() == ProjectConfig::All {
        // A trusted workspace's settings outrank `config.toml`, but not a flag.
        for feature in DISABLED_FEATURES {
            launch.args(["--disable", feature]);
        }
    }
    launch.link_login(setup, &VENDOR, ".codex");
    launch.link_skills(setup, ".codex/skills");
    if setup.project_config() == ProjectConfig::Instructions {
        // Distrust of the workspace also drops its AGENTS.md. As the user's own, it keeps it.
        launch.files.push((".codex/AGENTS.md".into(), Content::Link(setup.workspace.join("AGENTS.md"))));
    }
    launch.hook_shells(setup);
    launch.finish(setup)
}

fn config(setup: &Setup<'_>) -> String {
    let mut servers = setup.mcp_servers();
    for server in servers.values_mut().filter_map(|server| server.as_object_mut()) {
        server.remove("type");
        // Or the first request would go out without its tools.
        server.insert("required".into(), true.into());
    }
    let trust = if setup.project_config() == ProjectConfig::All { "trusted" } else { "untrusted" };
    let mut config = json!({
        // Ours is the sandbox, and its own cannot be nested in it.
        "sandbox_mode": "danger-full-access",
        // A login shell would take `shotclock` off the PATH.
        "allow_login_shell": false,
        "analytics": { "enabled": false },
        "features": DISABLED_FEATURES.into_iter().map(|feature| (feature, false)).collect::<Value>(),
        "projects": { setup.workspace.to_string_lossy(): { "trust_level": trust } },
        "mcp_servers": servers,
    });
    if setup.project_config() == ProjectConfig::None {
        config["project_doc_max_bytes"] = 0.into();
    }
    for (key, value) in
        [("model", setup.job.agent.model.as_deref()), ("developer_instructions", setup.instructions)]
    {
        value.into_iter().for_each(|value| config[key] = value.into());
    }
    // The built-in provider takes no key from the environment, and tries WebSockets first.
    if let Some(url) = setup.base_url() {
        let mut provider = json!({ "name": "shotclock", "base_url": url, "wire_api": "responses" });
        match setup.credential() {
            Credential::Key { variable, .. } => provider["env_key"] = (*variable).into(),
            Credential::Host(_) => provider["requires_openai_auth"] = true.into(),
            Credential::None => {}
        }
        (config["model_provider"], config["model_providers"]) =
            ("shotclock".into(), json!({ "shotclock": provider }));
    }
    toml::to_string(&config).expect("there is no null in it")
}
