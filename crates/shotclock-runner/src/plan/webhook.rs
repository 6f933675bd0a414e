//! The webhook that `[notify]` names.

use shotclock_client::webhook::{Invalid, Webhook};
use shotclock_core::job::template::{self, RUNNER_PREFIX};
use shotclock_core::job::{Draft, Job, JobError, Notify};
use shotclock_store::redact::MASK;

use super::paths;
use super::variables::host_variable;

const URL: &str = "notify.url";
const SECRET_ENV: &str = "notify.secret_env";
/// Begins the name of each variable that a server offers to the jobs of its pods.
const OFFERED_PREFIX: &str = "NOTIFY_";
/// A shorter path, such as `/webhook`, holds no token, and masking it would ruin ordinary text.
const MIN_SECRET_PATH_BYTES: usize = 16;

/// A key that is wrong, and why. The words never hold a value.
pub(crate) struct Mistake(&'static str, String);

pub(crate) fn resolve(notify: &Notify) -> Result<Webhook, Mistake> {
    if notify.url.contains(MASK) {
        return Err(Mistake(URL, "it was redacted from this copy; export it, and write ${NAME}".into()));
    }
    for (key, name) in variables_of(notify) {
        if !template::is_name(&name) {
            return Err(Mistake(key, "give the name of a variable, with no $ and no value".into()));
        }
        if name.starts_with(RUNNER_PREFIX) {
            return Err(Mistake(key, format!("{RUNNER_PREFIX} names belong to the runner; rename {name}")));
        }
        if host_variable(&name).is_none_or(|value| value.trim().is_empty()) {
            return Err(Mistake(key, format!("the variable {name} is not set; export it first")));
        }
    }
    let url =
        template::substitute(&notify.url, host_variable).map_err(|error| Mistake(URL, error.to_string()))?;
    let secret = notify.secret_env.as_deref().and_then(host_variable);
    Webhook::new(&url, secret.as_deref())
        .map_err(|error| Mistake(if error == Invalid::Url { URL } else { SECRET_ENV }, error.to_string()))
}

/// Refuses a webhook that cannot be used, or that the job hands to the agent. Returns a warning.
pub(super) fn check(draft: &Draft, job: &Job) -> Result<Option<String>, JobError> {
    let Some(notify) = &job.notify else { return Ok(None) };
    resolve(notify).map_err(|Mistake(key, problem)| draft.mistake(key, problem))?;
    let mut handed_on = job.env.pass.clone();
    handed_on.extend(job.env.agent.values().flat_map(|text| names_in(text)));
    if let Some((key, name)) = variables_of(notify).into_iter().find(|(_, name)| handed_on.contains(name)) {
        let problem = format!(
            "`[env]` hands {name} to the agent, which could then post as the run; use another variable"
        );
        return Err(draft.mistake(key, problem));
    }
    let file = draft.file().and_then(|file| paths::locate(file).ok());
    let is_readable =
        file.zip(job.workspace.as_ref()).is_some_and(|(file, workspace)| file.starts_with(workspace));
    Ok((is_readable && names_in(&notify.url).is_empty()).then(|| {
        "the agent can read the job file, and a webhook that is written out in it; write ${NAME}".into()
    }))
}

/// A job for a pod runs nothing on the server. It must not read the server's variables or reach into its network either,
/// so it can only choose among the webhooks that the server offers.
pub(crate) fn check_for_a_pod(draft: &Draft, job: &Job) -> Result<(), JobError> {
    let Some(notify) = &job.notify else { return Ok(()) };
    let is_one_variable =
        matches!(names_in(&notify.url).as_slice(), [name] if notify.url == format!("${{{name}}}"));
    let unoffered = variables_of(notify).into_iter().find(|(_, name)| !name.starts_with(OFFERED_PREFIX));
    if !is_one_variable || unoffered.is_some() {
        let problem = format!(
            "the server posts for a pod's run, and only with its own {OFFERED_PREFIX} variables; \
             name one, as in url = \"${{{OFFERED_PREFIX}CHAT}}\""
        );
        return Err(draft.mistake(unoffered.map_or(URL, |(key, _)| key), problem));
    }
    resolve(notify).map(drop).map_err(|Mistake(key, problem)| draft.mistake(key, problem))
}

/// The URL, its parts and the key, as far as this process can see them.
pub(super) fn secrets(notify: &Notify) -> Vec<String> {
    let mut secrets: Vec<_> =
        variables_of(notify).iter().filter_map(|(_, name)| host_variable(name)).collect();
    secrets.extend(template::substitute(&notify.url, host_variable));
    if let Ok(webhook) = resolve(notify)
        && webhook.path().len() >= MIN_SECRET_PATH_BYTES
    {
        secrets.push(webhook.path().into());
    }
    secrets
}

/// The variables that a webhook is made from, each with the key that names it.
fn variables_of(notify: &Notify) -> Vec<(&'static str, String)> {
    let mut variables: Vec<_> = names_in(&notify.url).into_iter().map(|name| (URL, name)).collect();
    variables.extend(notify.secret_env.clone().map(|name| (SECRET_ENV, name)));
    variables
}

/// The variables that `text` uses.
pub(crate) fn names_in(text: &str) -> Vec<String> {
    let mut names = Vec::new();
    _ = template::substitute(text, |name| {
        names.push(name.to_owned());
        Some(String::new())
    });
    names
}
