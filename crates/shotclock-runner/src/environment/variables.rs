//! The environment variables of the agent, its check and the host scripts.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use shotclock_core::batch::Membership;
use shotclock_core::job::template::{self, RUNNER_PREFIX};
use shotclock_core::job::{Job, Mode};
use shotclock_workspace::Env;

use crate::plan::variables::{self as names, INHERITED, host_variable};

const USUAL_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// Variables that the runner gives a program unless the job sets them otherwise.
pub(crate) type Defaults = Vec<(&'static str, String)>;

/// The iteration and the deadline that the runner last announced. All are zero before the first.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Announcement {
    pub iteration: u32,
    /// In Unix seconds.
    pub deadline: i64,
    pub timeout_seconds: u64,
}

impl Announcement {
    /// For a runner that has announced nothing yet, of a run that has begun this many `iterations`.
    pub fn resuming(iterations: u32) -> Self {
        Self { iteration: iterations, ..Self::default() }
    }
}

/// The `SHOTCLOCK_` variables that the runner sets.
#[derive(Clone, Debug)]
pub(crate) struct RunVariables {
    own: Vec<(&'static str, String)>,
    /// A row's values, which never change during a run.
    of_item: Vec<(String, String)>,
}

impl RunVariables {
    /// `output` is the output folder as the program is to see it.
    pub fn new(
        run: &str,
        announced: Announcement,
        workspace: &Path,
        output: &Path,
        report_file: &Path,
    ) -> Self {
        let own = vec![
            (names::RUN, run.into()),
            (names::ITERATION, announced.iteration.to_string()),
            (names::DEADLINE, announced.deadline.to_string()),
            (names::TIMEOUT_SECONDS, announced.timeout_seconds.to_string()),
            (names::WORKSPACE, workspace.display().to_string()),
            (names::OUTPUT_DIR, output.display().to_string()),
            (names::REPORT, output.join(report_file).display().to_string()),
        ];
        Self { own, of_item: Vec::new() }
    }

    pub fn with_item(mut self, membership: Option<&Membership>) -> Self {
        self.of_item.extend(membership.into_iter().flat_map(|membership| membership.item.variables()));
        self
    }

    /// Adds what only host scripts have.
    pub fn with_patch(mut self, patch: &Path) -> Self {
        self.own.push((names::PATCH, patch.display().to_string()));
        self
    }

    /// These variables, after those of `templates` that may change with them.
    pub fn with_dependents(&self, templates: &BTreeMap<String, String>) -> Vec<(String, String)> {
        self.with(templates.iter().filter(|(_, template)| template.contains(RUNNER_PREFIX)))
    }

    /// Adds the job's `templates`, and then these variables.
    pub fn add_to(&self, env: &mut Env, templates: &BTreeMap<String, String>) {
        for (name, value) in self.with(templates).into_iter().chain(self.of_item.clone()) {
            env.push((name.into(), value.into()));
        }
    }

    fn with<'a>(
        &self,
        templates: impl IntoIterator<Item = (&'a String, &'a String)>,
    ) -> Vec<(String, String)> {
        let mut variables = Vec::new();
        for (name, text) in templates {
            // The plan has seen that every template expands.
            let value = template::substitute(text, |name| self.value_of(name)).unwrap_or_default();
            variables.push((name.clone(), value));
        }
        for (name, value) in &self.own {
            variables.push((name.to_string(), value.clone()));
        }
        variables
    }

    fn value_of(&self, name: &str) -> Option<String> {
        match self.own.iter().find(|(own, _)| *own == name) {
            Some((_, value)) => Some(value.clone()),
            None => host_variable(name),
        }
    }
}

/// The agent's shell. Only bash and zsh can be made to read a new deadline, and cron sets `SHELL` to neither.
pub(super) fn shell() -> String {
    for shell in host_variable("SHELL").into_iter().chain(["/bin/bash".into()]) {
        if (shell.ends_with("/bash") || shell.ends_with("/zsh")) && Path::new(&shell).exists() {
            return shell;
        }
    }
    "/bin/sh".into()
}

/// The value of `name` that holds in `env`.
pub(super) fn lookup<'a>(env: &'a Env, name: &str) -> Option<&'a OsStr> {
    let (_, value) = env.iter().rfind(|(set, _)| set == name)?;
    Some(value)
}

/// An allow-list of the host's variables, then `defaults`, then the job's own, with `tools` first on the `PATH`.
pub(super) fn for_guest(job: &Job, run: &RunVariables, defaults: &Defaults, tools: &Path) -> Env {
    let mut env = Env::new();
    for name in INHERITED {
        inherit(&mut env, name);
    }
    env.push(("SHELL".into(), shell().into()));
    for (name, value) in defaults {
        env.push((name.into(), value.into()));
    }
    for name in &job.env.pass {
        inherit(&mut env, name);
    }
    run.add_to(&mut env, &job.env.agent);
    let rest = lookup(&env, "PATH").unwrap_or(USUAL_PATH.as_ref());
    env.push(("PATH".into(), [tools.as_os_str(), rest].join(":".as_ref())));
    env
}

fn inherit(env: &mut Env, name: &str) {
    if let Some(value) = std::env::var_os(name) {
        env.push((name.into(), value));
    }
}

/// The host's environment, less the folders on its `PATH` where a confined agent could put a program,
/// such as those of a virtualenv in the workspace.
pub(crate) fn for_host(job: &Job, workspace: &Path) -> Env {
    let env: Env = std::env::vars_os().collect();
    if job.sandbox.mode == Mode::None {
        return env;
    }
    let mut writable: Vec<PathBuf> = job.sandbox.write.iter().flat_map(|path| path.canonicalize()).collect();
    writable.extend(workspace.canonicalize());
    without_programs_from(&writable, env)
}

/// `env` with no folder on its `PATH` that is relative or lies in one of `writable`.
pub(crate) fn without_programs_from(writable: &[PathBuf], mut env: Env) -> Env {
    let is_writable = |folder: &Path| {
        let mut existing = folder.ancestors().flat_map(Path::canonicalize);
        folder.is_relative() || existing.any(|real| writable.iter().any(|root| real.starts_with(root)))
    };
    if let Some((_, path)) = env.iter_mut().find(|(name, _)| name == "PATH") {
        let kept = std::env::join_paths(std::env::split_paths(path).filter(|folder| !is_writable(folder)));
        *path = match kept {
            // An empty `PATH` would stand for the current folder.
            Ok(kept) if !kept.is_empty() => kept,
            _ => USUAL_PATH.into(),
        };
    }
    env
}
