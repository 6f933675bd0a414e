//! pi in its rpc mode: one process, one session, many prompts.

mod protocol;
mod wire;

use serde_json::{Value, json};
use shotclock_core::job::ProjectConfig;

use self::protocol::Pi;
use crate::job_model::JobModel;
use crate::launch::{Credential, Launch, Setup, SignIn};
use crate::lines::{Input, Lines};
use crate::login::LoginFormat;
use crate::vendor::{ANTHROPIC, HostLogin, OPENAI, Provider, Vendor};

pub(crate) const VENDOR: Vendor = Vendor {
    program: "pi",
    package: "@earendil-works/pi-coding-agent",
    tested_version: "1.11.0",
    provider: None,
    login: Some(HostLogin {
        variable: Some("PI_CODING_AGENT_DIR"),
        folder: ".pi/agent",
        file: "auth.json",
        format: LoginFormat::Pi,
    }),
};

pub(crate) fn launch(setup: &Setup<'_>) -> Launch {
    let mut input = Input::default();
    let pi = Pi::new(setup, &mut input);
    let mut launch = Launch::for_vendor(&VENDOR, setup, &["--mode", "rpc"], Lines::new(pi, input));
    launch.args(["--offline", "--no-prompt-templates", "--no-themes"]);
    // What pi "approves" is the project's own configuration, not tool calls.
    match setup.project_config() {
        ProjectConfig::None => launch.args(["--no-approve", "--no-skills", "--no-context-files"]),
        ProjectConfig::Instructions => launch.args(["--no-approve", "--no-skills"]),
        ProjectConfig::All => launch.args(["--approve"]),
    }
    launch.env("PI_CODING_AGENT_DIR", setup.home.join(".pi/agent").display());
    launch.add_login(setup, &VENDOR, ".pi/agent");
    launch.hook_shells(setup);
    add_resources(&mut launch, setup);
    choose_model(&mut launch, setup);
    if let Some(effort) = &setup.job.agent.effort {
        launch.option("--thinking", effort);
    }
    if let Some(session) = setup.resume {
        launch.option("--session-id", session);
    }
    launch.finish(setup)
}

/// The job's MCP servers, instructions and skills, and the extension that submits calls.
fn add_resources(launch: &mut Launch, setup: &Setup<'_>) {
    let mut servers = setup.mcp_servers();
    for server in servers.values_mut() {
        // Otherwise the model has to search for the server's tools.
        server["exposure"] = "direct".into();
    }
    launch.write(setup, ".pi/agent/mcp.json", json!({ "mcpServers": servers }));
    if let Some(instructions) = setup.instructions {
        let file = launch.write(setup, "instructions.md", instructions);
        launch.option("--append-system-prompt", file);
    }
    for skill in &setup.job.agent.skills {
        launch.option("--skill", skill.display());
    }
    if setup.job.approvals.gates() {
        let file = launch.write(setup, "gate.ts", include_str!("gate.ts"));
        launch.option("--extension", file);
    }
}

fn choose_model(launch: &mut Launch, setup: &Setup<'_>) {
    let Some(sign_in) = setup.sign_in else { return };
    let Some(model) = JobModel::of(setup) else { return };
    // pi takes a base URL only from its own file.
    if let Some(base_url) = &sign_in.base_url {
        let settings = provider_settings(base_url, sign_in, &model);
        launch.write(setup, ".pi/agent/models.json", json!({ "providers": { &model.provider: settings } }));
    }
    if matches!(sign_in.credential, Credential::Subscription { .. }) {
        // For ChatGPT pi tries a WebSocket first, which the gateway does not pass.
        launch.write(setup, ".pi/agent/settings.json", json!({ "transport": "sse" }));
    }
    if model.id.is_some() {
        // Without this, `openai/gpt-5` is also the id of a model of any gateway that the user is signed in to.
        launch.option("--provider", &model.provider);
        launch.option("--model", &model);
    }
}

fn provider_settings(base_url: &str, sign_in: &SignIn, model: &JobModel) -> Value {
    let provider = sign_in.provider;
    // pi's client for Anthropic adds the version itself.
    let version = if provider.name == ANTHROPIC.name { "" } else { provider.version };
    let mut settings = json!({ "baseUrl": format!("{base_url}{version}") });
    if *provider == Provider::OTHER {
        settings["api"] = "openai-completions".into();
        settings["models"] = json!([{ "id": model.id }]);
        // pi offers no model that has no key, and a local server needs none.
        settings["apiKey"] = "none".into();
    }
    match &sign_in.credential {
        Credential::Key { variable, .. } => settings["apiKey"] = format!("${variable}").into(),
        // OpenAI refuses these fields from a subscription, and pi leaves them out only at OpenAI's own URL.
        Credential::Subscription { .. } if *provider == OPENAI => {
            settings["compat"] =
                json!({ "supportsMaxOutputTokens": false, "supportsExplicitPromptCacheMode": false });
        }
        _ => {}
    }
    settings
}
