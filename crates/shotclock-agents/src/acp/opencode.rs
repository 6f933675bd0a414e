//! opencode.

use std::path::Path;

use serde_json::{Value, json};
use shotclock_core::job::ProjectConfig;

use super::protocol::{Preset, adapter};
use crate::job_model::JobModel;
use crate::launch::{Credential, Launch, Setup, SignIn};
use crate::login::LoginFormat;
use crate::vendor::{HostLogin, Provider, Vendor};

pub(crate) const VENDOR: Vendor = Vendor {
    program: "opencode",
    package: "opencode-ai",
    tested_version: "1.19.5",
    provider: None,
    login: Some(HostLogin {
        variable: None,
        folder: ".local/share/opencode",
        file: "auth.json",
        format: LoginFormat::Opencode,
    }),
};

/// Each keeps opencode from fetching or loading something by itself.
const SWITCHES: [&str; 4] = [
    "OPENCODE_DISABLE_AUTOUPDATE",
    "OPENCODE_DISABLE_MODELS_FETCH",
    "OPENCODE_DISABLE_LSP_DOWNLOAD",
    "OPENCODE_DISABLE_EXTERNAL_SKILLS",
];

/// opencode keeps its settings and sessions in these, and has no variables of its own to move them by.
const BASE_FOLDERS: [(&str, &str); 3] =
    [("XDG_CONFIG_HOME", ".config"), ("XDG_DATA_HOME", ".local/share"), ("XDG_STATE_HOME", ".local/state")];

pub(crate) fn launch(setup: &Setup<'_>) -> Launch {
    let preset =
        Preset { model: JobModel::of(setup), effort: setup.job.agent.effort.clone(), ..Preset::default() };
    let mut launch = Launch::for_vendor(&VENDOR, setup, &["acp"], adapter(setup, preset));
    for switch in SWITCHES {
        launch.env(switch, 1);
    }
    move_base_folders(&mut launch, setup);
    launch.add_login(setup, &VENDOR, ".local/share/opencode");

    // opencode tries to fetch its plugin package at every start, unless that seems to be installed.
    let lock = json!({ "packages": { "": { "dependencies": { "@opencode-ai/plugin": "*" } } } });
    launch.write(setup, ".config/opencode/package-lock.json", lock);
    launch.write(setup, ".config/opencode/node_modules/.keep", "");

    let mut instruction_files = Vec::new();
    if let Some(instructions) = setup.instructions {
        instruction_files.push(launch.write(setup, "instructions.md", instructions));
    }
    if setup.project_config() != ProjectConfig::All {
        launch.env("OPENCODE_DISABLE_PROJECT_CONFIG", 1);
        launch.env("OPENCODE_PURE", 1);
    }
    if setup.project_config() == ProjectConfig::Instructions {
        instruction_files.push(setup.workspace.join("AGENTS.md").display().to_string());
    }
    launch.env("OPENCODE_CONFIG_CONTENT", config(setup, &instruction_files));
    launch.finish(setup)
}

/// Its shells move the folders back, so that the tools which it runs find their stores in the home.
fn move_base_folders(launch: &mut Launch, setup: &Setup<'_>) {
    let quoted = |path: &Path| shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into_owned();
    let mut hook = String::new();
    for (variable, folder) in BASE_FOLDERS {
        let folder = setup.home.join(folder);
        launch.env(variable, folder.display());
        // Every nested shell reads this too, and must keep a value that a script has set.
        hook += &format!("if [ \"${{{variable}-}}\" = {} ]; then unset {variable}; fi\n", quoted(&folder));
    }
    hook += &format!(". {}\n", quoted(setup.shell_hook));
    let hook = launch.write(setup, "shell-hook", hook);
    launch.hook_shells(&Setup { shell_hook: Path::new(&hook), ..*setup });
}

/// Settings that outrank the workspace's.
fn config(setup: &Setup<'_>, instruction_files: &[String]) -> Value {
    let mut config = json!({
        "instructions": instruction_files,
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
    if let Some(sign_in) = setup.sign_in
        && let Some(model) = JobModel::of(setup)
    {
        // With any other provider enabled, opencode falls back on its own, which needs no key.
        config["enabled_providers"] = json!([model.provider]);
        config["provider"][&model.provider] = provider_settings(sign_in, &model);
    }
    if let Some(model) = &setup.job.agent.model {
        config["model"] = model.as_str().into();
    }
    config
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
