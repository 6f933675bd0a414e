//! Choosing how the agent signs in to its model.

use std::path::PathBuf;

use shotclock_agents::{Credential, Provider, SignIn, Vendor, acp, profile};
use shotclock_client::setting;
use shotclock_core::job::{Agent, Draft, Job, JobError, Login};

use super::own_login;

/// `None` for a kind of agent whose model shotclock knows nothing about.
pub(super) fn resolve(draft: &Draft, job: &Job) -> Result<Option<SignIn>, JobError> {
    let agent = &job.agent;
    if let Some(url) = &agent.url {
        return remote_sign_in(draft, agent, url).map(Some);
    }
    let Some(vendor) = profile(agent.kind).vendor else { return Ok(None) };
    if vendor.provider.is_none() && agent.model.as_ref().is_some_and(|model| !model.contains('/')) {
        return Err(draft.mistake("agent.model", "name the provider too, as in anthropic/claude-sonnet-4-5"));
    }

    let provider = vendor.provider_of(agent).unwrap_or_else(usual_provider);
    // An agent with a provider of its own knows no other's address, and would fall back on its own.
    if vendor.provider.is_some() && *provider == Provider::OTHER && agent.base_url.is_none() {
        let problem = "shotclock does not know the provider in agent.model; give its server's URL";
        return Err(draft.mistake("agent.base_url", problem));
    }
    let login = agent.login.unwrap_or(Login::Auto);
    let credential = choose_credential(draft, agent, login, provider, Some(vendor))?;
    if let (Credential::Host(folder), Some(place)) = (&credential, &vendor.login) {
        return own_login::resolve(draft, agent, vendor, place, folder).map(Some);
    }
    Ok(Some(to_provider(agent, provider, credential)))
}

/// The sign-in to `provider`, at the server that the job or the host names for it.
pub(super) fn to_provider(agent: &Agent, provider: &'static Provider, credential: Credential) -> SignIn {
    // A key that goes with the host's base URL must not be sent to the vendor instead.
    let base_url = agent.base_url.clone().or_else(|| provider.base_url_variable.and_then(setting));
    let is_providers_api =
        base_url.as_deref().is_none_or(|url| Some(url.trim().trim_end_matches('/')) == provider.base_url);
    SignIn { provider, base_url, is_providers_api, credential, login_file: None }
}

/// The gateway takes a remote agent for the model, and adds its token as it would a key.
fn remote_sign_in(draft: &Draft, agent: &Agent, url: &str) -> Result<SignIn, JobError> {
    let provider = &Provider::OTHER;
    let login = if agent.api_key_env.is_some() { Login::Key } else { Login::None };
    let credential = choose_credential(draft, agent, login, provider, None)?;
    let (server, _) = acp::split_url(url);
    Ok(SignIn {
        provider,
        base_url: Some(server.into()),
        is_providers_api: false,
        credential,
        login_file: None,
    })
}

/// The first provider for which this user has a key.
pub fn usual_provider() -> &'static Provider {
    let with_key = Provider::KNOWN.into_iter().find(|provider| host_key(provider).is_some());
    with_key.unwrap_or(Provider::KNOWN[0])
}

/// A variable that holds a key, and the key.
pub fn host_key(provider: &Provider) -> Option<(&'static str, String)> {
    provider.key_variables.iter().find_map(|name| Some((*name, setting(name)?)))
}

fn choose_credential(
    draft: &Draft,
    agent: &Agent,
    login: Login,
    provider: &Provider,
    vendor: Option<&Vendor>,
) -> Result<Credential, JobError> {
    let key = || find_key(agent, provider);
    let own_login = || vendor.and_then(host_login).map(Credential::Host);
    match login {
        // A cloud has a sign-in of its own.
        Login::None | Login::Cloud => Ok(Credential::None),
        Login::Host => own_login().ok_or_else(|| missing_login(draft, agent, vendor)),
        // With neither a key nor a login, the agent itself is the one to say that it cannot sign in.
        Login::Auto if agent.api_key_env.is_none() => {
            Ok(key().or_else(own_login).unwrap_or(Credential::None))
        }
        Login::Auto | Login::Key => key().ok_or_else(|| missing_key(draft, agent, provider)),
    }
}

fn find_key(agent: &Agent, provider: &Provider) -> Option<Credential> {
    let Some(name) = &agent.api_key_env else {
        let (variable, value) = host_key(provider)?;
        return Some(Credential::Key { variable, value });
    };
    // The variable that the agent reads a key from can decide how it is sent, so a known name is kept.
    let known = provider.key_variables.iter().copied().find(|known| known == name);
    Some(Credential::Key { variable: known.unwrap_or(provider.key_variables[0]), value: setting(name)? })
}

fn missing_key(draft: &Draft, agent: &Agent, provider: &Provider) -> JobError {
    let key = if agent.api_key_env.is_some() { "agent.api_key_env" } else { "agent.login" };
    let variable = agent.api_key_env.as_deref().unwrap_or(provider.key_variables[0]);
    draft.mistake(key, format!("the variable {variable} is not set; export the key in it"))
}

fn missing_login(draft: &Draft, agent: &Agent, vendor: Option<&Vendor>) -> JobError {
    let problem = match vendor {
        Some(Vendor { program, login: Some(_), .. }) => {
            format!("this user is not signed in; run `{program}` once and sign in")
        }
        _ => format!("a `{}` agent cannot share your login; use a key", agent.kind),
    };
    draft.mistake("agent.login", problem)
}

/// The folder that holds this user's own login, if there is one.
pub fn host_login(vendor: &Vendor) -> Option<PathBuf> {
    let login = vendor.login.as_ref()?;
    let folder = match login.variable.and_then(setting) {
        Some(folder) => PathBuf::from(folder),
        None => std::env::home_dir()?.join(login.folder),
    };
    let folder = folder.canonicalize().ok()?;
    let file = folder.join(login.file).metadata().ok()?;
    // Some agents write `{}` and a newline when they first start.
    (file.is_file() && file.len() > 3).then_some(folder)
}
