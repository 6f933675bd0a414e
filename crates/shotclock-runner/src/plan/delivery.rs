//! What can be told of a job's branch and pull request without running git.

use shotclock_client::setting;
use shotclock_core::job::{Deliver, Draft, Job, JobError, template};
use shotclock_workspace::Repository;

use super::variables::host_variable;

/// Where GitHub's and GitLab's own commands look for a token.
const USUAL_VARIABLES: [&str; 4] = ["GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITLAB_TOKEN"];

/// The variables from which a delivery may take a token. Which one it is depends on the remote.
pub(super) fn token_variables(deliver: &Deliver) -> Vec<&str> {
    match deliver.pull_request.as_ref().and_then(|wanted| wanted.token_env.as_deref()) {
        Some(name) => vec![name],
        None if deliver.push.is_some() => USUAL_VARIABLES.into(),
        None => Vec::new(),
    }
}

pub(super) fn check(draft: &Draft, job: &Job) -> Result<(), JobError> {
    if job.deliver.branch.is_some()
        && job.hooks.before.is_none()
        && let Some(workspace) = job.workspace.as_ref().filter(|path| Repository::discover(path).is_none())
    {
        let problem = format!(
            "{} is not in a git repository; run `git init` there, or remove this",
            workspace.display()
        );
        return Err(draft.mistake("deliver.branch", problem));
    }
    let wants_a_pull_request = job.deliver.pull_request.is_some();
    let names = token_variables(&job.deliver);
    let tokens: Vec<_> = names.iter().filter_map(|name| Some((name, setting(name)?))).collect();
    if wants_a_pull_request && tokens.is_empty() {
        let problem = format!("this takes the forge's token; export it in {}", names.join(" or "));
        return Err(draft.mistake("deliver.pull_request", problem));
    }
    for (key, value) in handed_to_the_agent(job) {
        if let Some((name, _)) = tokens.iter().find(|(_, token)| value.contains(token)) {
            let other_remedy = if wants_a_pull_request {
                "name a variable with another token in `deliver.pull_request.token_env`"
            } else {
                "give the agent another token"
            };
            let problem = format!(
                "this would give the agent the token in {name}, with which it could push by itself; remove it, \
                 or {other_remedy}"
            );
            return Err(draft.mistake(&key, problem));
        }
    }
    Ok(())
}

/// The values that the job puts in the sandbox, each with its key.
fn handed_to_the_agent(job: &Job) -> Vec<(String, String)> {
    let mut values = Vec::new();
    for name in &job.env.pass {
        values.extend(host_variable(name).map(|value| ("env.pass".to_owned(), value)));
    }
    for (name, text) in &job.env.agent {
        let value = template::substitute(text, |source| Some(host_variable(source).unwrap_or_default()));
        values.push((format!("env.agent.{name}"), value.unwrap_or_default()));
    }
    values
}
