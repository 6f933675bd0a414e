//! opencode.

use serde_json::{Value, json};
use shotclock_core::job::ProjectConfig;

use super::protocol::Preset;
use crate::model::JobModel;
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
    let preset = Preset { model: JobModel::of(setup), ..Preset::default() };
    let mut launch = Launch::of(&VENDOR, setup, &["acp"], super::adapter(setup, preset));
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
        // Sharing uploads the session to opencode's own server.
        "share": "disabled",
    });
    if setup.job.approvals.gates() {
        config["permission"] = json!({ "*": "ask", "external_directory": "allow", "doom_loop": "allow" });
    }
    if let (Some(sign_in), Some(model)) = (setup.sign_in, JobModel::of(setup)) {
        // With any other provider enabled, opencode falls back on its own, which needs no key.
        config["enabled_providers"] = json!([model.provider]);
        config["provider"][&model.provider] = provider_settings(sign_in, &model);
    }
    if let Some(model) = &setup.job.agent.model {
        config["model"] = model.as_str().into();
    }
    launch.set("OPENCODE_CONFIG_CONTENT", config);
    launch.finish(setup)
}

fn provider_settings(sign_in: &SignIn, model: &JobModel) -> Value {
    let mut settings = json!({});
    if let Some(base_url) = &sign_in.base_url {
        settings["options"]["baseURL"] = format!("{base_url}{}", sign_in.provider.version).into();
        if let Credential::Key { variable, .. } = &sign_in.credential {
            settings["options"]["apiKey"] = format!("{{env:{variable}}}").into();
        }
        if *sign_in.provider == Provider::OTHER {
            settings["npm"] = "@ai-sdk/openai-compatible".into();
        }
    }
    // opencode passes over a model that its own list lacks, and that list is not fetched.
    if let Some(id) = &model.id {
        settings["models"] = json!({ id: {} });
    }
    settings
}
