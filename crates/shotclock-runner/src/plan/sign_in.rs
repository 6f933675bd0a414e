//! Choosing how the agent signs in to its model.

use std::path::PathBuf;

use shotclock_agents::{Credential, SignIn, Vendor, profile};
use shotclock_core::job::{Draft, Job, Login, Mistake};

use crate::env::host_variable;

pub(super) fn resolve(draft: &Draft, job: &Job) -> Result<Option<SignIn>, Mistake> {
    let agent = &job.agent;
    let Some(vendor) = profile(agent.kind).vendor else { return Ok(None) };
    let set = |name: &str| {
        host_variable(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
    };
    let usual = vendor.key_variables[0];
    let key = match &agent.api_key_env {
        Some(name) => set(name)
            .map(|value| (vendor.key_variables.iter().find(|known| *known == name).unwrap_or(&usual), value)),
        None => vendor.key_variables.iter().find_map(|name| Some((name, set(name)?))),
    };
    let name = agent.api_key_env.as_deref().unwrap_or(usual);
    let no_key = |key| draft.mistake(key, format!("the variable {name} is not set; export the key in it"));
    let credential = match (agent.login.unwrap_or(Login::Auto), key) {
        (Login::None, _) => Credential::None,
        (Login::Auto | Login::Key, Some((variable, value))) => Credential::Key { variable, value },
        (Login::Auto | Login::Key, None) if agent.api_key_env.is_some() => {
            return Err(no_key("agent.api_key_env"));
        }
        (Login::Key, None) => return Err(no_key("agent.login")),
        // With neither a key nor a login, the agent itself is the one to say that it cannot sign in.
        (Login::Auto, None) => host_login(&vendor).map_or(Credential::None, Credential::Host),
        (Login::Host, _) => Credential::Host(host_login(&vendor).ok_or_else(|| {
            draft.mistake(
                "agent.login",
                format!("this user is not signed in; run `{}` once and sign in", vendor.program),
            )
        })?),
    };
    // A key that goes with the host's base URL must not be sent to the vendor instead.
    Ok(Some(SignIn {
        base_url: agent.base_url.clone().or_else(|| set(vendor.base_url_variable)),
        credential,
    }))
}

/// The folder that holds this user's own login, if there is one.
pub fn host_login(vendor: &Vendor) -> Option<PathBuf> {
    let (variable, usual) = vendor.login_folder;
    let folder =
        host_variable(variable).map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(usual)))?;
    folder.canonicalize().ok().filter(|folder| folder.join(vendor.login_file).is_file())
}
