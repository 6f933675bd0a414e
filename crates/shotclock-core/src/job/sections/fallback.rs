//! The `[[fallback]]` entries, and the job that each runs under.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use super::agent::Agent;
use super::job::Job;
use super::other_agent::{OtherAgent, table_of};
use crate::job::draft::Draft;
use crate::job::error::{JobError, KeyError};
use crate::job::keys::{Key, Setting, Shape, table};
use crate::job::kind::Kind;

/// Each entry is planned before the start, so their number is bounded.
const MAX_ENTRIES: usize = 16;
/// The keys of `[agent]` that describe the work and not the agent, so that they pass to another kind.
const EQUIPMENT: [&str; 3] = ["instructions", "skills", "mcp"];

/// An agent that takes over when the run would otherwise end. It takes the keys of `[agent]` too.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Fallback {
    /// The causes for which it takes over.
    #[serde(default = "provider_trouble")]
    pub on: Vec<Trigger>,
    #[serde(flatten)]
    pub agent: OtherAgent,
}

fn provider_trouble() -> Vec<Trigger> {
    vec![Trigger::Quota, Trigger::Provider]
}

impl Setting for Fallback {
    const SHAPE: Shape = Shape::Table(&{
        const OF_AN_AGENT: &[Key] = Agent::SHAPE.keys();
        let mut keys = [Key::new::<Vec<Trigger>>("on"); OF_AN_AGENT.len() + 1];
        keys.split_at_mut(1).1.copy_from_slice(OF_AN_AGENT);
        keys
    });
}

/// A cause of an ending for which another agent can take over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Trigger {
    Quota,
    Provider,
    Auth,
    Crashed,
    Failed,
    GaveUp,
    Invalid,
    FirstByte,
    Idle,
    Repeats,
}

impl Setting for Trigger {
    const SHAPE: Shape = Shape::Word;
}

impl Fallback {
    /// Finds the mistakes that show only in an entry's own job. Returns warnings.
    pub(in crate::job) fn check(draft: &Draft, job: &Job) -> Result<Vec<String>, JobError> {
        if job.fallback.len() > MAX_ENTRIES {
            return Err(
                draft.mistake("fallback", format!("there are more than {MAX_ENTRIES} entries; remove some"))
            );
        }
        let mut warnings = Vec::new();
        for (index, entry) in job.fallback.iter().enumerate() {
            let section = format!("fallback.{index}");
            if entry.on.is_empty() {
                let problem = "with no cause the entry would never take over; list one, or remove the entry";
                return Err(draft.locate(KeyError::new(format!("{section}.on"), problem)));
            }
            job.fallback_draft(entry).resolve().map_err(|error| draft.blame(&section, error))?;
            warnings.extend(entry.warnings(&section, &job.agent));
        }
        Ok(warnings)
    }

    fn warnings(&self, section: &str, first: &Agent) -> Vec<String> {
        let own = &self.agent.own;
        let keys = self.keys(first);
        let mut warnings = Vec::new();
        for name in EQUIPMENT {
            if table_of(first).contains_key(name) && !keys.contains_key(name) {
                warnings.push(format!(
                    "{section} goes without agent.{name}, which a `{}` agent cannot take",
                    own.kind
                ));
            }
        }
        if own.model.is_some()
            && own.model != first.model
            && own.prices.is_none()
            && keys.contains_key("prices")
        {
            warnings.push(format!(
                "{section} names another model, and is priced by agent.prices; give it `prices` if its own differ"
            ));
        }
        warnings
    }

    /// The entry's whole `[agent]` table.
    fn keys(&self, first: &Agent) -> Table {
        let mut keys = equipment_for(self.agent.own.kind, first);
        keys.extend(self.agent.keys_after(first));
        keys
    }
}

/// The keys of `agent` that pass to another `kind`.
fn equipment_for(kind: Kind, agent: &Agent) -> Table {
    let mut keys = table_of(agent);
    keys.retain(|name, _| {
        EQUIPMENT.contains(&name) && Agent::SHAPE.key(name).is_some_and(|key| key.is_honoured_by(kind))
    });
    keys
}

impl Job {
    /// The job with `entry` in the place of `[agent]`. It has no entries, and no reviewer but the entry itself.
    pub fn fallback_draft(&self, entry: &Fallback) -> Draft {
        let mut job = table_of(self);
        job.remove("fallback");
        if self.review.as_ref().is_some_and(|review| review.agent.is_some()) {
            job.remove("review");
        }
        self.replace_agent(&mut job, entry.agent.own.kind, entry.keys(&self.agent));
        Draft::from_table(job)
    }

    /// `written` is this job as a table.
    fn replace_agent(&self, written: &mut Table, kind: Kind, keys: Table) {
        written.insert("agent".into(), keys.into());
        for path in self.limits_not_for(kind) {
            table::remove(written, &path);
        }
    }
}

impl Draft {
    /// Leaves in `[agent]` only what passes to another `kind`, as for a fallback.
    pub fn hand_over_to(&mut self, kind: Kind) -> Result<(), JobError> {
        let job = self.resolve()?.job;
        if kind == job.agent.kind {
            return Ok(());
        }
        let written = self.table_mut();
        // The other agents keep what they had from the old one.
        for (section, other) in job.other_agents() {
            for (name, value) in other.keys_after(&job.agent) {
                table::insert(written, Job::SHAPE, &format!("{section}.{name}"), value);
            }
        }
        let mut keys = equipment_for(kind, &job.agent);
        keys.insert("kind".into(), Value::from(kind.to_string()));
        job.replace_agent(written, kind, keys);
        Ok(())
    }
}
