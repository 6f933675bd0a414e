//! The variables that a job may use: the host's, and those that the runner sets.

use shotclock_core::job::template::{self, RUNNER_PREFIX};
use shotclock_core::job::{Draft, Job, JobError};

pub(crate) const RUN: &str = "SHOTCLOCK_RUN";
pub(crate) const ITERATION: &str = "SHOTCLOCK_ITERATION";
pub(crate) const DEADLINE: &str = "SHOTCLOCK_DEADLINE";
pub(crate) const TIMEOUT_SECONDS: &str = "SHOTCLOCK_TIMEOUT_SECONDS";
pub(crate) const WORKSPACE: &str = "SHOTCLOCK_WORKSPACE";
pub(crate) const OUTPUT_DIR: &str = "SHOTCLOCK_OUTPUT_DIR";
/// Only host scripts have this one.
pub(crate) const PATCH: &str = "SHOTCLOCK_PATCH";
/// The variable that says where the report goes.
pub const REPORT: &str = "SHOTCLOCK_REPORT";
const SET_BY_THE_RUNNER: [&str; 7] =
    [RUN, ITERATION, DEADLINE, TIMEOUT_SECONDS, WORKSPACE, OUTPUT_DIR, REPORT];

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

pub(crate) fn host_variable(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

/// Refuses a job that needs a variable which is not set.
pub(super) fn check(draft: &Draft, job: &Job) -> Result<(), JobError> {
    for name in &job.env.pass {
        if std::env::var_os(name).is_none() {
            return Err(draft.mistake("env.pass", format!("the variable {name} is not set; export it first")));
        }
    }
    for (side, templates) in [("agent", &job.env.agent), ("host", &job.env.host)] {
        for (name, template) in templates {
            check_template(draft, &format!("env.{side}.{name}"), template)?;
        }
    }
    Ok(())
}

fn check_template(draft: &Draft, key: &str, text: &str) -> Result<(), JobError> {
    for rest in text.split("${").skip(1) {
        let name = rest.split('}').next().unwrap_or_default();
        if name.starts_with(RUNNER_PREFIX) && name.ends_with("_TOKEN") {
            return Err(draft.mistake(key, format!("{name} is not for a job to hand on")));
        }
    }
    if text.contains('\0') {
        return Err(draft.mistake(key, "a variable cannot hold a NUL"));
    }
    let value_of = |name: &str| {
        if SET_BY_THE_RUNNER.contains(&name) { Some(String::new()) } else { host_variable(name) }
    };
    template::substitute(text, value_of).map_err(|error| draft.mistake(key, error))?;
    Ok(())
}
