//! Every key of a job, and which agents can honour it.

use super::{Ability, Kind};

#[derive(Clone, Copy, Debug)]
pub struct Key {
    pub name: &'static str,
    pub(super) form: Form,
    pub(super) honoured_by: fn(Kind) -> bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Form {
    /// A string, which `--set` takes as it is typed.
    Text,
    /// One of a few words, in any letter case.
    Word,
    /// A number, a boolean or a list, which `--set` reads as TOML.
    Value,
    /// A table of strings under names of the user's choice.
    Map,
}

const fn key(name: &'static str, form: Form) -> Key {
    Key { name, form, honoured_by: |_| true }
}

impl Key {
    const fn needs(self, honoured_by: fn(Kind) -> bool) -> Self {
        Self { honoured_by, ..self }
    }
}

pub const KEYS: &[Key] = &[
    key("name", Form::Text),
    key("prompt", Form::Text),
    key("prompt_file", Form::Text),
    key("workspace", Form::Text),
    key("briefing", Form::Value),
    key("checkout.url", Form::Text),
    key("checkout.ref", Form::Text),
    key("agent.kind", Form::Word),
    key("agent.command", Form::Value).needs(|kind| kind != Kind::Script),
    key("agent.args", Form::Value).needs(|kind| kind != Kind::Script),
    key("agent.model", Form::Text).needs(|kind| kind.can(Ability::Model)),
    key("agent.base_url", Form::Text).needs(|kind| kind.can(Ability::Model)),
    key("agent.api_key_env", Form::Text).needs(|kind| kind.can(Ability::Model) || kind == Kind::Acp),
    key("agent.login", Form::Word).needs(|kind| kind.can(Ability::Model)),
    key("agent.script", Form::Text).needs(|kind| kind == Kind::Script),
    key("agent.instructions", Form::Text).needs(|kind| kind.can(Ability::Instructions)),
    key("agent.skills", Form::Value).needs(|kind| kind.can(Ability::Instructions)),
    key("agent.mcp", Form::Value).needs(|kind| kind.can(Ability::Mcp)),
    key("agent.project_config", Form::Word).needs(|kind| kind.can(Ability::ProjectConfig)),
    key("agent.prices", Form::Value).needs(|kind| kind.can(Ability::Session)),
    key("agent.url", Form::Text).needs(|kind| kind == Kind::Acp),
    key("limits.total", Form::Word),
    key("limits.iteration", Form::Word),
    key("limits.first_byte", Form::Word),
    key("limits.idle", Form::Word),
    key("limits.tool", Form::Word).needs(|kind| kind.can(Ability::Tools)),
    key("limits.background", Form::Word).needs(|kind| kind.can(Ability::Tools)),
    key("limits.provider", Form::Word).needs(|kind| kind.can(Ability::Session)),
    key("limits.wrap_up", Form::Word).needs(|kind| kind.can(Ability::Session)),
    key("limits.grace", Form::Word),
    key("limits.cost_usd", Form::Value).needs(|kind| kind.can(Ability::Tokens)),
    key("limits.tokens", Form::Value).needs(|kind| kind.can(Ability::Tokens)),
    key("limits.repeats", Form::Value).needs(|kind| kind.can(Ability::Tools)),
    key("limits.output", Form::Text),
    key("limits.recoveries", Form::Value).needs(|kind| kind.can(Ability::Session)),
    key("limits.wait_for_quota", Form::Word).needs(|kind| kind.can(Ability::Session)),
    key("report.file", Form::Text),
    key("report.schema", Form::Text),
    key("validate.command", Form::Text),
    key("validate.script", Form::Text),
    key("validate.protect", Form::Value),
    key("validate.max_iterations", Form::Value),
    key("validate.timeout", Form::Word),
    key("validate.min_remaining", Form::Word),
    key("steer.max", Form::Value).needs(|kind| kind.can(Ability::Session)),
    key("approvals.default", Form::Word),
    key("approvals.allow", Form::Value).needs(|kind| kind.can(Ability::Tools)),
    key("approvals.ask", Form::Value).needs(|kind| kind.can(Ability::Tools)),
    key("approvals.deny", Form::Value).needs(|kind| kind.can(Ability::Tools)),
    key("approvals.park_after", Form::Word),
    key("approvals.expires", Form::Word),
    key("sandbox.mode", Form::Word),
    key("sandbox.allow_hosts", Form::Value),
    key("sandbox.forward", Form::Value),
    key("sandbox.read", Form::Value),
    key("sandbox.write", Form::Value),
    key("sandbox.read_only_workspace", Form::Value),
    key("env.agent", Form::Map),
    key("env.host", Form::Map),
    key("env.pass", Form::Value),
    key("env.secrets", Form::Value),
    key("hooks.before", Form::Text),
    key("hooks.on_success", Form::Text),
    key("hooks.on_approval", Form::Text),
    key("hooks.on_end", Form::Text),
    key("hooks.timeout", Form::Word),
];

pub(super) fn find(name: &str) -> Option<&'static Key> {
    KEYS.iter().find(|key| key.name == name)
}

pub(super) fn is_section(name: &str) -> bool {
    KEYS.iter().any(|key| key.name.split_once('.').is_some_and(|(section, _)| section == name))
}

/// The real key or section that `name` was most likely meant to be.
pub(super) fn nearest(name: &str) -> &'static str {
    fn leaf(name: &str) -> &str {
        name.rsplit('.').next().unwrap_or(name)
    }
    let name = crate::text::head(name, 100).to_lowercase();
    if matches!(name.as_str(), "timeout" | "limits.timeout") {
        return "limits.total";
    }
    let section = |name: &str| name.split_once('.').map(|(section, _)| section.to_owned());
    let likeness = |candidate: &str| {
        let same_section = if section(candidate) == section(&name) { 0.2 } else { 0.0 };
        strsim::normalized_damerau_levenshtein(leaf(&name), leaf(candidate)) + same_section
    };
    let sections = KEYS.iter().filter_map(|key| Some(key.name.split_once('.')?.0));
    let candidates = KEYS.iter().map(|key| key.name).chain(sections);
    candidates.max_by(|a, b| likeness(a).total_cmp(&likeness(b))).unwrap_or("prompt")
}
