//! Signing in with the login that the user has made with the agent itself.

use std::io;
use std::path::Path;

use serde_json::Value;
use shotclock_agents::login::{self, Stored};
use shotclock_agents::{Credential, HostLogin, Provider, SignIn, Vendor};
use shotclock_core::job::{Agent, Draft, JobError};
use shotclock_credentials::login::read_file;

use super::sign_in::to_provider;

/// The sign-in with the login in `folder`. The runner holds it if it can, and else the agent gets the file.
pub(super) fn resolve(
    draft: &Draft,
    agent: &Agent,
    vendor: &Vendor,
    place: &HostLogin,
    folder: &Path,
) -> Result<SignIn, JobError> {
    let file = folder.join(place.file);
    let content = read_file(&file);
    let in_model = agent.model.as_deref().and_then(|model| model.split_once('/'));
    let name = match (vendor.provider, in_model) {
        (Some(provider), _) => provider.name,
        (None, Some((name, _))) => name,
        (None, None) => provider_in(draft, &file, &content)?,
    };
    let provider = vendor.provider.unwrap_or_else(|| Provider::named(name));
    let mut sign_in = to_provider(agent, provider, Credential::Host(folder.into()));
    sign_in.login_file = Some(file);

    match content.ok().and_then(|content| place.format.read(&content, name)) {
        // Only the agent knows the address and the protocol of another provider.
        Some(Stored::Key(value)) if *provider != Provider::OTHER => {
            sign_in.credential = Credential::Key { variable: provider.key_variables[0], value };
        }
        Some(Stored::Subscription(subscription)) => {
            // A server of the user's own has the paths of the provider's public API.
            if sign_in.base_url.is_none() || *provider == Provider::OTHER {
                sign_in.provider = subscription.provider();
            }
            sign_in.credential = Credential::Subscription { subscription, placeholder: String::new() };
        }
        Some(Stored::Key(_)) | None => {}
    }
    Ok(sign_in)
}

/// The provider for a job that names no model.
fn provider_in(draft: &Draft, file: &Path, content: &io::Result<Value>) -> Result<&'static str, JobError> {
    let problem = match content.as_ref().map(login::first_provider) {
        Ok(Some(name)) => return Ok(name),
        Ok(None) => format!("the login in {} holds no provider that shotclock knows", file.display()),
        Err(error) => format!("cannot read {}: {error}", file.display()),
    };
    Err(draft.mistake("agent.model", format!("{problem}; name the model to use, as provider/model")))
}
