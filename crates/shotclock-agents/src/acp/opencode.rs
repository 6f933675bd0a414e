//! opencode.

use serde_json::{Value, json};
use shotclock_core::job::ProjectConfig;

use crate::{Credential, HostLogin, Launch, Provider, Setup, SignIn, Vendor};

pub(crate) const VENDOR: Vendor = Vendor {
    program: "opencode",
    package: "opencode-ai",
    tested_version: "1.19.5",
    provider: None,
    login: Some(HostLogin { variable: None, folder: ".local/share/opencode", file: "auth.json" }),
};

const SWITCHES: [&str; 4] = [
    "OPENCODE_DISABLE_AUTOUPDATE",
    "OPENCODE_DISABLE_MODELS_FETCH",
    "OPENCODE_DISABLE_LSP_DOWNLOAD",
    "OPENCODE_DISABLE_EXTERNAL_SKILLS",
];

pub(crate) fn launch(setup: &Setup<'_>) -> Launch {
    let mut launch = Launch::of(&VENDOR, setup, &["acp"], super::adapter(setup));
    SWITCHES.into_iter().for_each(|switch| launch.set(switch, 1));
    for (variable, folder) in [
        ("XDG_CONFIG_HOME", ".config"),
        ("XDG_DATA_HOME", ".local/share"),
        ("XDG_STATE_HOME", ".local/state"),
    ] {
        launch.set(variable, setup.home.join(folder).display());
    }
    launch.link_login(setup, &VENDOR, ".local/share/opencode");
    launch.hook_shells(setup);
    // Unless this seems to be installed, it tries to fetch it at every start.
    let kit = json!({ "packages": { "": { "dependencies": { "@opencode-ai/plugin": "*" } } } });
    launch.write(setup, ".config/opencode/package-lock.json", kit);
    launch.write(setup, ".config/opencode/node_modules/.keep", "");

    let mut instructions =
        Vec::from_iter(setup.instructions.map(|text| launch.write(setup, "instructions.md", text)));
    if setup.project_config() != ProjectConfig::All {
        ["OPENCODE_DISABLE_PROJECT_CONFIG", "OPENCODE_PURE"]
            .into_iter()
            .for_each(|switch| launch.set(switch, 1));
    }
    if setup.project_config() == ProjectConfig::Instructions {
        instructions.push(setup.workspace.join("AGENTS.md").display().to_string());
    }
    let mut config = json!({
        "instructions": instructions,
        "skills": { "paths": setup.job.agent.skills },
        // A title costs a request, and a snapshot a copy of the workspace.
        "agent": { "title": { "disable": true } },
        "snapshot": false,
    });
    if setup.job.approvals.gates() {
        config["permission"] = json!({ "*": "ask", "external_directory": "allow", "doom_loop": "allow" });
    }
    let model = setup.job.agent.model.as_deref();
    model.into_iter().for_each(|model| config["model"] = model.into());
    if let Some(providers) = setup.sign_in.and_then(|sign_in| providers(sign_in, model)) {
        config["provider"] = providers;
    }
    launch.set("OPENCODE_CONFIG_CONTENT", config);
    launch.finish(setup)
}

fn providers(SignIn { provider, base_url, credential }: &SignIn, model: Option<&str>) -> Option<Value> {
    let mut settings =
        json!({ "options": { "baseURL": format!("{}{}", base_url.as_ref()?, provider.version) } });
    if let Credential::Key { variable, .. } = credential {
        settings["options"]["apiKey"] = format!("{{env:{variable}}}").into();
    }
    if **provider == Provider::OTHER {
        settings["npm"] = "@ai-sdk/openai-compatible".into();
    }
    let named = model.and_then(|model| model.split_once('/'));
    // It refuses a model that its own list lacks, and that list is not fetched.
    named.into_iter().for_each(|(_, id)| settings["models"] = json!({ id: {} }));
    Some(json!({ named.map_or(provider.name, |(name, _)| name): settings }))
}
