//! From a draft to something that can start: everything a job names is found and read here, once.

mod login_tokens;
mod network;
mod paths;
mod secrets;
mod sign_in;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use shotclock_agents::SignIn;
use shotclock_agents::script::Script;
use shotclock_core::job::{Draft, Job, JobError, Kind, Login, Mode, PROMPT_BYTES};
use shotclock_store::redact::Redactor;

use self::login_tokens::Renewing;
pub(crate) use self::network::{GATEWAY_PORT, Reach};
pub(crate) use self::paths::is_executable;
pub use self::paths::{find_on_path, with_home};
pub use self::secrets::redactor;
use self::sign_in::login_file;
pub use self::sign_in::{host_key, host_login, usual_provider};
use crate::env;
use crate::report::{ReportRules, SCHEMA_BYTES};
use shotclock_store::text_file;

#[derive(Debug)]
pub struct Plan {
    /// With absolute paths, and with the prompt's text in it.
    pub job: Job,
    pub warnings: Vec<String>,
    pub sign_in: Option<SignIn>,
    secrets: Mutex<Renewing>,
    pub(crate) derived: Vec<&'static str>,
    pub(crate) reach: Reach,
    /// The text of `agent.instructions`.
    pub(crate) instructions: Option<String>,
    pub(crate) job_file: Option<PathBuf>,
    pub(crate) report: Option<Arc<ReportRules>>,
}

impl Plan {
    /// The job for a later runner, which must sign in as this one did or not at all.
    pub(crate) fn to_resume_from(&self) -> Job {
        let mut job = self.job.clone();
        if let Some(sign_in) = self.sign_in.as_ref().filter(|_| job.agent.url.is_none()) {
            (job.agent.login, job.agent.base_url) = (Some(sign_in.login()), sign_in.base_url.clone());
        }
        job
    }

    pub(crate) fn login(&self) -> Option<Login> {
        self.sign_in.as_ref().map(SignIn::login)
    }

    /// The file that holds the host's login, if the agent uses that.
    pub(crate) fn login_file(&self) -> Option<PathBuf> {
        login_file(&self.job, self.sign_in.as_ref()?)
    }

    /// For the secrets that there are now.
    pub fn redactor(&self) -> Arc<Redactor> {
        let mut secrets = self.secrets.lock().unwrap_or_else(PoisonError::into_inner);
        self.login_file().iter().for_each(|file| secrets.learn_from(file));
        secrets.redactor.clone()
    }

    pub fn new(draft: &Draft) -> Result<Self, JobError> {
        let (mut job, mut warnings) = draft.settle()?;
        paths::resolve(draft, &mut job)?;
        let read = |key, path: &PathBuf, most| {
            text_file::read(path, most)
                .map_err(|error| draft.mistake(key, format!("cannot read {}: {error}", path.display())))
        };

        let prompt_key = if job.prompt_file.is_some() { "prompt_file" } else { "prompt" };
        if let Some(path) = job.prompt_file.take() {
            job.prompt = read(prompt_key, &path, PROMPT_BYTES)?;
        }
        if job.prompt.trim().is_empty() {
            return Err(draft.mistake(prompt_key, "the prompt is empty; say what the agent is to do"));
        }
        if job.prompt.len() > PROMPT_BYTES {
            return Err(draft.mistake(
                prompt_key,
                "the prompt is larger than 16 MiB; put the bulk in a file in the workspace",
            ));
        }
        if let Some(path) = &job.agent.script {
            Script::parse(path, &read("agent.script", path, text_file::JOB_BYTES)?)?;
        }
        let instructions = job
            .agent
            .instructions
            .as_ref()
            .map(|path| read("agent.instructions", path, text_file::JOB_BYTES))
            .transpose()?;
        let mut report = None;
        if let Some(wanted) = &job.report {
            let schema =
                wanted.schema.as_ref().map(|path| read("report.schema", path, SCHEMA_BYTES)).transpose()?;
            report = Some(Arc::new(
                ReportRules::new(schema).map_err(|problem| draft.mistake("report.schema", problem))?,
            ));
        }
        env::check(draft, &job)?;
        let sign_in = sign_in::resolve(draft, &job)?;
        if job.sandbox.mode == Mode::Files
            && job.agent.kind != Kind::Codex
            && sign_in.as_ref().is_some_and(|sign_in| sign_in.login() == Login::Host)
        {
            warnings.push("in sandbox mode `files` the agent cannot renew the host's login when it expires; prefer a key".into());
        }
        let reach = Reach::of(draft, &job, sign_in.as_ref())?;
        warnings.extend(secrets::check(draft, &job)?);
        let secrets = Renewing::new(redactor(&job, sign_in.as_ref()).into()).into();
        let job_file = draft.file().and_then(|path| paths::locate(path).ok());
        Ok(Self {
            job,
            warnings,
            sign_in,
            secrets,
            derived: draft.derived_keys(),
            reach,
            instructions,
            job_file,
            report,
        })
    }
}
