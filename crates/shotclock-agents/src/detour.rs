//! The variables with which a job's `[env]` sends its agent past the gateway.

use shotclock_core::job::{Job, Kind};

use crate::acp::qwen;
use crate::claude::PROVIDER_SWITCHES;
use crate::launch::{Credential, SignIn};
use crate::vendor::GITHUB;

/// A variable for the model's server that the job must not set: that server would get the placeholder, or be passed over.
pub fn misplaced_url(job: &Job, sign_in: &SignIn) -> Option<&'static str> {
    let has_own_key = sign_in.provider.key_variables.iter().any(|name| job.env.gives(name))
        || job.env.gives("COPILOT_PROVIDER_API_KEY");
    match (&sign_in.credential, url_variable(job.agent.kind, sign_in)) {
        (Credential::Key { .. } | Credential::Subscription { .. }, Some(name)) => {
            (job.env.gives(name) && !has_own_key).then_some(name)
        }
        // The agent's settings name the gateway, and outrank the variable.
        (Credential::Subscription { .. }, None) if sign_in.base_url.is_none() => {
            sign_in.provider.base_url_variable.filter(|name| job.env.agent.contains_key(*name))
        }
        _ => None,
    }
}

/// Whether the job points its agent at a server or a provider by itself.
pub fn is_taken(job: &Job, sign_in: &SignIn) -> bool {
    let is_on = |switch: &&str| match job.env.agent.get(*switch) {
        Some(value) => !matches!(value.as_str(), "" | "0" | "false"),
        None => job.env.gives(switch),
    };
    let is_claude = matches!(job.agent.kind, Kind::Claude | Kind::ClaudeAcp);
    url_variable(job.agent.kind, sign_in).is_some_and(|name| job.env.gives(name))
        || (is_claude && PROVIDER_SWITCHES.iter().any(is_on))
}

/// The variable that tells the agent where the gateway is. `None` for one that is told in its settings.
fn url_variable(kind: Kind, sign_in: &SignIn) -> Option<&'static str> {
    match kind {
        Kind::Claude | Kind::ClaudeAcp | Kind::Gemini => sign_in.provider.base_url_variable,
        Kind::Qwen => Some(qwen::url_variable(sign_in.provider)),
        Kind::Copilot if *sign_in.provider == GITHUB => Some("COPILOT_API_URL"),
        Kind::Copilot => Some("COPILOT_PROVIDER_BASE_URL"),
        _ => None,
    }
}
