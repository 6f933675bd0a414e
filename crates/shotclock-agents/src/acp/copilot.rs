//! GitHub's Copilot CLI, on GitHub's own models or on those of any provider.

use serde_json::json;

use super::copilot_reports::CopilotReports;
use super::protocol::{Preset, adapter};
use crate::job_model::JobModel;
use crate::launch::{Credential, Launch, Setup, SignIn};
use crate::vendor::{ANTHROPIC, GITHUB, GOOGLE, OPENAI, Vendor};

pub(crate) const VENDOR: Vendor = Vendor {
    program: "copilot",
    package: "@github/copilot",
    tested_version: "1.0.102",
    provider: Some(&GITHUB),
    login: None,
};

#[rustfmt::skip]
const FLAGS: &[&str] = &[
    "--no-auto-update", "--disable-client-telemetry", "--no-ask-user",
    // These would give the model the user's GitHub account, and upload the session to it.
    "--disable-builtin-mcps", "--no-remote-export",
    // The sandbox confines the agent, and a command would otherwise be submitted again for each path in it.
    "--allow-all-paths",
];

pub(crate) fn launch(setup: &Setup<'_>) -> Launch {
    let model = JobModel::of(setup);
    let preset = Preset {
        model: model.clone(),
        omits_provider: true,
        copilot: Some(CopilotReports::default()),
        ..Preset::default()
    };
    let mut launch = Launch::for_vendor(&VENDOR, setup, &["--acp"], adapter(setup, preset));
    launch.args(FLAGS.iter().copied());
    launch.env("COPILOT_HOME", setup.home.join(".copilot").display());
    // A login shell would replace the PATH that the job has.
    launch.env("COPILOT_DISABLE_LOGIN_SHELL_ENV", 1);
    match setup.sign_in {
        Some(sign_in) if *sign_in.provider != GITHUB => use_provider(&mut launch, sign_in),
        _ => use_github(&mut launch, setup),
    }
    if let Some(id) = model.and_then(|model| model.id) {
        launch.option("--model", id);
    }
    if let Some(effort) = &setup.job.agent.effort {
        launch.option("--reasoning-effort", effort);
    }

    // Copilot's memory is kept in the user's account.
    launch.write(setup, ".copilot/settings.json", json!({ "memory": false }));
    launch.write(setup, ".copilot/mcp-config.json", json!({ "mcpServers": setup.mcp_servers() }));
    if let Some(instructions) = setup.instructions {
        launch.write(setup, ".copilot/copilot-instructions.md", instructions);
    }
    launch.link_skills(setup, ".copilot/skills");
    // Over ACP Copilot takes BASH_ENV away from its shells whatever it is told, so they get no hook.
    launch.finish(setup)
}

fn use_github(launch: &mut Launch, setup: &Setup<'_>) {
    let Some(url) = setup.base_url() else { return };
    launch.env("COPILOT_API_URL", url);
    if matches!(setup.credential(), Credential::Key { .. }) {
        // Copilot would show the placeholder to GitHub's main API, which knows no such token.
        launch.env("COPILOT_DEBUG_GITHUB_API_URL", url);
    }
}

fn use_provider(launch: &mut Launch, sign_in: &SignIn) {
    launch.env("COPILOT_OFFLINE", true);
    let provider = sign_in.provider;
    let mut url = sign_in.url().to_owned();
    if *provider == ANTHROPIC {
        launch.env("COPILOT_PROVIDER_TYPE", "anthropic");
    } else if *provider == OPENAI {
        launch.env("COPILOT_PROVIDER_WIRE_API", "responses");
    } else if *provider == GOOGLE {
        // Copilot lacks Google's own API, and Google serves chat completions here.
        url = format!("{url}{}/openai", provider.version);
    }
    launch.env("COPILOT_PROVIDER_BASE_URL", url);
    if let Credential::Key { value, .. } = &sign_in.credential {
        launch.env("COPILOT_PROVIDER_API_KEY", value);
    }
}
