//! The `[review]` section, and the job that a reviewer runs under.

use std::path::PathBuf;

use toml::{Table, Value};

use super::agent::{Agent, Login, McpServer};
use super::approvals::{Policy, Stance};
use super::job::Job;
use crate::job::draft::Draft;
use crate::job::error::{JobError, KeyError, Location};
use crate::job::keys::{Setting, section, table};
use crate::job::kind::{Ability, Kind};
use crate::time::Period;

/// The limits that watch over one agent, which a reviewer has as the author does.
const CLOCKS: [&str; 7] = ["first_byte", "idle", "tool", "background", "provider", "repeats", "recoveries"];
/// The limits that a reviewer must be able to honour.
const CAPS: [&str; 3] = ["cost_usd", "tokens", "output"];

section! {
    /// The `[review]` section.
    pub struct Review {
        /// The reviewer, in the keys of `[agent]`. Unless it is of another kind, it has those that it leaves out
        /// from `[agent]`.
        pub agent: Option<Agent> = None,
        /// A file that says what the reviewer is to look for.
        pub rubric: Option<PathBuf> = None,
        /// The time for one review. It counts toward `limits.total`.
        #[key(above_zero)]
        pub timeout: Period = Period::minutes(10),
    }
}

impl Review {
    /// Gives a `review.agent` that names no kind that of the job's agent.
    pub(in crate::job) fn fill_in_kind(written: &mut Table) {
        if table::get(written, "review.agent").is_some()
            && table::get(written, "review.agent.kind").is_none()
            && let Some(kind) = table::get(written, "agent.kind").cloned()
        {
            table::insert(written, Job::SHAPE, "review.agent.kind", kind);
        }
    }

    /// Finds the mistakes that show only in the reviewer's own job.
    pub(in crate::job) fn check(draft: &Draft, job: &Job) -> Result<(), JobError> {
        let Some(reviewer) = job.reviewer_draft() else { return Ok(()) };
        if reviewer.has("agent.url") {
            let problem =
                "a remote agent cannot see the clean copy that a reviewer works in; name a local one";
            return Err(draft.locate(KeyError::new("review.agent.url", problem)));
        }
        reviewer.resolve().map_err(|error| draft.blame_the_reviewer(error))?;
        Ok(())
    }
}

impl Draft {
    /// Restates a mistake in the job of [`Job::reviewer_draft`] as one in this job.
    pub fn blame_the_reviewer(&self, error: JobError) -> JobError {
        let key_and_cause = error.problem.strip_prefix('`').and_then(|rest| rest.split_once("`: "));
        match key_and_cause {
            Some((key, cause)) if error.place == Location::Nowhere => {
                if key.starts_with("agent.") {
                    self.mistake(&format!("review.{key}"), cause)
                } else {
                    self.mistake(key, format!("for `review.agent`, {cause}"))
                }
            }
            _ => error,
        }
    }
}

impl Job {
    /// The job of this one's reviewer, if it has one. The runner adds the prompt, the report and what is left of
    /// the budgets at each review.
    pub fn reviewer_draft(&self) -> Option<Draft> {
        let review = self.review.as_ref()?;
        let (kind, agent) = self.reviewer_keys()?;

        let own_limits = table_of(&self.limits);
        let mut limits = Table::new();
        for (name, value) in own_limits {
            let is_honoured =
                Job::SHAPE.key(&format!("limits.{name}")).is_some_and(|key| key.is_honoured_by(kind));
            // A `command` agent has its clocks off by default, so they are no guide to another's, nor the reverse.
            let has_like_clocks = (kind == Kind::Command) == (self.agent.kind == Kind::Command);
            if CAPS.contains(&name.as_str())
                || CLOCKS.contains(&name.as_str()) && is_honoured && has_like_clocks
            {
                limits.insert(name, value);
            }
        }
        limits.insert("total".into(), review.timeout.to_string().into());

        // The clean copy is the author's run's to make.
        let mut sandbox = table_of(&self.sandbox);
        sandbox.insert("workspace".into(), "direct".into());

        let mut job = Table::new();
        job.insert("prompt".into(), "Review the change.".into());
        job.insert("agent".into(), agent.into());
        job.insert("limits".into(), limits.into());
        job.insert("sandbox".into(), sandbox.into());
        job.insert("env".into(), table_of(&self.env).into());
        job.insert("approvals".into(), unattended(&self.approvals).into());
        job.extend(table_of(self).into_iter().filter(|(name, _)| name == "workspace" || name == "checkout"));
        Some(Draft::from_table(job))
    }

    /// The reviewer's kind and its `[agent]` table.
    fn reviewer_keys(&self) -> Option<(Kind, Table)> {
        let own = self.review.as_ref()?.agent.as_ref();
        let kind = own.map_or(self.agent.kind, |agent| agent.kind);
        let mut keys = if kind == self.agent.kind { table_of(&self.agent) } else { Table::new() };
        // The author may have edited the workspace's instructions and settings.
        if kind.can(Ability::ProjectConfig) {
            keys.insert("project_config".into(), "none".into());
        }
        if let Some(own) = own {
            keys.retain(|name, _| !is_ruled_out_by(own, name));
            keys.extend(table_of(own));
        }
        Some((kind, keys))
    }

    /// The files and folders that decide how a change is reviewed.
    pub fn review_files(&self) -> Vec<PathBuf> {
        let mut files: Vec<_> = self.review.iter().filter_map(|review| review.rubric.clone()).collect();
        let Some(Ok(agent)) = self.reviewer_keys().map(|(_, keys)| keys.try_into::<Agent>()) else {
            return files;
        };
        let mut programs = vec![agent.command];
        for server in agent.mcp.into_values() {
            if let McpServer::Command(argv) = server {
                programs.push(argv);
            }
        }
        files.extend(
            programs
                .iter()
                .filter_map(|argv| argv.first())
                .map(PathBuf::from)
                .filter(|path| path.is_absolute()),
        );
        files.extend(agent.script.into_iter().chain(agent.instructions));
        files.extend(agent.skills.iter().map(|skill| skill.join("SKILL.md")));
        files
    }

    /// `[agent]` and `review.agent`, by their keys.
    pub fn agents_mut(&mut self) -> impl Iterator<Item = (&'static str, &mut Agent)> {
        let reviewer = self.review.as_mut().and_then(|review| review.agent.as_mut());
        [("agent", &mut self.agent)].into_iter().chain(reviewer.map(|agent| ("review.agent", agent)))
    }
}

/// Whether the reviewer's `own` way of signing in conflicts with the author's key `name`.
fn is_ruled_out_by(own: &Agent, name: &str) -> bool {
    match name {
        "api_key_env" => matches!(own.login, Some(Login::Host | Login::None)) || own.provider.is_some(),
        "login" => own.api_key_env.is_some() || own.provider.is_some(),
        "base_url" => own.provider.is_some(),
        "provider" => matches!(own.login, Some(Login::Key | Login::Host | Login::None)),
        _ => false,
    }
}

/// The rules for a reviewer, who cannot wait for a person: what would is refused.
fn unattended(policy: &Policy) -> Table {
    if !policy.gates() {
        return Table::new();
    }
    let mut policy = policy.clone();
    policy.deny.append(&mut policy.ask);
    if policy.default == Stance::Allow {
        return table_of(&policy);
    }
    policy.default = Stance::Deny;
    let mut rules = table_of(&policy);
    // A reviewer has to write its verdict, and its other edits are dropped.
    if let Some(Value::Array(allowed)) = rules.get_mut("allow") {
        allowed.push("edit(*)".into());
    }
    rules
}

/// A section as it is written. Only a path that is not UTF-8 has no such form, and a job cannot name one.
fn table_of(section: &impl serde::Serialize) -> Table {
    Table::try_from(section).unwrap_or_default()
}
