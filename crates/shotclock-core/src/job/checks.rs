//! The rules that involve several keys, or are particular to one.

use std::path::{Component, Path};

use super::draft::Draft;
use super::error::{Cause, KeyError};
use super::kind::Kind;
use super::sections::deliver::{Deliver, PullRequest, check_branch_name};
use super::sections::env::Env;
use super::sections::job::Job;
use super::sections::limits::Limits;
use super::sections::sandbox::{Mode, Sandbox};
use super::sections::validate::{BaselineCheck, Validate};
use super::template::{self, RUNNER_PREFIX};
use crate::time::Period;

/// GitLab takes 255, and that must also hold a run's id and the mark of a draft.
const MAX_TITLE_CHARS: usize = 180;

/// Runs before the job is deserialized, since serde's "missing field" does not say what to write.
pub(super) fn required_keys(draft: &Draft) -> Result<(), KeyError> {
    let Some(written) = draft.get("agent.kind") else {
        return Err(KeyError::new("agent.kind", Cause::NoAgent));
    };
    let Some(kind) = draft.kind() else {
        let problem = format!("{written} is not supported; choose one of {}", Kind::names());
        return Err(KeyError::new("agent.kind", problem));
    };
    if !draft.has("prompt") && !draft.has("prompt_file") {
        return Err(KeyError::new("prompt", Cause::NoPrompt));
    }
    if draft.has("prompt") && draft.has("prompt_file") {
        return Err(KeyError::new("prompt_file", "`prompt` is set too; keep one"));
    }
    if draft.has("workspace") && draft.has("checkout") {
        return Err(KeyError::new("workspace", "`[checkout]` is set too; keep one"));
    }

    let lacks_program =
        draft.get("agent.command").is_none_or(|command| command.as_array().is_some_and(Vec::is_empty));
    match kind {
        Kind::Command if lacks_program => Err(KeyError::new(
            "agent.command",
            "a `command` agent needs a program; set it to a list such as [\"my-agent\"]",
        )),
        Kind::Acp if draft.has("agent.command") == draft.has("agent.url") => Err(KeyError::new(
            "agent.command",
            "an `acp` agent needs either this or `agent.url`; \
             opencode, gemini, copilot, qwen and claude-acp are kinds of their own",
        )),
        Kind::Script if !draft.has("agent.script") => Err(KeyError::new("agent.script", Cause::NoScript)),
        _ => Ok(()),
    }
}

pub(super) fn limits(draft: &Draft, limits: &Limits) -> Result<(), KeyError> {
    if limits.repeats == 1 {
        let problem = "1 would stop the first call; give 2 or more, or 0 for no limit";
        return Err(KeyError::new("limits.repeats", problem));
    }
    if limits.wraps_up_at_once() && draft.has_own("limits.wrap_up") {
        let problem =
            format!("leaves no time to work in a budget of {}; shorten it", Period(limits.budget()));
        return Err(KeyError::new("limits.wrap_up", problem));
    }
    Ok(())
}

/// Checks `[report]` and `[validate]`.
pub(super) fn judging(job: &Job) -> Result<(), KeyError> {
    if let Some(report) = &job.report
        && !stays_inside(&report.file)
    {
        let problem = "must be a name inside the output folder, such as \"report.md\"";
        return Err(KeyError::new("report.file", problem));
    }
    commands(&job.validate)
}

fn commands(validate: &Validate) -> Result<(), KeyError> {
    let hidden = validate.hidden_command();
    for (key, command) in
        [("validate.command", validate.command.as_deref()), ("validate.hidden.command", hidden)]
    {
        if command.is_some_and(|command| command.trim().is_empty()) {
            return Err(KeyError::new(key, "an empty check would always pass; give a command or remove it"));
        }
    }
    if validate.hidden.is_some() && hidden.is_none() {
        let problem =
            "there is no command to run on these files; give it a `command`, or set `validate.command`";
        return Err(KeyError::new("validate.hidden", problem));
    }
    if validate.baseline == BaselineCheck::MustFail && validate.command.is_none() {
        let problem = "there is no check to run first; set `validate.command`";
        return Err(KeyError::new("validate.baseline", problem));
    }
    Ok(())
}

pub(super) fn setup(job: &Job) -> Result<(), KeyError> {
    if job.setup.as_ref().is_some_and(|setup| setup.command.trim().is_empty()) {
        let problem =
            "it is empty; give the command that installs what the project needs, or remove `[setup]`";
        return Err(KeyError::new("setup.command", problem));
    }
    Ok(())
}

/// A service's name becomes that of its log.
pub(super) fn services(job: &Job) -> Result<(), KeyError> {
    for (name, service) in &job.services {
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        if !is_plain || !(1..=64).contains(&name.len()) {
            let problem = format!("{name:?} is not a service's name; use up to 64 letters, digits, - and _");
            return Err(KeyError::new("services", problem));
        }
        let texts = [
            ("command", Some(&service.command), "give the command that runs the server"),
            ("ready", service.ready.as_ref(), "give a command that reaches the server, or remove it"),
        ];
        for (key, text, remedy) in texts {
            if text.is_some_and(|text| text.trim().is_empty()) {
                return Err(KeyError::new(
                    format!("services.{name}.{key}"),
                    format!("it is empty; {remedy}"),
                ));
            }
        }
    }
    Ok(())
}

/// Whether an entry is a valid glob is left for later, since one that names an existing path need not be.
pub(super) fn path_lists(job: &Job) -> Result<(), KeyError> {
    for (key, entries) in job.path_lists() {
        for entry in entries {
            let path = entry.strip_prefix('!').unwrap_or(entry);
            if path.is_empty() {
                return Err(KeyError::new(key, "an entry is empty; give a path or a glob"));
            }
            if !stays_inside(Path::new(path)) {
                let problem = format!("{entry:?} must be relative to the workspace and inside it");
                return Err(KeyError::new(key, problem));
            }
        }
        // In `protect`, an entry can lift what is protected by default.
        if key != "validate.protect" && entries.first().is_some_and(|entry| entry.starts_with('!')) {
            let problem = "`!` takes paths out of the entries before it; put one first, such as \"**\"";
            return Err(KeyError::new(key, problem));
        }
    }
    Ok(())
}

fn stays_inside(path: &Path) -> bool {
    path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

pub(super) fn env(env: &Env) -> Result<(), KeyError> {
    for name in &env.pass {
        variable_name("env.pass", name)?;
    }
    for name in env.agent.keys() {
        variable_name(&format!("env.agent.{name}"), name)?;
    }
    for name in env.host.keys() {
        variable_name(&format!("env.host.{name}"), name)?;
    }
    Ok(())
}

fn variable_name(key: &str, name: &str) -> Result<(), KeyError> {
    if name.starts_with(RUNNER_PREFIX) {
        return Err(KeyError::new(key, format!("{RUNNER_PREFIX} names belong to the runner; rename {name}")));
    }
    if !template::is_name(name) {
        let problem = format!("{name:?} is not a variable's name; use letters, digits and _");
        return Err(KeyError::new(key, problem));
    }
    Ok(())
}

pub(super) fn delivery(deliver: &Deliver) -> Result<(), KeyError> {
    if let Some(name) = deliver.branch_for("RUN") {
        no_other_placeholder("deliver.branch", &name)?;
        check_branch_name(&name).map_err(|problem| KeyError::new("deliver.branch", problem))?;
    }
    if let Some(push) = &deliver.push {
        if deliver.branch.is_none() {
            let problem = "there is no branch to push; set `deliver.branch`, such as \"shotclock/{{run}}\"";
            return Err(KeyError::new("deliver.push", problem));
        }
        if push.trim().is_empty() || push.starts_with('-') {
            return Err(KeyError::new("deliver.push", "give a remote, such as \"origin\", or a URL"));
        }
    }
    let Some(wanted) = &deliver.pull_request else { return Ok(()) };
    if deliver.push.is_none() {
        let problem = "this takes a pushed branch; set `deliver.branch` and `deliver.push`";
        return Err(KeyError::new("deliver.pull_request", problem));
    }
    pull_request(wanted)
}

fn pull_request(wanted: &PullRequest) -> Result<(), KeyError> {
    if let Some(title) = &wanted.title {
        let key = "deliver.pull_request.title";
        no_other_placeholder(key, &Deliver::with_run(title, "RUN"))?;
        if title.trim().is_empty() || title.chars().count() > MAX_TITLE_CHARS {
            return Err(KeyError::new(key, format!("give 1 to {MAX_TITLE_CHARS} characters, or remove it")));
        }
    }
    if let Some(base) = &wanted.base {
        check_branch_name(base).map_err(|problem| KeyError::new("deliver.pull_request.base", problem))?;
    }
    if let Some(name) = &wanted.token_env {
        variable_name("deliver.pull_request.token_env", name)?;
    }
    if wanted.api_url.as_ref().is_some_and(|url| !url.starts_with("https://") && !url.starts_with("http://"))
    {
        let problem = "give a URL such as \"https://git.example.com/api/v3\"";
        return Err(KeyError::new("deliver.pull_request.api_url", problem));
    }
    Ok(())
}

fn no_other_placeholder(key: &str, text: &str) -> Result<(), KeyError> {
    if text.contains("{{") {
        return Err(KeyError::new(key, "the only placeholder is {{run}}"));
    }
    Ok(())
}

pub(super) fn sandbox(sandbox: &Sandbox) -> Result<(), KeyError> {
    if sandbox.read_only_workspace && sandbox.mode == Mode::None {
        let problem = "this takes a sandbox; remove it or `sandbox.mode`";
        return Err(KeyError::new("sandbox.read_only_workspace", problem));
    }
    Ok(())
}
