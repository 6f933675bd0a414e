//! Planning a job's fallbacks, and checking any agent that is to start later than the first.
//!
//! The first agent shows at once what it lacks. Another would only once the work was paid for.

use shotclock_agents::{Credential, SignIn, profile};
use shotclock_core::job::{Draft, Job, JobError, Login};

use super::checked::Plan;
use super::paths::find_on_path;

impl Plan {
    /// Plans each `[[fallback]]` entry. Every agent's secrets are then masked, and hidden from every other.
    pub(super) fn add_fallbacks(&mut self, draft: &Draft) -> Result<(), JobError> {
        for (index, entry) in self.job.fallback.clone().iter().enumerate() {
            let section = format!("fallback.{index}");
            let mut plan =
                Self::new(&self.job.fallback_draft(entry)).map_err(|error| draft.blame(&section, error))?;
            check(draft, &section, &plan, &self.job, self.sign_in.as_ref())?;

            plan.entry = Some(index);
            plan.job.fallback.clone_from(&self.job.fallback);
            plan.job_file.clone_from(&self.job_file);
            plan.sources.clone_from(&self.sources);
            if self.job.review.as_ref().is_some_and(|review| review.agent.is_some()) {
                plan.job.review.clone_from(&self.job.review);
                plan.review.clone_from(&self.review);
            }
            self.start_redacting_with(self.redactor().and(&plan.redactor()).into());
            self.credential_files.extend_from_slice(&plan.credential_files);
            self.fallbacks.insert(index, plan);
        }
        Ok(())
    }

    pub(crate) fn with_fallbacks(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(self.fallbacks.values())
    }

    /// Becomes the plan of `entry`, unless the job no longer has that.
    pub(crate) fn switch_to(&mut self, entry: usize) {
        let Some(mut next) = self.fallbacks.remove(&entry) else { return };
        next.fallbacks = std::mem::take(&mut self.fallbacks);
        next.credential_files = std::mem::take(&mut self.credential_files);
        next.start_redacting_with(self.redactor());
        *self = next;
    }
}

/// Checks `other`, the plan of the agent at `section` of `job`. `first` is how the job's first agent signs in.
pub(super) fn check(
    draft: &Draft,
    section: &str,
    other: &Plan,
    job: &Job,
    first: Option<&SignIn>,
) -> Result<(), JobError> {
    if let Some(sign_in) = &other.sign_in {
        check_provider(
            draft,
            section,
            other,
            job,
            first.is_some_and(|first| first.provider == sign_in.provider),
        )?;
        check_credential(draft, section, other, sign_in, first)?;
    }
    check_program(draft, section, job, &other.job)
}

/// Only the two models' names can show that an agent must not inherit the first one's server and key.
fn check_provider(
    draft: &Draft,
    section: &str,
    other: &Plan,
    job: &Job,
    is_shared: bool,
) -> Result<(), JobError> {
    let names_provider = job.agent.model.as_ref().is_some_and(|model| model.contains('/'));
    let is_cloud = job.agent.provider.is_some() || other.job.agent.provider.is_some();
    if is_shared || names_provider || is_cloud || other.job.agent.kind != job.agent.kind {
        return Ok(());
    }
    let problem = format!("`{section}` uses another provider, so name this one's too, as provider/model");
    Err(draft.mistake("agent.model", problem))
}

fn check_credential(
    draft: &Draft,
    section: &str,
    other: &Plan,
    sign_in: &SignIn,
    first: Option<&SignIn>,
) -> Result<(), JobError> {
    let lacks_one = |sign_in: &SignIn| matches!(sign_in.credential, Credential::None);
    let is_like_the_first = first.is_some_and(|first| {
        lacks_one(first) && first.provider == sign_in.provider && first.base_url == sign_in.base_url
    });
    let agent = &other.job.agent;
    if !lacks_one(sign_in) || agent.login == Some(Login::None) || agent.url.is_some() || is_like_the_first {
        return Ok(());
    }
    let variable = sign_in.provider.key_variables.first().copied().unwrap_or("its key");
    let problem = format!(
        "this agent has no key and no login; export {variable}, sign in with it, or set this to \"none\" if it needs neither"
    );
    Err(draft.mistake(&format!("{section}.login"), problem))
}

fn check_program(draft: &Draft, section: &str, job: &Job, other: &Job) -> Result<(), JobError> {
    let usual = profile(other.agent.kind).vendor.map(|vendor| vendor.program);
    let Some(program) = other.agent.command.first().map(String::as_str).or(usual) else { return Ok(()) };
    let may_come_later =
        job.setup.is_some() || job.hooks.before.is_some() || job.env.agent.contains_key("PATH");
    if may_come_later || find_on_path(program).is_some() {
        return Ok(());
    }
    let problem = format!("{program} was not found; install it, or name another program");
    Err(draft.mistake(&format!("{section}.command"), problem))
}
