//! The job for a later runner, whose agents must sign in as they did under this one, or not at all.

use shotclock_agents::{Credential, SignIn};
use shotclock_core::job::{Agent, Job, OtherAgent};

use super::checked::Plan;

impl Plan {
    pub(crate) fn job_to_resume_from(&self) -> Job {
        let mut job = self.job.clone();
        if let Some(sign_in) = self.sign_in.as_ref().filter(|_| job.agent.url.is_none()) {
            job.agent.login = Some(sign_in.login());
            job.agent.base_url.clone_from(&sign_in.base_url);
        }
        for (index, plan) in &self.fallbacks {
            pin_sign_in(&mut job.fallback[*index].agent, &job.agent, plan.sign_in.as_ref());
        }
        if let (Some(plan), Some(reviewer)) =
            (&self.review, job.review.as_mut().and_then(|review| review.agent.as_mut()))
        {
            pin_sign_in(reviewer, &job.agent, plan.sign_in.as_ref());
        }
        for sign_in in self.with_fallbacks().filter_map(|plan| plan.sign_in.as_ref()) {
            if let Credential::Cloud(cloud) = &sign_in.credential {
                job.env.agent.extend(cloud.variables.iter().cloned());
            }
        }
        job
    }
}

/// What `agent` inherits stays inherited. A resume may change the first one's server and key, and the new key must not
/// go to the old server.
fn pin_sign_in(agent: &mut OtherAgent, first: &Agent, sign_in: Option<&SignIn>) {
    let Some(sign_in) = sign_in.filter(|_| agent.own.url.is_none()) else { return };
    if !agent.may_inherit(first, "base_url") {
        agent.own.base_url.clone_from(&sign_in.base_url);
    }
    if !agent.may_inherit(first, "login") {
        agent.own.login = Some(sign_in.login());
    }
}
