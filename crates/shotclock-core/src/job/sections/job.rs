//! The top level of a job file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::agent::Agent;
use super::approvals::Policy;
use super::deliver::Deliver;
use super::env::Env;
use super::fallback::Fallback;
use super::hooks::Hooks;
use super::limits::Limits;
use super::notify::{Notify, Occasion};
use super::review::Review;
use super::sandbox::Sandbox;
use super::setup::{Service, Setup};
use super::validate::{BaselineCheck, Report, Validate};
use crate::job::keys::{section, table};
use crate::job::kind::Ability;

/// The most that a prompt may hold.
pub const MAX_PROMPT_BYTES: usize = 16 << 20;
/// The time for services to get ready, in a job with no `[setup]`.
const SERVICE_TIMEOUT: Duration = Duration::from_mins(2);

section! {
    /// What to run, within which limits, and how to judge it.
    pub struct Job {
        /// A label. `ls` shows it and `stats` groups by it. The run's id is set with `--name`.
        pub name: Option<String>,
        /// What the agent is to do, in at most 16 MiB.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        pub prompt: String,
        /// A file that holds the prompt, in place of `prompt`.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub prompt_file: Option<PathBuf>,
        /// The folder to work on.
        #[key(defaults_to("the current directory"))]
        pub workspace: Option<PathBuf>,
        /// Adds a note to the prompt: the time limit, the report's path and schema, `validate.command`, the
        /// rules for the change, and the commands for the agent.
        #[serde(default = "enabled")]
        pub briefing: bool,
        /// A repository to clone and work in.
        pub checkout: Option<Checkout>,
        /// What to install before the agent starts.
        pub setup: Option<Setup>,
        /// Servers by name, which run in the sandbox for the agent, and afresh for each check.
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        pub services: BTreeMap<String, Service>,
        /// The agent, its model and its tools.
        pub agent: Agent,
        /// Agents that take over when the run would end, each with `on` and the keys of `[agent]`.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub fallback: Vec<Fallback>,
        /// The clocks and budgets.
        #[serde(default)]
        pub limits: Limits,
        /// Makes a report required, even if the section is empty.
        pub report: Option<Report>,
        /// The checks that the work must pass.
        #[serde(default)]
        pub validate: Validate,
        /// Has a second agent review the change, even if the section is empty.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub review: Option<Review>,
        /// What becomes of the change.
        #[serde(default)]
        pub deliver: Deliver,
        /// A webhook that hears of endings and requests.
        pub notify: Option<Notify>,
        /// Messages to the agent while it works.
        #[serde(default)]
        pub steer: Steer,
        /// Which of the agent's calls run, wait for a person or are refused.
        #[serde(default)]
        pub approvals: Policy,
        /// What the agent can reach.
        #[serde(default)]
        pub sandbox: Sandbox,
        /// Environment variables and secrets.
        #[serde(default)]
        pub env: Env,
        /// Programs that run on the host.
        #[serde(default)]
        pub hooks: Hooks,
    }
}

fn enabled() -> bool {
    true
}

section! {
    /// The `[checkout]` section.
    pub struct Checkout {
        /// A git repository, by URL or path. The run works in a clone of its own, in place of `workspace`.
        pub url: String,
        /// A branch, a tag, a commit, or a ref to fetch such as `refs/pull/7/head`.
        #[serde(rename = "ref")]
        #[key(named("ref"), defaults_to("the repository's `HEAD`"))]
        pub reference: Option<String>,
        /// How many commits of history to fetch. Later and other commits then cannot be looked up.
        #[key(above_zero, defaults_to("all history"))]
        pub depth: Option<u32>,
    }
}

section! {
    /// The `[steer]` section.
    pub struct Steer {
        /// Messages from `shotclock send`. `0` refuses them.
        #[key(needs(Ability::Session))]
        pub max: u32 = 10,
    }
}

impl Job {
    /// Whether anything stands between the end of the agent's turn and success.
    pub fn has_checks(&self) -> bool {
        self.checks_the_work() || self.checks_the_change()
    }

    /// Whether the job has a rule for which paths change.
    pub fn checks_the_change(&self) -> bool {
        let Validate { protect, only, require_change, .. } = &self.validate;
        !protect.is_empty() || !only.is_empty() || *require_change
    }

    /// The rules for paths do not count here, since an agent that has barely begun can meet them.
    pub fn checks_the_work(&self) -> bool {
        let Validate { command, script, hidden, .. } = &self.validate;
        self.report.is_some()
            || command.is_some()
            || script.is_some()
            || hidden.is_some()
            || self.review.is_some()
    }

    /// Whether a hook or a webhook is to hear of each request that waits for a person.
    pub fn announces_requests(&self) -> bool {
        self.hooks.on_approval.is_some()
            || self.notify.as_ref().is_some_and(|notify| notify.on.contains(&Occasion::Approval))
    }

    /// The report's name within the output folder, whether or not one is required.
    pub fn report_file(&self) -> PathBuf {
        match &self.report {
            Some(report) => report.file.clone(),
            None => Report::TEXT_FILE.into(),
        }
    }

    /// The longest that a run can take, part by part.
    pub fn worst_case(&self) -> Vec<(String, Duration)> {
        let mut parts = vec![("total".into(), self.limits.total.0), ("grace".into(), self.limits.grace.0)];
        if self.has_checks() {
            parts.push(("one judgement".into(), self.validate.timeout.0));
        }
        if self.validate.baseline == BaselineCheck::MustFail {
            parts.push(("validate.baseline".into(), self.validate.timeout.0));
        }
        if self.approvals.expects_a_person() {
            parts.push(("approvals.expires".into(), self.approvals.expires.0));
        }
        if let Some(wait) = self.limits.wait_for_quota.0 {
            parts.push(("wait_for_quota".into(), wait));
        }
        if self.checkout.is_some() {
            parts.push(("checkout".into(), self.hooks.timeout.0));
        }
        if self.deliver.branch.is_some() {
            // Once for the checks before the agent, and once for the delivery.
            parts.push(("deliver.branch".into(), self.hooks.timeout.0.saturating_mul(2)));
        }
        if let Some(setup) = &self.setup {
            parts.push(("setup.timeout".into(), setup.timeout.0));
        }
        if let Some(notify) = &self.notify {
            parts.push(("notify.timeout".into(), notify.timeout.0));
        }
        for hook in Hooks::ALL {
            if self.hooks.program(hook).is_some() {
                parts.push((format!("hooks.{hook}"), self.hooks.timeout.0));
            }
        }
        parts
    }

    /// The sum of [`Self::worst_case`].
    pub fn longest(&self) -> Duration {
        self.worst_case().into_iter().map(|(_, part)| part).sum()
    }

    /// The timeout of each request to `agent.url`. It is longer than a run can be, so every other limit comes first.
    pub fn transport_limit(&self) -> Duration {
        self.longest() + Duration::from_secs(60)
    }

    /// How long services have to get ready, for a program that has `limit` in all. They run out of time first, so
    /// that the message names the service.
    pub fn service_timeout(&self, limit: Duration) -> Duration {
        let own = self.setup.as_ref().map_or(SERVICE_TIMEOUT, |setup| setup.timeout.0);
        own.min(limit - limit / 5)
    }

    /// The folder that no other run may work in meanwhile.
    pub fn exclusive_workspace(&self) -> Option<&Path> {
        if self.sandbox.read_only_workspace || self.is_private() { None } else { self.workspace.as_deref() }
    }

    /// The lists of paths and globs, by their keys.
    pub fn path_lists(&self) -> [(&'static str, &[String]); 3] {
        [
            ("validate.protect", &self.validate.protect),
            ("validate.only", &self.validate.only),
            ("deliver.include", &self.deliver.include),
        ]
    }

    /// Calls `visit` with each file that the runner reads, and its key.
    pub fn for_each_file<E>(
        &mut self,
        mut visit: impl FnMut(&str, &mut PathBuf) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut visit_if_set =
            |key: &str, path: Option<&mut PathBuf>| path.map_or(Ok(()), |path| visit(key, path));
        visit_if_set("prompt_file", self.prompt_file.as_mut())?;
        for (section, agent) in self.agents_mut() {
            visit_if_set(&format!("{section}.script"), agent.script.as_mut())?;
            visit_if_set(&format!("{section}.instructions"), agent.instructions.as_mut())?;
        }
        visit_if_set("report.schema", self.report.as_mut().and_then(|report| report.schema.as_mut()))?;
        visit_if_set("review.rubric", self.review.as_mut().and_then(|review| review.rubric.as_mut()))
    }

    /// The programs that run on the host, by their keys.
    pub fn host_scripts_mut(&mut self) -> impl Iterator<Item = (&'static str, &mut PathBuf)> {
        let programs = [
            ("validate.script", self.validate.script.as_mut()),
            ("hooks.before", self.hooks.before.as_mut()),
            ("hooks.on_success", self.hooks.on_success.as_mut()),
            ("hooks.on_approval", self.hooks.on_approval.as_mut()),
            ("hooks.on_end", self.hooks.on_end.as_mut()),
        ];
        programs.into_iter().filter_map(|(key, path)| Some((key, path?)))
    }

    /// The job as a file that runs it again, less the keys in `left_out`. `${VARIABLE}`s stay unexpanded.
    pub fn to_toml(&self, left_out: &[&str]) -> Result<String, toml::ser::Error> {
        let mut written = toml::Table::try_from(self)?;
        for key in left_out {
            table::remove(&mut written, key);
        }
        toml::to_string(&written)
    }
}
