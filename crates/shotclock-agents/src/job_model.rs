//! The model that a job names, for agents that can use any provider and would choose one themselves.

use std::fmt;

use shotclock_core::agent::Failure;
use shotclock_core::outcome::Reason;

use crate::launch::Setup;
use crate::translate::failure;

/// The only provider that the agent may use, and the model if the job names one.
#[derive(Clone, Debug)]
pub(crate) struct JobModel {
    pub provider: String,
    pub id: Option<String>,
}

impl JobModel {
    /// From `agent.model`, as `provider/model`. Without that form, the provider is the one that is signed in to.
    pub fn of(setup: &Setup<'_>) -> Option<Self> {
        let sign_in = setup.sign_in?;
        let model = setup.job.agent.model.as_deref();
        Some(match model.and_then(|model| model.split_once('/')) {
            Some((provider, id)) => Self { provider: provider.into(), id: Some(id.into()) },
            None => Self { provider: sign_in.provider.name.into(), id: model.map(String::from) },
        })
    }

    /// Whether the job allows `model`, which is given as `provider/model`.
    pub fn allows(&self, model: &str) -> bool {
        let Some((provider, id)) = model.split_once('/') else { return false };
        provider == self.provider && self.id.as_deref().is_none_or(|wanted| wanted == id)
    }

    /// The failure of a session that is on `actual` instead.
    pub fn mismatch(&self, actual: &str) -> Failure {
        let message = format!(
            "the agent chose the model {actual} in place of {self}, so the prompt was not sent; \
             check agent.model, its key or login, and the workspace's settings"
        );
        failure(Reason::Failed, &message)
    }
}

impl fmt::Display for JobModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.id {
            Some(id) => write!(f, "{}/{id}", self.provider),
            None => write!(f, "a model of {}", self.provider),
        }
    }
}
