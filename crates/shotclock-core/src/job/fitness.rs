//! Whether a job's agent can do what the job asks of it.

use std::collections::BTreeSet;

use toml::{Table, Value};

use super::{Ability, Draft, Job, JobError, KEYS, Kind, Login, McpServer, ProjectConfig};
use crate::approval::{Rule, RuleScope};

impl Draft {
    pub(super) fn check_abilities(&self, kind: Kind) -> Result<(), JobError> {
        let turned_off = |value: &Value| {
            value.as_str().is_some_and(|word| word.eq_ignore_ascii_case("off"))
                || value.as_integer() == Some(0)
                || value.as_array().is_some_and(Vec::is_empty)
                || value.as_table().is_some_and(Table::is_empty)
        };
        let asked_for = |name| self.get(name).is_some_and(|value| !turned_off(value));
        match KEYS.iter().find(|key| asked_for(key.name) && !(key.honoured_by)(kind)) {
            Some(key) => {
                Err(self.mistake(key.name, format!("a `{kind}` agent cannot honour this; remove it")))
            }
            None => Ok(()),
        }
    }

    pub(super) fn check_agent(&self, Job { agent, limits, sandbox, env, .. }: &Job) -> Result<(), JobError> {
        let is_fit = |(name, server): (&String, &McpServer)| {
            let is_named =
                !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
            is_named && *server != McpServer::Command(Vec::new())
        };
        let (key, problem) = if limits.cost_usd.is_some()
            && agent.prices.is_none()
            && !agent.kind.can(Ability::Cost)
        {
            (
                "limits.cost_usd",
                format!("a `{}` agent reports no cost while it works; set agent.prices too", agent.kind),
            )
        } else if agent.prices.is_some_and(|prices| !prices.are_valid()) {
            (
                "agent.prices",
                "give dollars for a million tokens, such as { input = 3.0, output = 15.0 }".into(),
            )
        } else if !agent.mcp.iter().all(is_fit) {
            (
                "agent.mcp",
                "give each server a name of letters, digits, `-` and `_`, and a command or a url".into(),
            )
        } else if agent.kind == Kind::Acp
            && agent.url.is_none()
            && (agent.api_key_env.is_some() || agent.command.is_empty())
        {
            (
                "agent.command",
                "name a program, and give it its key with env.pass; agent.api_key_env is for agent.url"
                    .into(),
            )
        } else if agent.url.is_some() && !agent.args.is_empty() {
            ("agent.args", "a remote agent takes none; remove it".into())
        } else if agent.url.is_some()
            && (sandbox.read_only_workspace || !env.agent.is_empty() || !env.pass.is_empty())
        {
            ("agent.url", "env.agent, env.pass and sandbox.read_only_workspace cannot reach a remote agent; remove them".into())
        } else if agent.api_key_env.is_some() && matches!(agent.login, Some(Login::Host | Login::None)) {
            ("agent.api_key_env", "agent.login says not to use a key; keep one".into())
        } else if agent.skills.iter().map(|skill| skill.file_name()).collect::<BTreeSet<_>>().len()
            < agent.skills.len()
        {
            ("agent.skills", "two skills have folders of the same name; rename one".into())
        } else {
            return Ok(());
        };
        Err(self.mistake(key, problem))
    }

    pub(super) fn check_rules(&self, Job { agent, approvals, .. }: &Job) -> Result<(), JobError> {
        let kind = agent.kind;
        if approvals.gates() && !kind.can(Ability::Tools) {
            return Err(self.mistake(
                "approvals.default",
                format!("a `{kind}` agent does not submit its calls; remove it"),
            ));
        }
        if approvals.gates()
            && agent.project_config == Some(ProjectConfig::All)
            && matches!(kind, Kind::Codex | Kind::Opencode)
        {
            return Err(self.mistake(
                "agent.project_config",
                "the workspace's own settings could lift the approval rules; use `instructions`",
            ));
        }
        let is_enforced = |rule: &&Rule| match (kind, rule.scope) {
            // It reads through its shell, and searches on the provider's side.
            (Kind::Codex, RuleScope::Read | RuleScope::Fetch) => false,
            (Kind::Codex, RuleScope::Tool) => rule.glob == "apply_patch",
            (_, RuleScope::Read) => kind.can(Ability::SubmitsAll),
            _ => true,
        };
        for (key, rules) in [("approvals.ask", &approvals.ask), ("approvals.deny", &approvals.deny)] {
            if let Some(rule) = rules.iter().find(|rule| !is_enforced(rule)) {
                return Err(
                    self.mistake(key, format!("a `{kind}` agent cannot be made to honour {rule}; remove it"))
                );
            }
        }
        Ok(())
    }
}
