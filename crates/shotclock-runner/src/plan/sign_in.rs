//! Choosing how the agent signs in to its model.

use std::path::PathBuf;

use shotclock_agents::{Credential, Provider, SignIn, Vendor, acp, profile};
use shotclock_core::job::{Agent, Draft, Job, JobError, Login};

use shotclock_client::setting;

pub(super) fn resolve(draft: &Draft, Job { agent, .. }: &Job) -> Result<Option<SignIn>, JobError> {
    if let Some(url) = &agent.url {
        // The gateway takes a remote agent for the model, and adds its token as it would a key.
        let login = if agent.api_key_env.is_some() { Login::Key } else { Login::None };
        let credential = credential(draft, agent, login, &Provider::OTHER, None)?;
        return Ok(Some(SignIn {
            provider: &Provider::OTHER,
            base_url: Some(acp::split_url(url).0.into()),
            credential,
        }));
    }
    let Some(vendor) = profile(agent.kind).vendor else { return Ok(None) };
    if vendor.provider.is_none() && agent.model.as_ref().is_some_and(|model| !model.contains('/')) {
        return Err(draft.mistake("agent.model", "name the provider too, as in anthropic/claude-sonnet-4-5"));
    }
    let provider = vendor.provider_of(agent).unwrap_or_else(usual_provider);
    Ok(Some(SignIn {
        provider,
        // A key that goes with the host's base URL must not be sent to the vendor instead.
        base_url: agent.base_url.clone().or_else(|| setting(provider.base_url_variable?)),
        credential: credential(draft, agent, agent.login.unwrap_or(Login::Auto), provider, Some(vendor))?,
    }))
}

/// The first for which this user has a key.
pub fn usual_provider() -> &'static Provider {
    Provider::KNOWN.into_iter().find(|provider| host_key(provider).is_some()).unwrap_or(Provider::KNOWN[0])
}

/// A variable that holds a key, and the key.
pub fn host_key(provider: &Provider) -> Option<(&'static str, String)> {
    provider.key_variables.iter().find_map(|name| Some((*name, setting(name)?)))
}

fn credential(
    draft: &Draft,
    agent: &Agent,
    login: Login,
    provider: &Provider,
    vendor: Option<&Vendor>,
) -> Result<Credential, JobError> {
    let usual = provider.key_variables[0];
    let key = match &agent.api_key_env {
        Some(name) => setting(name).map(|value| {
            (*provider.key_variables.iter().find(|known| *known == name).unwrap_or(&usual), value)
        }),
        None => host_key(provider),
    };
    let name = agent.api_key_env.as_deref().unwrap_or(usual);
    let no_key =
        |key| Err(draft.mistake(key, format!("the variable {name} is not set; export the key in it")));
    match (login, key, vendor.and_then(host_login)) {
        (Login::None, ..) => Ok(Credential::None),
        (Login::Auto | Login::Key, Some((variable, value)), _) => Ok(Credential::Key { variable, value }),
        (Login::Auto | Login::Key, ..) if agent.api_key_env.is_some() => no_key("agent.api_key_env"),
        (Login::Key, ..) => no_key("agent.login"),
        (Login::Auto | Login::Host, _, Some(folder)) => Ok(Credential::Host(folder)),
        // With neither a key nor a login, the agent itself is the one to say that it cannot sign in.
        (Login::Auto, ..) => Ok(Credential::None),
        (Login::Host, ..) => Err(draft.mistake(
            "agent.login",
            match vendor.filter(|vendor| vendor.login.is_some()) {
                Some(vendor) => {
                    format!("this user is not signed in; run `{}` once and sign in", vendor.program)
                }
                None => format!("a `{}` agent cannot share your login; use a key", agent.kind),
            },
        )),
    }
}

/// The folder that holds this user's own login, if there is one.
pub fn host_login(vendor: &Vendor) -> Option<PathBuf> {
    let login = vendor.login.as_ref()?;
    let folder = login
        .variable
        .and_then(setting)
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(login.folder)))?;
    // Some agents write `{}` when they first start.
    folder.canonicalize().ok().filter(|folder| {
        folder.join(login.file).metadata().is_ok_and(|file| file.is_file() && file.len() > 3)
    })
}

pub(super) fn login_file(job: &Job, sign_in: &SignIn) -> Option<PathBuf> {
    let Credential::Host(folder) = &sign_in.credential else { return None };
    Some(folder.join(profile(job.agent.kind).vendor?.login.as_ref()?.file))
}
