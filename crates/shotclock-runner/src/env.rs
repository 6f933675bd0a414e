//! The environments of the agent, its check and the host scripts.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;

use shotclock_core::job::template::{self, RUNNER_PREFIX};
use shotclock_core::job::{Draft, Job, JobError, Mode};

use crate::context::Context;

pub(crate) type Env = Vec<(OsString, OsString)>;

pub(crate) const OUTPUT_DIR: &str = "SHOTCLOCK_OUTPUT_DIR";
pub(crate) const REPORT: &str = "SHOTCLOCK_REPORT";
pub(crate) const DEADLINE: &str = "SHOTCLOCK_DEADLINE";
const USUAL_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// What the agent inherits from the host: who and where it is, how to reach the network, and where the
/// toolchains are.
#[rustfmt::skip]
pub(crate) const INHERITED: &[&str] = &[
    "PATH", "HOME", "USER", "LOGNAME", "TMPDIR", "TZ", "LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "CI",
    "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy",
    "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO",
    "CARGO_HOME", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "GOROOT", "GOPATH", "GOMODCACHE", "JAVA_HOME", "NVM_DIR",
    "PYENV_ROOT", "PYENV_VERSION", "VIRTUAL_ENV", "CONDA_PREFIX", "RBENV_ROOT", "GEM_HOME", "GEM_PATH", "DOTNET_ROOT",
    "LD_LIBRARY_PATH", "PKG_CONFIG_PATH",
];

/// Only bash and zsh can be made to read the new deadline, and cron sets `SHELL` to neither.
pub(crate) fn shell() -> String {
    let is_fit = |shell: &String| {
        ["/bash", "/zsh"].iter().any(|name| shell.ends_with(name)) && Path::new(shell).exists()
    };
    host_variable("SHELL").into_iter().chain(["/bin/bash".into()]).find(is_fit).unwrap_or("/bin/sh".into())
}

/// The value that holds.
pub(crate) fn lookup<'a>(env: &'a Env, name: &str) -> Option<&'a OsStr> {
    env.iter().rfind(|(set, _)| set == name).map(|(_, value)| value.as_os_str())
}

pub(crate) fn host_variable(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

/// What the runner last announced.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Announcement {
    pub iteration: u32,
    pub deadline: i64,
    pub timeout_seconds: u64,
}

/// The runner's own variables.
#[derive(Clone, Debug)]
pub(crate) struct Facts(Vec<(&'static str, String)>);

impl Facts {
    pub fn new(
        run: &str,
        announced: Announcement,
        workspace: &Path,
        output: &Path,
        report_file: &Path,
    ) -> Self {
        Self(vec![
            ("SHOTCLOCK_RUN", run.into()),
            ("SHOTCLOCK_ITERATION", announced.iteration.to_string()),
            (DEADLINE, announced.deadline.to_string()),
            ("SHOTCLOCK_TIMEOUT_SECONDS", announced.timeout_seconds.to_string()),
            ("SHOTCLOCK_WORKSPACE", workspace.display().to_string()),
            (OUTPUT_DIR, output.display().to_string()),
            (REPORT, output.join(report_file).display().to_string()),
        ])
    }

    fn expand(&self, template: &str) -> Result<String, String> {
        let own = |name: &str| self.0.iter().find(|(own, _)| *own == name).map(|(_, value)| value.clone());
        template::expand(template, |name| own(name).or_else(|| host_variable(name)))
    }

    /// These variables and the job's `templates`, which [`check`] has seen to expand.
    fn with<'a>(
        &self,
        templates: impl IntoIterator<Item = (&'a String, &'a String)>,
    ) -> Vec<(String, String)> {
        let set = templates
            .into_iter()
            .map(|(name, template)| (name.clone(), self.expand(template).unwrap_or_default()));
        set.chain(self.0.iter().map(|(name, value)| (name.to_string(), value.clone()))).collect()
    }

    /// The variables that move with the deadline.
    pub fn moving(&self, templates: &BTreeMap<String, String>) -> Vec<(String, String)> {
        self.with(templates.iter().filter(|(_, template)| template.contains(RUNNER_PREFIX)))
    }
}

/// Refuses a job that needs a variable which is not set.
pub(crate) fn check(draft: &Draft, job: &Job) -> Result<(), JobError> {
    if let Some(name) = job.env.pass.iter().find(|name| std::env::var_os(name).is_none()) {
        return Err(draft.mistake("env.pass", format!("the variable {name} is not set; export it first")));
    }
    let nowhere = Path::new("");
    let facts = Facts::new("", Announcement::default(), nowhere, nowhere, nowhere);
    for (side, templates) in [("agent", &job.env.agent), ("host", &job.env.host)] {
        for (name, template) in templates {
            let is_a_servers = |word: &&str| word.starts_with(RUNNER_PREFIX) && word.ends_with("_TOKEN");
            let checked = match template
                .split("${")
                .skip(1)
                .filter_map(|rest| rest.split('}').next())
                .find(is_a_servers)
            {
                Some(token) => Err(format!("{token} is not for a job to hand on")),
                None if template.contains('\0') => Err("a variable cannot hold a NUL".into()),
                None => facts.expand(template),
            };
            checked.map_err(|problem| draft.mistake(&format!("env.{side}.{name}"), problem))?;
        }
    }
    Ok(())
}

/// An allow-list of the host's variables, then `defaults`, then the job's own, with `tools` first on the `PATH`.
pub(crate) fn confined(job: &Job, facts: &Facts, defaults: &[(&str, String)], tools: &Path) -> Env {
    let from_host = |name: &str| Some((OsString::from(name), std::env::var_os(name)?));
    let mut env: Env = INHERITED.iter().copied().filter_map(from_host).collect();
    env.push(("SHELL".into(), shell().into()));
    env.extend(defaults.iter().map(|(name, value)| (name.into(), value.into())));
    env.extend(job.env.pass.iter().filter_map(|name| from_host(name)));
    env.extend(facts.with(&job.env.agent).into_iter().map(|(name, value)| (name.into(), value.into())));

    let rest = lookup(&env, "PATH").unwrap_or(USUAL_PATH.as_ref());
    env.push(("PATH".into(), [tools.as_os_str(), rest].join(":".as_ref())));
    env
}

/// The host's environment, less the folders on its `PATH` where a confined agent could put a program,
/// such as those of a virtualenv in the workspace.
pub(crate) fn of_the_host(context: &Context) -> Env {
    let (mut env, sandbox): (Env, _) = (std::env::vars_os().collect(), &context.plan.job.sandbox);
    let writable: Vec<_> =
        sandbox.write.iter().chain([&context.workspace]).flat_map(|path| path.canonicalize()).collect();
    let is_the_agents = |folder: &Path| {
        let mut existing = folder.ancestors().flat_map(Path::canonicalize);
        folder.is_relative() || existing.any(|real| writable.iter().any(|root| real.starts_with(root)))
    };
    if let Some((_, path)) = env.iter_mut().find(|(name, _)| name == "PATH" && sandbox.mode != Mode::None) {
        let kept = std::env::split_paths(path).filter(|folder| !is_the_agents(folder));
        // An empty one would stand for the current folder.
        *path = std::env::join_paths(kept).ok().filter(|kept| !kept.is_empty()).unwrap_or(USUAL_PATH.into());
    }
    env
}

/// That, `env.host` and the runner's variables.
pub(crate) fn trusted(context: &Context, facts: &Facts) -> Env {
    let own =
        facts.with(&context.plan.job.env.host).into_iter().map(|(name, value)| (name.into(), value.into()));
    of_the_host(context).into_iter().chain(own).collect()
}
