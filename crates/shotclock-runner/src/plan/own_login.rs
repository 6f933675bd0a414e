//! Signing in with the login that the user has made with the agent itself.

use std::io;
use std::path::Path;
use std::time::Duration;

use serde_json::Value;
use shotclock_agents::login::{self, Stored};
use shotclock_agents::{Credential, HostLogin, Provider, SignIn, Vendor};
use shotclock_core::job::{Agent, Draft, Job, JobError, Kind, Login, Mode};
use shotclock_credentials::login::read_file;

use super::cloud::is_the_agents;
use super::sign_in::to_provider;

/// Long enough for an agent that is writing its login file to finish.
const WRITING_TIME: Duration = Duration::from_millis(200);

/// The sign-in with the login in `folder`. The runner holds it if it can, and else the agent gets the file.
pub(super) fn resolve(
    draft: &Draft,
    agent: &Agent,
    vendor: &Vendor,
    place: &HostLogin,
    folder: &Path,
) -> Result<SignIn, JobError> {
    let file = folder.join(place.file);
    let content = read_whole(&file).map_err(|error| {
        let (file, program) = (file.display(), vendor.program);
        let remedy = format!("run `{program}` and sign in again, or set agent.login = \"none\"");
        draft.mistake("agent.login", format!("cannot read {file}: {error}; {remedy}"))
    })?;
    let in_model = agent.model.as_deref().and_then(|model| model.split_once('/'));
    let name = match (vendor.provider, in_model) {
        (Some(provider), _) => provider.name,
        (None, Some((name, _))) => name,
        (None, None) => provider_in(draft, &file, &content)?,
    };
    let provider = vendor.provider.unwrap_or_else(|| Provider::named(name));
    let mut sign_in = to_provider(agent, provider, Credential::None);

    if !place.format.has_entry(&content, name) {
        if agent.login == Some(Login::Host) {
            let problem = format!(
                "{} has no login for {name}; run `{}` and sign in, or set agent.login = \"none\"",
                file.display(),
                vendor.program
            );
            return Err(draft.mistake("agent.login", problem));
        }
        return Ok(sign_in);
    }

    sign_in.login_file = Some(file);
    sign_in.credential = match place.format.read(&content, name) {
        // Only the agent knows the address of another provider, unless the job gives it.
        Some(Stored::Key(value)) if !sign_in.url().is_empty() => {
            Credential::Key { variable: provider.key_variables[0], value }
        }
        Some(Stored::Subscription(subscription)) => {
            // A server of the user's own has the paths of the provider's public API.
            if sign_in.base_url.is_none() || *provider == Provider::OTHER {
                sign_in.provider = subscription.provider();
            }
            Credential::Subscription { subscription, placeholder: String::new() }
        }
        Some(Stored::Key(_)) | None => Credential::Host(folder.into()),
    };
    Ok(sign_in)
}

/// The host's login file, if the agent reads and renews that itself.
pub(super) fn shared_file(sign_in: Option<&SignIn>) -> Option<&Path> {
    sign_in.filter(|sign_in| matches!(sign_in.credential, Credential::Host(_)))?.login_file.as_deref()
}

/// The host's login file, if the runner holds that.
pub(super) fn held_file(sign_in: Option<&SignIn>) -> Option<&Path> {
    sign_in.filter(|sign_in| !matches!(sign_in.credential, Credential::Host(_)))?.login_file.as_deref()
}

/// Refuses a login that the runner holds and cannot hide, and returns warnings about one that the agent gets.
pub(super) fn check(draft: &Draft, job: &Job, sign_in: Option<&SignIn>) -> Result<Vec<String>, JobError> {
    let mode = job.sandbox.mode;
    if let Some(file) = held_file(sign_in)
        && mode == Mode::Files
        && is_the_agents(job, file)
    {
        let problem = format!(
            "sandbox mode `files` cannot hide {} among the agent's own files; move it out of the workspace and \
             sandbox.write",
            file.display()
        );
        return Err(draft.mistake("agent.login", problem));
    }

    let mut warnings = Vec::new();
    let Some(file) = shared_file(sign_in) else { return Ok(warnings) };
    if mode != Mode::None {
        warnings.push(format!(
            "shotclock cannot hold this login, so the agent can read and write {}, with any other logins in it",
            file.display()
        ));
    }
    if mode == Mode::Files && job.agent.kind != Kind::Codex {
        warnings.push(
            "in sandbox mode `files` the agent cannot renew this login when it expires; prefer a key".into(),
        );
    }
    Ok(warnings)
}

fn read_whole(file: &Path) -> io::Result<Value> {
    read_file(file).or_else(|_| {
        std::thread::sleep(WRITING_TIME);
        read_file(file)
    })
}

/// The provider for a job that names no model.
fn provider_in(draft: &Draft, file: &Path, content: &Value) -> Result<&'static str, JobError> {
    login::first_provider(content).ok_or_else(|| {
        let problem = format!("the login in {} holds no provider that shotclock knows", file.display());
        draft.mistake("agent.model", format!("{problem}; name the model to use, as provider/model"))
    })
}
