//! Whether a job's agent can do what several keys ask of it together.

use std::collections::BTreeSet;

use super::error::KeyError;
use super::kind::{Ability, Kind};
use super::rule::{Rule, RuleScope};
use super::sections::agent::{Agent, CloudProvider, Login, McpServer, ProjectConfig};
use super::sections::job::Job;

pub(super) fn check_agent(job: &Job) -> Result<(), KeyError> {
    let agent = &job.agent;
    if job.limits.cost_usd.is_some() && agent.prices.is_none() && !agent.kind.can(Ability::Cost) {
        let problem =
            format!("a `{}` agent reports no cost while it works; set agent.prices too", agent.kind);
        return Err(KeyError::new("limits.cost_usd", problem));
    }
    if agent.prices.is_some_and(|prices| !prices.are_valid()) {
        let problem = "give dollars for a million tokens, such as { input = 3.0, output = 15.0 }";
        return Err(KeyError::new("agent.prices", problem));
    }
    if !agent.mcp.iter().all(|(name, server)| is_valid_server(name, server)) {
        let problem = "give each server a name of letters, digits, `-` and `_`, and a command or a url";
        return Err(KeyError::new("agent.mcp", problem));
    }
    if agent.url.is_some() {
        check_remote_agent(job)?;
    } else if agent.kind == Kind::Acp && (agent.api_key_env.is_some() || agent.command.is_empty()) {
        let problem = "name a program, and give it its key with env.pass; agent.api_key_env is for agent.url";
        return Err(KeyError::new("agent.command", problem));
    }
    if agent.api_key_env.is_some() && matches!(agent.login, Some(Login::Host | Login::None)) {
        return Err(KeyError::new("agent.api_key_env", "agent.login says not to use a key; keep one"));
    }
    check_provider(agent)?;
    if has_skills_of_one_name(agent) {
        return Err(KeyError::new("agent.skills", "two skills have folders of the same name; rename one"));
    }
    if let Some(effort) = &agent.effort
        && let Some(levels) = agent.kind.effort_levels()
        && !levels.contains(&effort.as_str())
    {
        let problem =
            format!("a `{}` agent has no level {effort:?}; choose one of {}", agent.kind, levels.join(", "));
        return Err(KeyError::new("agent.effort", problem));
    }
    if agent.kind == Kind::Qwen && !agent.mcp.is_empty() && agent.project_config != Some(ProjectConfig::All) {
        let problem = "Qwen Code starts servers only in a workspace whose own settings and hooks it trusts; \
                       if you do, set agent.project_config = \"all\"";
        return Err(KeyError::new("agent.mcp", problem));
    }
    Ok(())
}

fn check_provider(agent: &Agent) -> Result<(), KeyError> {
    match (agent.provider, agent.login) {
        (None, Some(Login::Cloud)) => Err(KeyError::new("agent.login", "name the cloud in agent.provider")),
        (Some(_), Some(Login::Key | Login::Host | Login::None)) => {
            Err(KeyError::new("agent.login", "agent.provider uses the cloud's credentials; keep one"))
        }
        (Some(CloudProvider::Vertex), _) if agent.api_key_env.is_some() => {
            Err(KeyError::new("agent.api_key_env", "Vertex takes no key for Claude's models; remove it"))
        }
        _ => Ok(()),
    }
}

fn is_valid_server(name: &str, server: &McpServer) -> bool {
    let is_named = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    let lacks_program = matches!(server, McpServer::Command(argv) if argv.is_empty());
    is_named && !lacks_program
}

fn check_remote_agent(job: &Job) -> Result<(), KeyError> {
    if !job.agent.args.is_empty() {
        return Err(KeyError::new("agent.args", "a remote agent takes none; remove it"));
    }
    if job.sandbox.read_only_workspace || !job.env.agent.is_empty() || !job.env.pass.is_empty() {
        let problem =
            "env.agent, env.pass and sandbox.read_only_workspace cannot reach a remote agent; remove them";
        return Err(KeyError::new("agent.url", problem));
    }
    Ok(())
}

fn has_skills_of_one_name(agent: &Agent) -> bool {
    let names: BTreeSet<_> = agent.skills.iter().map(|skill| skill.file_name()).collect();
    names.len() < agent.skills.len()
}

pub(super) fn check_approvals(job: &Job) -> Result<(), KeyError> {
    let approvals = &job.approvals;
    let kind = job.agent.kind;
    if !approvals.gates() {
        return Ok(());
    }
    if !kind.can(Ability::Tools) {
        let problem = format!("a `{kind}` agent does not submit its calls; remove it");
        return Err(KeyError::new("approvals.default", problem));
    }
    if job.agent.project_config == Some(ProjectConfig::All)
        && matches!(kind, Kind::Codex | Kind::Opencode | Kind::Qwen)
    {
        let problem = "the workspace's own settings could lift the approval rules; use `instructions`";
        return Err(KeyError::new("agent.project_config", problem));
    }
    for (key, rules) in [("approvals.ask", &approvals.ask), ("approvals.deny", &approvals.deny)] {
        if let Some(rule) = rules.iter().find(|rule| !can_enforce(kind, rule)) {
            let problem = format!("a `{kind}` agent cannot be made to honour {rule}; remove it");
            return Err(KeyError::new(key, problem));
        }
    }
    Ok(())
}

fn can_enforce(kind: Kind, rule: &Rule) -> bool {
    match (kind, rule.scope) {
        // Codex reads files through its shell, and searches the web on the provider's side.
        (Kind::Codex, RuleScope::Read | RuleScope::Fetch) => false,
        (Kind::Codex, RuleScope::Tool) => rule.glob == "apply_patch",
        (_, RuleScope::Read) => kind.can(Ability::SubmitsAll),
        _ => true,
    }
}
