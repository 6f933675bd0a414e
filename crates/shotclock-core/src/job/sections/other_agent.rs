//! What a reviewer and a fallback have in common: the keys of `[agent]`, of which they inherit those that they leave out.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use super::agent::{Agent, Login};
use super::job::Job;
use crate::job::draft::Draft;
use crate::job::error::{JobError, KeyError, Location};
use crate::job::keys::{Setting, Shape, table};
use crate::job::kind::Kind;

/// The caps hold for the whole run, so an agent that cannot honour one is a mistake.
pub(super) const CAPS: [&str; 3] = ["limits.cost_usd", "limits.tokens", "limits.output"];
/// The clocks that are off by default for a `command` agent alone.
const SILENCE_CLOCKS: [&str; 2] = ["limits.first_byte", "limits.idle"];

/// An agent beside the job's first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Table", into = "Table")]
pub struct OtherAgent {
    /// The keys that it sets itself, and its kind.
    pub own: Agent,
    /// The lists and tables that it sets to nothing. `own` cannot tell those from the ones that it leaves out.
    emptied: Table,
}

impl TryFrom<Table> for OtherAgent {
    type Error = toml::de::Error;

    fn try_from(mut written: Table) -> Result<Self, Self::Error> {
        let own = written.clone().try_into()?;
        written.retain(|_, value| {
            value.as_array().is_some_and(Vec::is_empty) || value.as_table().is_some_and(Table::is_empty)
        });
        Ok(Self { own, emptied: written })
    }
}

impl From<OtherAgent> for Table {
    fn from(agent: OtherAgent) -> Self {
        let mut keys = agent.emptied;
        keys.extend(table_of(&agent.own));
        keys
    }
}

impl Setting for OtherAgent {
    const SHAPE: Shape = Agent::SHAPE;
}

impl JsonSchema for OtherAgent {
    fn schema_name() -> Cow<'static, str> {
        "OtherAgent".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut schema = Agent::json_schema(generator);
        schema.remove("required");
        schema.remove("description");
        schema
    }
}

impl OtherAgent {
    /// Gives each other agent in the `written` job that names no kind that of the first, and checks its keys' types.
    pub(in crate::job) fn prepare_all(written: &mut Table) -> Result<(), KeyError> {
        let entries = table::get(written, "fallback").and_then(Value::as_array).map_or(0, Vec::len);
        let sections = (0..entries).map(|index| format!("fallback.{index}")).chain(["review.agent".into()]);
        let Some(first_kind) = table::get(written, "agent.kind").cloned() else { return Ok(()) };
        for section in sections {
            let Some(mut keys) = table::get(written, &section).and_then(Value::as_table).cloned() else {
                continue;
            };
            let kind = keys.entry("kind").or_insert_with(|| first_kind.clone()).clone();
            table::insert(written, Job::SHAPE, &format!("{section}.kind"), kind);
            // Within the whole job, serde could name only the section of a mistake.
            keys.remove("on");
            table::deserialize::<Agent>(keys)
                .map_err(|error| KeyError::new(format!("{section}.{}", error.path), error.cause))?;
        }
        Ok(())
    }

    /// Its own keys, with the rest from `first` if that is of its kind.
    pub(super) fn keys_after(&self, first: &Agent) -> Table {
        let mut keys = table_of(first);
        keys.retain(|name, _| self.may_inherit(first, name));
        keys.extend(Table::from(self.clone()));
        keys
    }

    /// Whether it has the key `name` of `first`, unless it sets that itself.
    pub fn may_inherit(&self, first: &Agent, name: &str) -> bool {
        self.own.kind == first.kind && !self.rules_out(first, name)
    }

    /// Whether its own keys conflict with the key `name` of `first`.
    fn rules_out(&self, first: &Agent, name: &str) -> bool {
        let own = &self.own;
        // One provider's key must not go to the server of another.
        let has_another_provider = matches!((provider_in_model(own), provider_in_model(first)), (Some(own), Some(first)) if own != first);
        let signs_in_elsewhere = has_another_provider || own.provider.is_some();
        let leaves_the_cloud =
            own.api_key_env.is_some() || matches!(own.login, Some(Login::Key | Login::Host | Login::None));
        let turns_to_the_host = own.login == Some(Login::Host) && first.login != own.login;
        match name {
            "api_key_env" => signs_in_elsewhere || matches!(own.login, Some(Login::Host | Login::None)),
            "login" => signs_in_elsewhere || own.api_key_env.is_some(),
            "base_url" => {
                signs_in_elsewhere || turns_to_the_host || (first.provider.is_some() && leaves_the_cloud)
            }
            "provider" => leaves_the_cloud,
            "url" => !own.command.is_empty(),
            "command" => own.url.is_some(),
            _ => false,
        }
    }
}

fn provider_in_model(agent: &Agent) -> Option<&str> {
    let (provider, _) = agent.model.as_deref()?.split_once('/')?;
    matches!(agent.kind, Kind::Pi | Kind::Opencode | Kind::Copilot | Kind::Qwen).then_some(provider)
}

impl Job {
    /// The reviewer and the fallbacks, by their sections.
    pub fn other_agents(&self) -> impl Iterator<Item = (String, &OtherAgent)> {
        let reviewer = self.review.as_ref().and_then(|review| review.agent.as_ref());
        let entries = self.fallback.iter().enumerate();
        let entries = entries.map(|(index, entry)| (format!("fallback.{index}"), &entry.agent));
        entries.chain(reviewer.map(|agent| ("review.agent".into(), agent)))
    }

    /// The keys that each agent sets, by its section.
    pub fn agents(&self) -> impl Iterator<Item = (String, &Agent)> {
        let others = self.other_agents().map(|(section, other)| (section, &other.own));
        [("agent".into(), &self.agent)].into_iter().chain(others)
    }

    pub fn agents_mut(&mut self) -> impl Iterator<Item = (String, &mut Agent)> {
        let sections: Vec<String> = self.agents().map(|(section, _)| section).collect();
        let reviewer = self.review.as_mut().and_then(|review| review.agent.as_mut());
        let others = self.fallback.iter_mut().map(|entry| &mut entry.agent).chain(reviewer);
        let agents = [&mut self.agent].into_iter().chain(others.map(|other| &mut other.own));
        sections.into_iter().zip(agents)
    }

    /// The job's limits that are no guide to an agent of another `kind`, which has their defaults instead.
    pub(super) fn limits_not_for(&self, kind: Kind) -> Vec<String> {
        let has_like_clocks = (kind == Kind::Command) == (self.agent.kind == Kind::Command);
        let mut paths = Vec::new();
        for (path, key) in Job::SHAPE.all_keys() {
            let is_a_limit = path.starts_with("limits.") || path.starts_with("steer.");
            let suits_both = key.is_honoured_by(kind)
                && key.is_honoured_by(self.agent.kind)
                && (has_like_clocks || !SILENCE_CLOCKS.contains(&path.as_str()));
            if is_a_limit && !suits_both && !CAPS.contains(&path.as_str()) {
                paths.push(path);
            }
        }
        paths
    }
}

impl Draft {
    /// Restates a mistake in the job of the agent at `section` as one in this job.
    pub fn blame(&self, section: &str, error: JobError) -> JobError {
        let key_and_cause = error.problem.strip_prefix('`').and_then(|rest| rest.split_once("`: "));
        let Some((key, cause)) = key_and_cause.filter(|_| error.place == Location::Nowhere) else {
            return error;
        };
        let cause = cause.replace(" agent.", &format!(" {section}."));
        match key.strip_prefix("agent.") {
            Some(name) => self.mistake(&format!("{section}.{name}"), cause),
            None => self.mistake(key, format!("for `{section}`, {cause}")),
        }
    }
}

/// A section as it is written. Only a path that is not UTF-8 has no such form, and a job cannot name one.
pub(super) fn table_of(section: &impl Serialize) -> Table {
    Table::try_from(section).unwrap_or_default()
}
