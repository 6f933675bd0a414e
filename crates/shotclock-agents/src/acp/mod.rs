//! Version 1 of the Agent Client Protocol: any agent that speaks it, and presets for five that do.

mod bridge;
pub(crate) mod claude_acp;
pub(crate) mod copilot;
mod copilot_reports;
pub(crate) mod gemini;
pub(crate) mod opencode;
mod permissions;
mod protocol;
pub(crate) mod qwen;
mod updates;
mod wire;

pub use self::bridge::{BRIDGE, BRIDGE_TIMEOUT, BRIDGE_WARNING, TOKEN_VARIABLE, URL_VARIABLE, split_url};
use self::protocol::{Preset, adapter};
use crate::launch::{Credential, Launch, Setup};

pub(crate) fn launch(setup: &Setup<'_>) -> Launch {
    match &setup.job.agent.url {
        Some(url) => launch_bridge(setup, url),
        None => launch_command(setup),
    }
}

fn launch_command(setup: &Setup<'_>) -> Launch {
    let mut launch = Launch::new(setup.job.agent.command.clone(), adapter(setup, Preset::default()));
    launch.hook_shells(setup);
    launch.finish(setup)
}

fn launch_bridge(setup: &Setup<'_>, url: &str) -> Launch {
    let timeout = setup.job.transport_limit().as_secs();
    let argv = vec![setup.own_program.display().to_string(), BRIDGE.into(), timeout.to_string()];
    let mut launch = Launch::new(argv, adapter(setup, Preset::default()));
    // The gateway stands in for the remote server.
    let gateway = setup.base_url().unwrap_or_default();
    let (_, path) = split_url(url);
    launch.env(URL_VARIABLE, format!("{gateway}{path}"));
    if let Credential::Key { value, .. } = setup.credential() {
        launch.env(TOKEN_VARIABLE, value);
    }
    launch
}
