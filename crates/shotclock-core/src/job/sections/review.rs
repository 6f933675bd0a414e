//! The `[review]` section, and the job that a reviewer runs under.

use std::path::PathBuf;

use toml::{Table, Value};

use super::agent::{Agent, McpServer};
use super::approvals::{Policy, Stance};
use super::job::Job;
use super::other_agent::{CAPS, OtherAgent, table_of};
use crate::job::draft::Draft;
use crate::job::error::{JobError, KeyError};
use crate::job::keys::section;
use crate::job::kind::{Ability, Kind};
use crate::time::Period;

/// The limits that watch over one agent, which a reviewer has as the author does.
const CLOCKS: [&str; 7] = ["first_byte", "idle", "tool", "background", "provider", "repeats", "recoveries"];

section! {
    /// The `[review]` section.
    pub struct Review {
        /// The reviewer, in the keys of `[agent]`. Unless it is of another kind, it has those that it leaves out
        /// from `[agent]`.
        pub agent: Option<OtherAgent> = None,
        /// A file that says what the reviewer is to look for.
        pub rubric: Option<PathBuf> = None,
        /// The time for one review. It counts toward `limits.total`.
        #[key(above_zero)]
        pub timeout: Period = Period::minutes(10),
    }
}

impl Review {
    /// Finds the mistakes that show only in the reviewer's own job.
    pub(in crate::job) fn check(draft: &Draft, job: &Job) -> Result<(), JobError> {
        let Some(reviewer) = job.reviewer_draft() else { return Ok(()) };
        if reviewer.has("agent.url") {
            let problem =
                "a remote agent cannot see the clean copy that a reviewer works in; name a local one";
            return Err(draft.locate(KeyError::new("review.agent.url", problem)));
        }
        reviewer.resolve().map_err(|error| draft.blame("review.agent", error))?;
        Ok(())
    }
}

impl Job {
    /// The job of this one's reviewer, if it has one. The runner adds the prompt, the report and what is left of
    /// the budgets at each review.
    pub fn reviewer_draft(&self) -> Option<Draft> {
        let review = self.review.as_ref()?;
        let (kind, agent) = self.reviewer_keys()?;

        let not_for_it = self.limits_not_for(kind);
        let mut limits = table_of(&self.limits);
        limits.retain(|name, _| {
            let path = format!("limits.{name}");
            CAPS.contains(&path.as_str()) || CLOCKS.contains(&name) && !not_for_it.contains(&path)
        });
        limits.insert("total".into(), review.timeout.to_string().into());
        // The reviewer's job would lower it too, with a warning about keys that nobody wrote.
        if let Some(idle) = limits.get_mut("idle")
            && self.limits.idle.0 >= Some(review.timeout.0)
        {
            *idle = Period(review.timeout.0 / 2).to_string().into();
        }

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
        let other = self.review.as_ref()?.agent.as_ref();
        let kind = other.map_or(self.agent.kind, |other| other.own.kind);
        let mut keys = other.map_or_else(|| table_of(&self.agent), |other| other.keys_after(&self.agent));
        // The author may have edited the workspace's instructions and settings.
        if kind.can(Ability::ProjectConfig) && other.is_none_or(|other| other.own.project_config.is_none()) {
            keys.insert("project_config".into(), "none".into());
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
