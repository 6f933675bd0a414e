//! Signing in to `agent.provider`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use shotclock_agents::{Cloud, Credential, Provider, SignIn};
use shotclock_client::setting;
use shotclock_core::job::{CloudProvider, Draft, Job, JobError, Mode, template};
use shotclock_credentials::{Connection, Origin, Settings, bedrock, vertex};
use shotclock_gateway::Model;

use super::network::new_placeholder;
use super::variables::host_variable;
use crate::environment::env_for_host;

const KEY: &str = "agent.provider";

/// A cloud for which there are credentials.
pub(super) struct CloudSignIn {
    pub sign_in: SignIn,
    pub route: Model,
    /// The files that the credentials came from.
    pub files: Vec<PathBuf>,
    pub origin: Origin,
    pub secrets: Vec<String>,
}

/// Loads the credentials once, so that a run which has none does not start.
pub(super) fn resolve(draft: &Draft, job: &Job) -> Result<Option<CloudSignIn>, JobError> {
    let Some(provider) = job.agent.provider else { return Ok(None) };
    for name in Cloud::reserved_variables(provider) {
        if job.env.gives(name) {
            let problem =
                format!("shotclock sets {name} itself; take it out of [env], and see agent.base_url");
            return Err(draft.mistake(KEY, problem));
        }
    }
    let settings = settings(draft, job, provider)?;
    let connection = match provider {
        CloudProvider::Bedrock => bedrock::connect(&settings),
        CloudProvider::Vertex => vertex::connect(&settings),
    };
    let Connection { base_url, is_regions_own, variables, files, origin, secrets, signer } =
        connection.map_err(|error| draft.mistake(KEY, error))?;
    if let Some(file) = files.iter().find(|file| is_the_agents(job, file)) {
        let problem = format!(
            "the credentials come from {}, which is among the agent's own files; move it out of the workspace and \
             sandbox.write",
            file.display()
        );
        return Err(draft.mistake(KEY, problem));
    }

    let placeholder = new_placeholder();
    let route = Model::signed(&base_url, &placeholder, signer).map_err(|error| {
        let from = if job.agent.base_url.is_some() { "this" } else { "the host's URL for the provider" };
        draft.mistake("agent.base_url", format!("{from} cannot be used; {error}"))
    })?;
    let credential = Credential::Cloud(Cloud { provider, variables, placeholder });
    let sign_in = SignIn {
        provider: &Provider::OTHER,
        base_url: (!is_regions_own).then_some(base_url),
        is_providers_api: false,
        credential,
        login_file: None,
    };
    Ok(Some(CloudSignIn { sign_in, route, files, origin, secrets }))
}

fn settings(draft: &Draft, job: &Job, provider: CloudProvider) -> Result<Settings, JobError> {
    let mut host = BTreeMap::new();
    for (name, value) in env_for_host(job, job.workspace.as_deref().unwrap_or(Path::new(""))) {
        if let (Ok(name), Ok(value)) = (name.into_string(), value.into_string()) {
            host.insert(name, value);
        }
    }
    let mut own = BTreeMap::new();
    for (name, text) in &job.env.agent {
        if let Ok(value) = template::substitute(text, host_variable) {
            own.insert(name.clone(), value);
        }
    }
    let api_key = match &job.agent.api_key_env {
        Some(name) => Some(setting(name).ok_or_else(|| {
            draft
                .mistake("agent.api_key_env", format!("the variable {name} is not set; export the key in it"))
        })?),
        None => None,
    };
    let base_url = job.agent.base_url.clone().or_else(|| setting(Cloud::base_url_variable(provider)));
    Ok(Settings { host, job: own, base_url, model: job.agent.model.clone(), api_key })
}

/// Whether the agent could read `file`, and change what the runner reads from it next.
pub(super) fn is_the_agents(job: &Job, file: &Path) -> bool {
    if job.sandbox.mode == Mode::None {
        return false;
    }
    let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
    let workspace = job.workspace.as_ref().and_then(|workspace| workspace.canonicalize().ok());
    let shared: Vec<PathBuf> = job.sandbox.write.iter().flat_map(|path| path.canonicalize()).collect();
    // A link on the way could be pointed elsewhere.
    let mut places = file.ancestors().flat_map(Path::canonicalize);
    // The dot files of a workspace that is the home are hidden.
    let is_hidden = workspace == home
        && home.is_some_and(|home| {
            file.strip_prefix(home).is_ok_and(|rest| rest.to_string_lossy().starts_with('.'))
        });
    let workspace = workspace.filter(|_| !is_hidden);
    places.any(|place| shared.iter().chain(&workspace).any(|root| place.starts_with(root)))
}
