//! From a draft to a job: every check and default that needs no file system.

use std::path::{Component, Path};
use std::time::Duration;

use toml::{Table, Value};

use super::keys::{self, Form};
use super::template::{self, RUNNER_PREFIX};
use super::{Ability, Draft, Job, JobError, Kind, Mode, Report};
use crate::time::{Allowance, Period};

impl Draft {
    /// The job, and warnings about what had to be adjusted. Paths are still as they were written.
    pub fn settle(&self) -> Result<(Job, Vec<String>), JobError> {
        let known = self.known_keys(&self.table, "")?;
        self.check_required()?;
        let mut job: Job = serde_path_to_error::deserialize(known).map_err(|error| {
            let path = error.path().to_string();
            self.mistake(path.split('[').next().unwrap_or_default(), error.inner().message())
        })?;
        // An ACP agent that has a preset can honour more with it.
        let preset = job.agent.command.first().and_then(|program| Kind::preset_for(program));
        if let (Kind::Acp, Some(preset)) = (job.agent.kind, preset)
            && (self.check_abilities(Kind::Acp).is_err() || job.agent.api_key_env.is_some())
        {
            job.agent.kind = preset;
        }
        self.check_abilities(job.agent.kind)?;
        self.check_agent(&job)?;
        self.check_rules(&job)?;
        self.check_limits(&job)?;
        self.check_paths(&job)?;
        self.check_env(&job)?;
        if job.sandbox.read_only_workspace && job.sandbox.mode == Mode::None {
            return Err(self.mistake(
                "sandbox.read_only_workspace",
                "this takes a sandbox; remove it or `sandbox.mode`",
            ));
        }
        let warnings = self.fill_defaults(&mut job);
        Ok((job, warnings))
    }

    /// A copy of `table` that is ready to deserialize, or the first key in it that is not understood.
    fn known_keys(&self, table: &Table, prefix: &str) -> Result<Table, JobError> {
        let mut known = Table::new();
        for (leaf, value) in table {
            let name = format!("{prefix}{leaf}");
            let value = match (keys::find(&name).map(|key| key.form), value) {
                (Some(Form::Word), Value::String(word)) => word.trim().to_lowercase().into(),
                (Some(_), _) => value.clone(),
                (None, Value::Table(section)) if keys::is_section(&name) => {
                    let section = self.known_keys(section, &format!("{name}."))?;
                    if section.is_empty() && !matches!(leaf.as_str(), "report" | "checkout") {
                        continue;
                    }
                    section.into()
                }
                (None, _) if keys::is_section(&name) => {
                    return Err(self.mistake(
                        &name,
                        format!("this is a section; write `[{name}]` and put its keys below"),
                    ));
                }
                (None, _) => {
                    return Err(
                        self.mistake(&name, format!("unknown key; did you mean `{}`?", keys::nearest(&name)))
                    );
                }
            };
            known.insert(leaf.clone(), value);
        }
        Ok(known)
    }

    fn check_required(&self) -> Result<(), JobError> {
        let kinds = Kind::ALL.map(|kind| kind.to_string()).join(", ");
        let (key, problem) = match (self.kind(), self.get("agent.kind")) {
            (None, None) => {
                ("agent.kind", format!("no agent is named; pass --agent or set it to one of {kinds}"))
            }
            (None, Some(kind)) => ("agent.kind", format!("{kind} is not supported; choose one of {kinds}")),
            _ if !self.has("prompt") && !self.has("prompt_file") => {
                ("prompt", "there is no prompt; pass -p TEXT, or set `prompt` or `prompt_file`".into())
            }
            _ if self.has("prompt") && self.has("prompt_file") => {
                ("prompt_file", "`prompt` is set too; keep one".into())
            }
            _ if self.has("workspace") && self.has("checkout") => {
                ("workspace", "`[checkout]` is set too; keep one".into())
            }
            (Some(Kind::Command), _)
                if self.get("agent.command").is_none_or(|c| c.as_array().is_some_and(Vec::is_empty)) =>
            {
                (
                    "agent.command",
                    "a `command` agent needs a program; set it to a list such as [\"my-agent\"]".into(),
                )
            }
            (Some(Kind::Acp), _) if self.has("agent.command") == self.has("agent.url") => (
                "agent.command",
                "an `acp` agent needs either this or `agent.url`; opencode, gemini and claude-acp are kinds of their own".into(),
            ),
            (Some(Kind::Script), _) if !self.has("agent.script") => {
                ("agent.script", "a `script` agent needs a file of steps; `shotclock init` writes one".into())
            }
            _ => return Ok(()),
        };
        Err(self.mistake(key, problem))
    }

    fn check_limits(&self, job: &Job) -> Result<(), JobError> {
        let limits = &job.limits;
        let zero = |allowance: Allowance| allowance.0 == Some(Duration::ZERO);
        let must_be_positive = [
            ("limits.total", limits.total.0.is_zero()),
            ("limits.iteration", zero(limits.iteration)),
            ("limits.first_byte", zero(limits.first_byte)),
            ("limits.idle", zero(limits.idle)),
            ("limits.tool", zero(limits.tool)),
            ("limits.background", zero(limits.background)),
            ("limits.provider", zero(limits.provider)),
            ("limits.cost_usd", limits.cost_usd.is_some_and(|cost| !(cost > 0.0 && cost.is_finite()))),
            ("limits.tokens", limits.tokens == Some(0)),
            ("limits.output", limits.output.0 == 0),
            ("validate.max_iterations", job.validate.max_iterations == 0),
            ("validate.timeout", job.validate.timeout.0.is_zero()),
            ("hooks.timeout", job.hooks.timeout.0.is_zero()),
        ];
        if let Some((key, _)) = must_be_positive.iter().find(|(_, violated)| *violated) {
            return Err(self.mistake(key, "must be above zero"));
        }
        if limits.repeats == 1 {
            return Err(self.mistake(
                "limits.repeats",
                "1 would stop the first call; give 2 or more, or 0 for no limit",
            ));
        }
        if limits.wraps_up_at_once() && self.has_own("limits.wrap_up") {
            let problem =
                format!("leaves no time to work in a budget of {}; shorten it", Period(limits.budget()));
            return Err(self.mistake("limits.wrap_up", problem));
        }
        Ok(())
    }

    fn check_paths(&self, job: &Job) -> Result<(), JobError> {
        let stays_inside = |path: &Path| {
            path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
        };
        if job.report.as_ref().is_some_and(|report| !stays_inside(&report.file)) {
            return Err(
                self.mistake("report.file", "must be a name inside the output folder, such as \"report.md\"")
            );
        }
        if let Some(path) = job.validate.protect.iter().find(|path| !stays_inside(path)) {
            return Err(self.mistake(
                "validate.protect",
                format!("{path:?} must be relative to the workspace and inside it"),
            ));
        }
        if job.validate.command.as_ref().is_some_and(|command| command.trim().is_empty()) {
            return Err(self.mistake(
                "validate.command",
                "an empty check would always pass; give a command or remove it",
            ));
        }
        Ok(())
    }

    fn check_env(&self, job: &Job) -> Result<(), JobError> {
        let passed = job.env.pass.iter().map(|name| ("env.pass".to_owned(), name));
        let set =
            [("agent", &job.env.agent), ("host", &job.env.host)].into_iter().flat_map(|(side, variables)| {
                variables.keys().map(move |name| (format!("env.{side}.{name}"), name))
            });
        for (key, name) in passed.chain(set) {
            if name.starts_with(RUNNER_PREFIX) {
                return Err(
                    self.mistake(&key, format!("{RUNNER_PREFIX} names belong to the runner; rename {name}"))
                );
            }
            if !template::is_name(name) {
                return Err(self
                    .mistake(&key, format!("{name:?} is not a variable's name; use letters, digits and _")));
            }
        }
        Ok(())
    }

    /// The keys that take their values from `limits.total`, and so must be worked out anew if that changes.
    pub fn derived_keys(&self) -> Vec<&'static str> {
        ["limits.idle", "limits.wrap_up", "validate.min_remaining"]
            .into_iter()
            .filter(|key| !self.has(key))
            .collect()
    }

    fn fill_defaults(&self, job: &mut Job) -> Vec<String> {
        let tenth = |whole: Duration| {
            let millis = (whole / 10).min(Duration::from_mins(5)).as_millis();
            Allowance(Some(Duration::from_millis(millis as u64)))
        };
        let (total, limits) = (job.limits.total.0, &mut job.limits);
        if !self.has("validate.min_remaining") {
            job.validate.min_remaining = tenth(total);
        }
        if !self.has("limits.wrap_up") || limits.wraps_up_at_once() {
            limits.wrap_up = tenth(limits.budget());
        }
        if job.agent.kind == Kind::Command {
            let silent_by_right =
                [("limits.first_byte", &mut limits.first_byte), ("limits.idle", &mut limits.idle)];
            let unset = silent_by_right.into_iter().filter(|(key, _)| !self.has(key)).map(|(_, clock)| clock);
            for clock in unset.chain([
                &mut limits.tool,
                &mut limits.background,
                &mut limits.provider,
                &mut limits.wrap_up,
            ]) {
                *clock = Allowance(None);
            }
            (limits.repeats, job.steer.max) = (0, 0);
        }
        if let Some(report) = job.report.as_mut().filter(|report| report.file.file_name().is_none()) {
            report.file = Report::default_file(report.schema.is_some());
        }

        let mut warnings = Vec::new();
        if job.sandbox.mode != Mode::Full && !job.sandbox.allow_hosts.is_empty() {
            warnings.push(format!(
                "sandbox.allow_hosts limits nothing: in mode `{}` the network is open",
                job.sandbox.mode
            ));
        }
        if job.approvals.gates() && !job.agent.kind.can(Ability::SubmitsAll) {
            warnings.push(format!(
                "the approval rules see only the calls that this `{}` agent chooses to ask about",
                job.agent.kind
            ));
        }
        if limits.idle.0.is_some_and(|idle| idle >= total) {
            let halved = Allowance(Some(total / 2));
            if self.has("limits.idle") {
                warnings.push(format!(
                    "limits.idle ({}) is not below limits.total ({}); using {halved}",
                    limits.idle, limits.total
                ));
            }
            limits.idle = halved;
        }
        warnings
    }
}
