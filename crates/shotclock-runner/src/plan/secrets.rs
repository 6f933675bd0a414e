//! The values that must not be stored.

use shotclock_agents::{Credential, SignIn};
use shotclock_core::job::{Draft, Hooks, Job, JobError, template};
use shotclock_store::redact::{MASK, Redactor, SHORTEST_SECRET};

use super::login_tokens::tokens_in;
use crate::credentials;
use crate::env::{self, host_variable};
use crate::git::Repository;

/// A name that ends in one of these words holds a secret. `TOKEN_FILE` and `MAX_TOKENS` do not.
#[rustfmt::skip]
const SECRET_WORDS: [&str; 12] = [
    "KEY", "APIKEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASS", "PASSPHRASE", "CREDENTIALS", "AUTH", "PAT", "COOKIE",
];

/// An earlier agent may have written git's settings, and each secret slows the search.
const MOST_OF_GIT: usize = 500;

/// Returns warnings.
pub(super) fn check(draft: &Draft, job: &Job) -> Result<Vec<String>, JobError> {
    let mut warnings = Vec::new();
    for (side, variables) in [("agent", &job.env.agent), ("host", &job.env.host)] {
        if let Some((name, _)) = variables.iter().find(|(_, value)| value.contains(MASK)) {
            let problem = format!("a secret was redacted from this copy; export it, and write ${{{name}}}");
            return Err(draft.mistake(&format!("env.{side}.{name}"), problem));
        }
    }
    for name in &job.env.secrets {
        if !template::is_name(name) {
            return Err(draft.mistake("env.secrets", "give the names of variables, with no $ and no values"));
        }
        let unset =
            || draft.mistake("env.secrets", format!("the variable {name} is not set; export it first"));
        if (1..SHORTEST_SECRET).contains(&host_variable(name).ok_or_else(unset)?.trim().len()) {
            warnings
                .push(format!("{name} is not redacted: a secret must have at least {SHORTEST_SECRET} bytes"));
        }
    }
    Ok(warnings)
}

/// For those that this process can see, even if the job could not start here.
pub fn redactor(job: &Job, sign_in: Option<&SignIn>) -> Redactor {
    let named = job.env.secrets.iter().chain(&job.agent.api_key_env);
    let mut secrets: Vec<_> = named
        .map(String::as_str)
        .chain([shotclock_client::TOKEN_VARIABLE])
        .filter_map(host_variable)
        .collect();
    let (passed, of_the_host) = (handed_on(job), seen_by_host_scripts(job));
    let repository =
        job.workspace.iter().flat_map(|workspace| Repository::around(workspace, &job.sandbox).ok().flatten());
    let config: String =
        repository.flat_map(|repository| repository.config_files()).map(|file| file.text + "\n").collect();
    let urls = passed
        .iter()
        .chain(&of_the_host)
        .map(|(_, value)| value)
        .chain(job.checkout.iter().map(|checkout| &checkout.url));
    for password in
        urls.flat_map(|url| credentials::in_url(url)).chain(credentials::found_in(&config).take(MOST_OF_GIT))
    {
        secrets.push(if is_a_word(password) { format!(":{password}@") } else { password.into() });
    }
    let variables = passed.into_iter().chain(of_the_host.into_iter().filter(|(_, value)| !is_a_word(value)));
    secrets.extend(
        variables.filter(|(name, value)| is_named_like_a_secret(name, value)).map(|(_, value)| value),
    );
    if let Some(SignIn { credential: Credential::Key { value, .. }, .. }) = sign_in {
        secrets.push(value.clone());
    }
    secrets.extend(
        sign_in.and_then(|sign_in| super::login_file(job, sign_in)).iter().flat_map(|file| tokens_in(file)),
    );
    Redactor::new(&secrets)
}

/// The variables that the job hands on, and those that they are made from.
fn handed_on(job: &Job) -> Vec<(String, String)> {
    let mut names: Vec<String> = env::INHERITED.iter().map(|name| name.to_string()).collect();
    names.extend(job.env.pass.iter().cloned());
    let mut variables = Vec::new();
    for (name, text) in job.env.agent.iter().chain(&job.env.host) {
        let value = template::expand(text, |source| {
            names.push(source.into());
            host_variable(source)
        });
        variables.extend(value.ok().map(|value| (name.clone(), value)));
    }
    variables.extend(names.into_iter().filter_map(|name| host_variable(&name).map(|value| (name, value))));
    variables
}

fn seen_by_host_scripts(job: &Job) -> Vec<(String, String)> {
    let has_hook = Hooks::ALL.iter().any(|hook| job.hooks.program(*hook).is_some());
    let variables =
        std::env::vars_os().filter(|_| has_hook || job.validate.script.is_some() || job.checkout.is_some());
    variables.filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok())).collect()
}

fn is_named_like_a_secret(name: &str, value: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let last = name
        .trim_end_matches(|c: char| c.is_ascii_digit() || c == '_')
        .rsplit('_')
        .next()
        .unwrap_or_default();
    let is_named = SECRET_WORDS.contains(&last)
        || last.ends_with("PASSWORD")
        || last.ends_with("TOKEN")
        || name.starts_with("SECRET_");
    // The path of a key's file is no secret.
    is_named && !(value.starts_with('/') && std::path::Path::new(value).exists())
}

/// Such as `postgres` or `release`. Masking it wherever it stands would ruin ordinary text.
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
