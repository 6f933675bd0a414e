//! The values that must not be stored.

use std::path::Path;

use shotclock_agents::{Credential, SignIn};
use shotclock_client::{TOKEN_VARIABLE, setting};
use shotclock_core::job::{Draft, Hooks, Job, JobError, template};
use shotclock_store::redact::{MASK, MIN_SECRET_BYTES, Redactor};
use shotclock_workspace::{Repository, credentials};

use super::delivery::token_variables;
use super::login_tokens::tokens_in;
use super::variables::{INHERITED, host_variable};
use super::webhook;

/// A name that ends in one of these words holds a secret. `TOKEN_FILE` and `MAX_TOKENS` do not.
#[rustfmt::skip]
const SECRET_WORDS: [&str; 12] = [
    "KEY", "APIKEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASS", "PASSPHRASE", "CREDENTIALS", "AUTH", "PAT", "COOKIE",
];

const CLOUD_SECRETS: [&str; 3] = ["AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_BEARER_TOKEN_BEDROCK"];

/// An earlier agent may have written git's settings, and each secret slows the search.
const MAX_GIT_CREDENTIALS: usize = 500;

struct Variable {
    name: String,
    value: String,
}

/// Refuses secrets that cannot be used, and returns warnings about those that cannot be redacted.
pub(super) fn check(draft: &Draft, job: &Job) -> Result<Vec<String>, JobError> {
    for (side, variables) in [("agent", &job.env.agent), ("host", &job.env.host)] {
        if let Some((name, _)) = variables.iter().find(|(_, value)| value.contains(MASK)) {
            let problem = format!("a secret was redacted from this copy; export it, and write ${{{name}}}");
            return Err(draft.mistake(&format!("env.{side}.{name}"), problem));
        }
    }
    let mut warnings = Vec::from_iter(webhook::check(draft, job)?);
    for name in &job.env.secrets {
        if !template::is_name(name) {
            return Err(draft.mistake("env.secrets", "give the names of variables, with no $ and no values"));
        }
        let Some(value) = host_variable(name) else {
            return Err(
                draft.mistake("env.secrets", format!("the variable {name} is not set; export it first"))
            );
        };
        if (1..MIN_SECRET_BYTES).contains(&value.trim().len()) {
            warnings.push(format!(
                "{name} is not redacted: a secret must have at least {MIN_SECRET_BYTES} bytes"
            ));
        }
    }
    Ok(warnings)
}

/// A redactor for the job's secrets that this process can see, even if the job could not start here.
pub fn redactor(job: &Job, sign_in: Option<&SignIn>) -> Redactor {
    let mut secrets = Vec::new();
    let keys = job.agents().filter_map(|(_, agent)| agent.api_key_env.as_ref());
    for name in job.env.secrets.iter().chain(keys) {
        secrets.extend(host_variable(name));
    }
    secrets.extend(host_variable(TOKEN_VARIABLE));
    secrets.extend(token_variables(&job.deliver).into_iter().filter_map(setting));
    if job.agent.provider.is_some() {
        secrets.extend(CLOUD_SECRETS.into_iter().filter_map(host_variable));
    }
    if let Some(notify) = &job.notify {
        secrets.extend(webhook::secrets(notify).into_iter().filter(|secret| !is_a_word(secret)));
    }

    let handed_on = handed_on(job);
    let of_the_host = seen_by_host_scripts(job);
    for variable in handed_on.iter().chain(&of_the_host) {
        secrets.extend(credentials::in_url(&variable.value).into_iter().map(password_pattern));
    }
    for url in job.checkout.iter().map(|checkout| &checkout.url).chain(&job.deliver.push) {
        secrets.extend(credentials::in_url(url).into_iter().map(password_pattern));
    }
    let git_config = git_config(job);
    secrets
        .extend(credentials::find(&git_config).into_iter().take(MAX_GIT_CREDENTIALS).map(password_pattern));

    let of_the_host = of_the_host.into_iter().filter(|variable| !is_a_word(&variable.value));
    for Variable { name, value } in handed_on.into_iter().chain(of_the_host) {
        if is_named_like_a_secret(&name, &value) {
            secrets.push(value);
        }
    }

    if let Some(sign_in) = sign_in {
        if let Credential::Key { value, .. } = &sign_in.credential {
            secrets.push(value.clone());
        }
        if let Some(file) = &sign_in.login_file {
            secrets.extend(tokens_in(file));
        }
    }
    Redactor::new(&secrets)
}

/// A password that is an ordinary word is masked only where it stands in a URL.
fn password_pattern(password: &str) -> String {
    if is_a_word(password) { format!(":{password}@") } else { password.into() }
}

/// The text of every configuration file of the workspace's repository.
fn git_config(job: &Job) -> String {
    let mut text = String::new();
    if let Some(workspace) = &job.workspace
        && let Ok(Some(repository)) = Repository::around(workspace, &job.sandbox)
    {
        for file in repository.config_files() {
            text += &file.text;
            text.push('\n');
        }
    }
    text
}

/// The variables that the job hands on, and those that they are made from.
fn handed_on(job: &Job) -> Vec<Variable> {
    let mut names: Vec<String> = INHERITED.iter().map(|name| name.to_string()).collect();
    names.extend(job.env.pass.iter().cloned());
    let mut variables = Vec::new();
    for (name, text) in job.env.agent.iter().chain(&job.env.host) {
        let expanded = template::substitute(text, |source| {
            names.push(source.into());
            host_variable(source)
        });
        if let Ok(value) = expanded {
            variables.push(Variable { name: name.clone(), value });
        }
    }
    for name in names {
        if let Some(value) = host_variable(&name) {
            variables.push(Variable { name, value });
        }
    }
    variables
}

/// Host scripts and the checkout see the whole environment, and may print any of it.
fn seen_by_host_scripts(job: &Job) -> Vec<Variable> {
    let has_hook = Hooks::ALL.iter().any(|hook| job.hooks.program(*hook).is_some());
    if !has_hook && job.validate.script.is_none() && job.checkout.is_none() {
        return Vec::new();
    }
    let mut variables = Vec::new();
    for (name, value) in std::env::vars_os() {
        if let (Ok(name), Ok(value)) = (name.into_string(), value.into_string()) {
            variables.push(Variable { name, value });
        }
    }
    variables
}

fn is_named_like_a_secret(name: &str, value: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let unnumbered = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '_');
    let last_word = unnumbered.rsplit('_').next().unwrap_or_default();
    let is_named = SECRET_WORDS.contains(&last_word)
        || last_word.ends_with("PASSWORD")
        || last_word.ends_with("TOKEN")
        || name.starts_with("SECRET_");
    // The path of a key's file is no secret.
    is_named && !(value.starts_with('/') && Path::new(value).exists())
}

/// Whether `value` is a word such as `postgres` or `release`. Masking that wherever it stands would ruin
/// ordinary text.
fn is_a_word(value: &str) -> bool {
    value.len() < 12 && value.chars().all(|c| c.is_ascii_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_counts_by_its_last_word() {
        for name in ["GH_TOKEN", "aws_secret_access_key", "PGPASSWORD", "API_KEY_2", "SECRET_KEY_BASE"] {
            assert!(is_named_like_a_secret(name, "value"), "{name}");
        }
        for name in ["MAX_TOKENS", "TOKEN_FILE", "GIT_AUTHOR_NAME", "KEYBOARD", "PATH", "MONKEY"] {
            assert!(!is_named_like_a_secret(name, "value"), "{name}");
        }
        assert!(!is_named_like_a_secret("SSH_KEY", "/dev/null"));
    }
}
