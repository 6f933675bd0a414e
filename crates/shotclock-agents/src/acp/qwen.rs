//! Qwen Code, on Alibaba's DashScope or on any provider.

use serde_json::{Value, json};
use shotclock_core::job::ProjectConfig;

use super::protocol::{Preset, adapter};
use crate::job_model::JobModel;
use crate::launch::{Credential, Launch, Setup, SignIn};
use crate::vendor::{ANTHROPIC, DASHSCOPE, GOOGLE, Provider, Vendor};

pub(crate) const VENDOR: Vendor = Vendor {
    program: "qwen",
    package: "@qwen-code/qwen-code",
    tested_version: "0.35.1",
    provider: Some(&DASHSCOPE),
    login: None,
};

/// Each keeps Qwen Code from doing something by itself.
const SWITCHES: [(&str, &str); 5] = [
    // It would start itself again only to get a larger heap.
    ("QWEN_CODE_NO_RELAUNCH", "true"),
    // The first request would otherwise lack the tools of a server that is slow to start.
    ("QWEN_CODE_LEGACY_MCP_BLOCKING", "1"),
    ("QWEN_DISABLE_AUTO_TITLE", "1"),
    ("QWEN_TELEMETRY_ENABLED", "false"),
    ("QWEN_USAGE_STATISTICS_ENABLED", "false"),
];

#[rustfmt::skip]
const DISABLED_TOOLS: &[&str] = &[
    // These wait for a person.
    "ask_user_question", "enter_plan_mode", "exit_plan_mode",
    // These would move the work out of the workspace, or out of any turn that the runner can see.
    "enter_worktree", "exit_worktree", "get_goal", "update_goal",
];

/// One of the APIs that Qwen Code speaks, and the variables from which it takes that one's server and key.
struct Api {
    auth_type: &'static str,
    url_variable: &'static str,
    key_variable: &'static str,
}

impl Api {
    fn of(provider: &Provider) -> Self {
        let (auth_type, url_variable, key_variable) = if *provider == ANTHROPIC {
            ("anthropic", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY")
        } else if *provider == GOOGLE {
            ("gemini", "GOOGLE_GEMINI_BASE_URL", "GEMINI_API_KEY")
        } else {
            // Its client for the Responses API adds `/v1` to the gateway's address, which stands for that already.
            ("openai", "OPENAI_BASE_URL", "OPENAI_API_KEY")
        };
        Self { auth_type, url_variable, key_variable }
    }
}

/// The variable from which Qwen Code takes the server of `provider`.
pub(crate) fn url_variable(provider: &Provider) -> &'static str {
    Api::of(provider).url_variable
}

pub(crate) fn launch(setup: &Setup<'_>) -> Launch {
    let mut launch = Launch::for_vendor(&VENDOR, setup, &["--acp"], adapter(setup, Preset::default()));
    launch.env("QWEN_HOME", setup.home.join(".qwen").display());
    for (variable, value) in SWITCHES {
        launch.env(variable, value);
    }
    if let Some(sign_in) = setup.sign_in {
        use_provider(&mut launch, sign_in);
    }
    if let Some(id) = JobModel::of(setup).and_then(|model| model.id) {
        launch.option("--model", id);
    }

    let settings = launch.write(setup, ".qwen/settings.json", settings(setup));
    apply_project_config(&mut launch, setup, &settings);
    if let Some(instructions) = setup.instructions {
        launch.write(setup, ".qwen/rules/job.md", instructions);
    }
    launch.link_skills(setup, ".qwen/skills");
    launch.hook_shells(setup);
    launch.finish(setup)
}

fn use_provider(launch: &mut Launch, sign_in: &SignIn) {
    let api = Api::of(sign_in.provider);
    launch.option("--auth-type", api.auth_type);
    launch.env(api.url_variable, sign_in.url());
    match &sign_in.credential {
        Credential::Key { value, .. } => launch.env(api.key_variable, value),
        // Qwen Code uses no model that has no key, and a local server needs none.
        _ if sign_in.base_url.is_some() => launch.env(api.key_variable, "none"),
        _ => {}
    }
    if *sign_in.provider == DASHSCOPE {
        // Qwen Code knows DashScope by its address, and asks for caching only there.
        launch.env("DASHSCOPE_PROXY_BASE_URL", sign_in.url());
    }
}

/// `settings` is the path of the file that [`settings`] has filled.
fn apply_project_config(launch: &mut Launch, setup: &Setup<'_>, settings: &str) {
    let is_trusted = setup.project_config() == ProjectConfig::All;
    let trust = if is_trusted { "TRUST_FOLDER" } else { "DO_NOT_TRUST" };
    launch.write(setup, ".qwen/trustedFolders.json", json!({ setup.workspace.to_string_lossy(): trust }));
    match setup.project_config() {
        ProjectConfig::None => {}
        // Distrust of the workspace also drops its instructions. The user's own are still read.
        ProjectConfig::Instructions => {
            for name in ["AGENTS.md", "QWEN.md"] {
                launch.link(format!(".qwen/{name}"), setup.workspace.join(name));
            }
        }
        // Only the system's settings outrank the workspace's.
        ProjectConfig::All => launch.env("QWEN_CODE_SYSTEM_SETTINGS_PATH", settings),
    }
}

/// A trusted workspace could otherwise list the job's model at another server.
fn pin_model(settings: &mut Value, setup: &Setup<'_>) {
    let (Some(sign_in), Some(model)) = (setup.sign_in, JobModel::of(setup)) else { return };
    let api = Api::of(sign_in.provider);
    let route = model.id.map(|id| json!({ "id": id, "baseUrl": sign_in.url(), "envKey": api.key_variable }));
    settings["modelProviders"] = json!({ api.auth_type: Vec::from_iter(route) });
    settings["model"]["baseUrl"] = sign_in.url().into();
}

fn settings(setup: &Setup<'_>) -> Value {
    let mut settings = json!({
        "security": { "folderTrust": { "enabled": true } },
        "general": { "enableAutoUpdate": false },
        "model": { "catalogRefresh": false },
        // Each of these costs requests whose answers nobody reads.
        "memory": { "enableManagedAutoMemory": false, "enableManagedAutoDream": false },
        "ui": { "enableFollowupSuggestions": false },
        "experimental": { "emitToolUseSummaries": false, "cron": false, "artifact": false },
        // A subagent in the foreground is a call, which the runner can see.
        "agents": { "defaultBackground": false, "crossSessionMessaging": false },
        "tools": {
            "approvalMode": "default",
            "disabled": DISABLED_TOOLS,
            // Otherwise the model has to search for most tools, and calls them through another.
            "toolSearch": { "enabled": false },
            // Each command would need a terminal, which not every sandbox can open.
            "shell": { "enableInteractiveShell": false },
        },
        // These two subagents are other vendors' agents, with providers of their own.
        "permissions": { "deny": ["Agent(claude-code)", "Agent(codex)"] },
        "modelFallbacks": "",
    });
    if setup.project_config() == ProjectConfig::All {
        pin_model(&mut settings, setup);
    } else {
        // Qwen Code loads a workspace's skills even if it distrusts the workspace.
        settings["skills"] = json!({ "disabledLevels": ["project"] });
    }
    if setup.job.approvals.gates() {
        settings["permissions"]["ask"] = json!(["*", "Bash", "Read", "Edit", "WebFetch"]);
    }
    if let Some(effort) = &setup.job.agent.effort {
        settings["model"]["reasoningEffort"] = effort.as_str().into();
    }
    settings
}
