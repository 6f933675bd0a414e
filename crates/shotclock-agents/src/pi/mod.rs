//! pi in its rpc mode: one process, one session, many prompts.

mod protocol;
mod wire;

use serde_json::{Value, json};
use shotclock_core::job::ProjectConfig;

use self::protocol::Pi;
use crate::lines::{Input, Lines};
use crate::{Credential, HostLogin, Launch, Provider, Setup, SignIn, Vendor};

pub(crate) const VENDOR: Vendor = Vendor {
    program: "pi",
    package: "@earendil-works/pi-coding-agent",
    tested_version: "1.11.0",
    provider: None,
    login: Some(HostLogin { variable: Some("PI_CODING_AGENT_DIR"), folder: ".pi/agent", file: "auth.json" }),
};

pub(crate) fn launch(setup: &Setup<'_>) -> Launch {
    let mut input = Input::default();
    let pi = Pi::new(setup, &mut input);
    let mut launch = Launch::of(&VENDOR, setup, &["--mode", "rpc"], Lines::new(pi, input));
    launch.args(["--offline", "--no-prompt-templates", "--no-themes"]);
    launch.args(match setup.project_config() {
        ProjectConfig::None => vec!["--no-approve", "--no-skills", "--no-context-files"],
        ProjectConfig::Instructions => vec!["--no-approve", "--no-skills"],
        ProjectConfig::All => vec!["--approve"],
    });
    launch.set("PI_CODING_AGENT_DIR", setup.home.join(".pi/agent").display());
    launch.link_login(setup, &VENDOR, ".pi/agent");
    launch.hook_shells(setup);

    let model = setup.job.agent.model.as_deref();
    if let Some(providers) = setup.sign_in.and_then(|sign_in| providers(sign_in, model)) {
        launch.write(setup, ".pi/agent/models.json", json!({ "providers": providers }));
    }
    let mut servers = setup.mcp_servers();
    // Otherwise the model has to search for their tools.
    servers.values_mut().for_each(|server| server["exposure"] = "direct".into());
    launch.write(setup, ".pi/agent/mcp.json", json!({ "mcpServers": servers }));
    let instructions = setup.instructions.map(|text| launch.write(setup, "instructions.md", text));
    launch.option("--append-system-prompt", instructions);
    setup.job.agent.skills.iter().for_each(|skill| launch.option("--skill", Some(skill.display())));
    let gate = setup.job.approvals.gates().then(|| launch.write(setup, "gate.ts", include_str!("gate.ts")));
    launch.option("--extension", gate);
    // Without this, `openai/gpt-5` is also the id of a model of any gateway that the user is signed in to.
    launch.option("--provider", model.and_then(|model| model.split_once('/')).map(|(provider, _)| provider));
    launch.option("--model", model);
    launch.option("--session-id", setup.resume);
    launch.finish(setup)
}

/// pi takes a base URL only from its own file.
fn providers(SignIn { provider, base_url, credential }: &SignIn, model: Option<&str>) -> Option<Value> {
    // Its client for Anthropic adds the version itself.
    let version = if provider.name == "anthropic" { "" } else { provider.version };
    let mut settings = json!({ "baseUrl": format!("{}{version}", base_url.as_ref()?) });
    if let Credential::Key { variable, .. } = credential {
        settings["apiKey"] = format!("${variable}").into();
    }
    if **provider != Provider::OTHER {
        return Some(json!({ provider.name: settings }));
    }
    let (name, id) = model?.split_once('/')?;
    (settings["api"], settings["models"]) = ("openai-completions".into(), json!([{ "id": id }]));
    // It offers no model that has no key, and a local server needs none.
    settings.as_object_mut()?.entry("apiKey").or_insert("none".into());
    Some(json!({ name: settings }))
}
