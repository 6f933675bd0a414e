//! The job: what to run, within which limits, and how to judge it.

mod agent;
mod draft;
mod error;
mod fitness;
mod keys;
mod kind;
mod limits;
mod settle;
pub mod template;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::agent::{Agent, Login, McpServer, Prices, ProjectConfig};
pub use self::draft::{Draft, Override};
pub use self::error::{JobError, Location};
pub use self::keys::{KEYS, Key};
pub use self::kind::{Ability, Kind};
pub use self::limits::Limits;
use crate::approval::Policy;
use crate::hooks::Hook;
use crate::outcome::display_as_serialized;
use crate::time::{Allowance, Period};

/// The most that a prompt may hold.
pub const PROMPT_BYTES: usize = 16 << 20;

/// A job with every default filled in. [`Draft::settle`] makes one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Job {
    pub name: Option<String>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub prompt: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompt_file: Option<PathBuf>,
    pub workspace: Option<PathBuf>,
    #[serde(default = "yes")]
    pub briefing: bool,
    pub checkout: Option<Checkout>,
    pub agent: Agent,
    #[serde(default)]
    pub limits: Limits,
    pub report: Option<Report>,
    #[serde(default)]
    pub validate: Validate,
    #[serde(default)]
    pub steer: Steer,
    #[serde(default)]
    pub approvals: Policy,
    #[serde(default)]
    pub sandbox: Sandbox,
    #[serde(default)]
    pub env: Env,
    #[serde(default)]
    pub hooks: Hooks,
}

fn yes() -> bool {
    true
}

impl Job {
    /// Whether anything stands between the end of the agent's turn and success.
    pub fn has_checks(&self) -> bool {
        self.checks_the_work() || !self.validate.protect.is_empty()
    }

    /// Protected paths do not count here, since an agent that does nothing leaves them as they were.
    pub fn checks_the_work(&self) -> bool {
        self.report.is_some() || self.validate.command.is_some() || self.validate.script.is_some()
    }

    /// The report's name within the output folder, whether or not one is required.
    pub fn report_file(&self) -> PathBuf {
        self.report.as_ref().map_or_else(|| Report::default_file(false), |report| report.file.clone())
    }

    /// The longest that a run can take, part by part.
    pub fn worst_case(&self) -> Vec<(String, Duration)> {
        let mut parts = vec![("total".into(), self.limits.total.0), ("grace".into(), self.limits.grace.0)];
        if self.has_checks() {
            parts.push(("one judgement".into(), self.validate.timeout.0));
        }
        if self.approvals.expects_a_person() {
            parts.push(("approvals.expires".into(), self.approvals.expires.0));
        }
        parts.extend(self.limits.wait_for_quota.0.map(|wait| ("wait_for_quota".into(), wait)));
        if self.checkout.is_some() {
            parts.push(("checkout".into(), self.hooks.timeout.0));
        }
        let hooks = Hooks::ALL.into_iter().filter(|hook| self.hooks.program(*hook).is_some());
        parts.extend(hooks.map(|hook| (format!("hooks.{hook}"), self.hooks.timeout.0)));
        parts
    }

    /// The folder that no other run may work in meanwhile.
    pub fn exclusive_workspace(&self) -> Option<&Path> {
        self.workspace.as_deref().filter(|_| !self.sandbox.read_only_workspace)
    }

    pub fn longest(&self) -> Duration {
        self.worst_case().into_iter().map(|(_, part)| part).sum()
    }

    /// For each request to `agent.url`. It is longer than a run can be, so every other limit comes first.
    pub fn transport_limit(&self) -> Duration {
        self.longest() + Duration::from_secs(60)
    }

    /// The files that the runner reads, by their keys.
    pub fn files_mut(&mut self) -> impl Iterator<Item = (&'static str, &mut PathBuf)> {
        let files = [
            ("prompt_file", self.prompt_file.as_mut()),
            ("agent.script", self.agent.script.as_mut()),
            ("agent.instructions", self.agent.instructions.as_mut()),
            ("report.schema", self.report.as_mut().and_then(|report| report.schema.as_mut())),
        ];
        files.into_iter().filter_map(|(key, path)| Some((key, path?)))
    }

    /// The programs that run on the host, by their keys.
    pub fn host_scripts_mut(&mut self) -> impl Iterator<Item = (&'static str, &mut PathBuf)> {
        let programs = [
            ("validate.script", &mut self.validate.script),
            ("hooks.before", &mut self.hooks.before),
            ("hooks.on_success", &mut self.hooks.on_success),
            ("hooks.on_approval", &mut self.hooks.on_approval),
            ("hooks.on_end", &mut self.hooks.on_end),
        ];
        programs.into_iter().filter_map(|(key, path)| Some((key, path.as_mut()?)))
    }

    /// The job as a file that runs it again. `${VARIABLE}`s stay unexpanded.
    pub fn to_toml(&self, left_out: &[&str]) -> Result<String, toml::ser::Error> {
        let mut table = toml::Table::try_from(self)?;
        for (section, key) in left_out.iter().filter_map(|key| key.split_once('.')) {
            table.get_mut(section).and_then(|section| section.as_table_mut()?.remove(key));
        }
        toml::to_string(&table)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Checkout {
    pub url: String,
    #[serde(rename = "ref")]
    pub reference: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Report {
    #[serde(default)]
    pub file: PathBuf,
    pub schema: Option<PathBuf>,
}

impl Report {
    fn default_file(has_schema: bool) -> PathBuf {
        if has_schema { "report.json" } else { "report.md" }.into()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Validate {
    pub command: Option<String>,
    pub script: Option<PathBuf>,
    pub protect: Vec<PathBuf>,
    pub max_iterations: u32,
    pub timeout: Period,
    pub min_remaining: Allowance,
}

impl Default for Validate {
    fn default() -> Self {
        Self {
            command: None,
            script: None,
            protect: Vec::new(),
            max_iterations: 3,
            timeout: Period(Duration::from_mins(10)),
            min_remaining: Allowance(None),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Steer {
    pub max: u32,
}

impl Default for Steer {
    fn default() -> Self {
        Self { max: 10 }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Sandbox {
    pub mode: Mode,
    pub allow_hosts: Vec<String>,
    pub forward: Vec<u16>,
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub read_only_workspace: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    #[default]
    Full,
    Files,
    None,
}

display_as_serialized!(Kind, Login, Mode);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Env {
    pub pass: Vec<String>,
    pub secrets: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub agent: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub host: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Hooks {
    pub before: Option<PathBuf>,
    pub on_success: Option<PathBuf>,
    pub on_approval: Option<PathBuf>,
    pub on_end: Option<PathBuf>,
    pub timeout: Period,
}

impl Default for Hooks {
    fn default() -> Self {
        Self {
            before: None,
            on_success: None,
            on_approval: None,
            on_end: None,
            timeout: Period(Duration::from_mins(5)),
        }
    }
}

impl Hooks {
    pub const ALL: [Hook; 4] = [Hook::Before, Hook::OnSuccess, Hook::OnApproval, Hook::OnEnd];

    pub fn program(&self, hook: Hook) -> Option<&PathBuf> {
        match hook {
            Hook::Before => self.before.as_ref(),
            Hook::OnSuccess => self.on_success.as_ref(),
            Hook::OnApproval => self.on_approval.as_ref(),
            Hook::OnEnd => self.on_end.as_ref(),
        }
    }
}

#[cfg(test)]
mod tests;
