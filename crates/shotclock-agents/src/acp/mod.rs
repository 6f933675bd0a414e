//! Version 1 of the Agent Client Protocol: any agent that speaks it, and presets for three that do.

pub(crate) mod claude_acp;
pub(crate) mod gemini;
pub(crate) mod opencode;
mod protocol;
mod updates;
mod wire;

use self::protocol::{Acp, Preset};
use crate::lines::{Input, Lines};
use crate::{Adapter, Credential, Launch, Setup};

/// The hidden subcommand that carries the protocol over HTTP, and what it is told.
pub const BRIDGE: &str = "acp-bridge";
pub const URL_VARIABLE: &str = "SHOTCLOCK_AGENT_URL";
pub const TOKEN_VARIABLE: &str = "SHOTCLOCK_AGENT_TOKEN";
/// Notifications of the bridge's own, each with a `message`.
pub const BRIDGE_WARNING: &str = "_shotclock/warning";
pub const BRIDGE_TIMEOUT: &str = "_shotclock/timeout";

pub(crate) fn launch(setup: &Setup<'_>) -> Launch {
    let Some(url) = &setup.job.agent.url else {
        let mut launch = Launch::new(setup.job.agent.command.clone(), adapter(setup, Preset::default()));
        launch.hook_shells(setup);
        return launch.finish(setup);
    };
    let limit = setup.job.transport_limit().as_secs().to_string();
    let mut launch = Launch::new(
        vec![setup.own_program.display().to_string(), BRIDGE.into(), limit],
        adapter(setup, Preset::default()),
    );
    launch.set(URL_VARIABLE, format!("{}{}", setup.base_url().unwrap_or_default(), split_url(url).1));
    if let Credential::Key { value, .. } = setup.credential() {
        launch.set(TOKEN_VARIABLE, value);
    }
    launch
}

/// The server, and the path and query on it.
pub fn split_url(url: &str) -> (&str, &str) {
    let host = url.find("://").map_or(0, |scheme| scheme + 3);
    url.split_at(url[host..].find('/').map_or(url.len(), |path| host + path))
}

fn adapter(setup: &Setup<'_>, preset: Preset) -> impl Adapter + use<> {
    Lines::new(Acp::new(setup, preset), Input::default())
}
