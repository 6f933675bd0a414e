//! Checking each item's job before any starts.

use std::collections::{BTreeSet, HashSet};
use std::hash::{BuildHasher, RandomState};

use shotclock_agents::profile;
use shotclock_core::batch::Lane;
use shotclock_core::job::{Agent, Deliver, Draft, Job, JobError, Login};

use crate::plan::{Inputs, Plan};

#[derive(Default)]
pub struct Checker {
    hasher: RandomState,
    /// The settings with which an agent has been found able to sign in. To load a cloud's credentials may take seconds.
    signed_in: HashSet<u64>,
    branches: HashSet<u64>,
    pub warnings: BTreeSet<String>,
}

impl Checker {
    /// Checks a job that is to run on this machine.
    pub fn check(&mut self, draft: &Draft) -> Result<Lane, JobError> {
        let Inputs { job, warnings, .. } = Inputs::read(draft)?;
        self.warnings.extend(warnings);
        let Job { agent, fallback, review, env, sandbox, notify, setup, .. } = &job;
        let settings = format!("{:?}", (agent, fallback, review, env, sandbox, notify, setup));
        if self.signed_in.insert(self.hasher.hash_one(settings)) {
            self.warnings.extend(Plan::new(draft)?.warnings);
        }
        let mut lane = self.check_for_elsewhere(draft, &job)?;
        lane.folder = job.exclusive_workspace().map(|folder| folder.display().to_string());
        Ok(lane)
    }

    /// Checks what can be known of `job` without its machine.
    pub fn check_for_elsewhere(&mut self, draft: &Draft, job: &Job) -> Result<Lane, JobError> {
        if let Some(branch) = &job.deliver.branch
            && Deliver::with_run(branch, "") == *branch
        {
            let repository = (job.checkout.as_ref().map(|checkout| &checkout.url), &job.workspace);
            if !self.branches.insert(self.hasher.hash_one((repository, branch))) {
                let problem =
                    format!("another run of the batch makes {branch:?} there too; put {{{{run}}}} in it");
                return Err(draft.mistake("deliver.branch", problem));
            }
        }
        Ok(Lane { provider: provider_of(&job.agent), folder: None })
    }
}

/// What `agent` shares its quota and its sign-in with, as far as the job says.
fn provider_of(agent: &Agent) -> String {
    let Some(vendor) = profile(agent.kind).vendor else {
        let script = agent.script.as_ref().and_then(|path| Some(path.file_name()?.display().to_string()));
        let program = agent.url.clone().or(script).or_else(|| agent.command.first().cloned());
        return format!("{} {}", agent.kind, program.unwrap_or_default());
    };
    let mut name = match (agent.provider, vendor.provider_of(agent)) {
        (Some(cloud), _) => cloud.to_string(),
        (None, Some(provider)) => provider.name.into(),
        (None, None) => agent.kind.to_string(),
    };
    name.extend(agent.base_url.as_ref().map(|url| format!(" at {url}")));
    name.extend(agent.api_key_env.as_ref().map(|variable| format!(" with {variable}")));
    name.extend((agent.login == Some(Login::Host)).then_some(" with the host's login"));
    name
}
