//! Merging what the gateway sees with what the agent reports.

use shotclock_core::agent::{AgentEvent, Failure};
use shotclock_core::job::{Ability, Kind, Login};
use shotclock_core::outcome::Reason;
use shotclock_core::usage::Usage;

use super::event::{ApiError, ApiEvent};
use crate::translate::{Retried, reason_of, retrying};

/// Joins the gateway's view of the model's API to the events of one process of the agent.
#[derive(Debug, Default)]
pub struct Reconciler {
    /// The agent reports its own tokens and retries in time, so only what an error means is added.
    agent_reports_promptly: bool,
    /// A login's token can expire, and the agent renews it after the first refusal.
    renews_login: bool,
    /// Tokens have been counted from the API's answers, so the agent's own count is dropped.
    has_counted_tokens: bool,
    /// Set while the last answer was an error.
    errors: Option<ErrorStreak>,
}

/// Errors that came in a row.
#[derive(Clone, Copy, Debug)]
struct ErrorStreak {
    last: ApiError,
    count: u32,
}

impl Reconciler {
    pub fn for_agent(kind: Kind, login: Option<Login>) -> Self {
        Self {
            agent_reports_promptly: kind.can(Ability::Cost),
            renews_login: login == Some(Login::Host),
            ..Self::default()
        }
    }

    /// The event, if any, that the agent should have reported for `event`.
    pub fn on_api_event(&mut self, event: ApiEvent) -> Option<AgentEvent> {
        let event = match event {
            ApiEvent::Tokens(tokens) => {
                self.has_counted_tokens = !self.agent_reports_promptly;
                AgentEvent::Usage(tokens)
            }
            ApiEvent::Success => {
                self.errors.take()?;
                AgentEvent::ProviderAnswered
            }
            ApiEvent::Error(error) => self.on_error(error)?,
        };
        if self.agent_reports_promptly { None } else { Some(event) }
    }

    fn on_error(&mut self, error: ApiError) -> Option<AgentEvent> {
        let count = match self.errors {
            Some(streak) => streak.count + 1,
            None => 1,
        };
        self.errors = Some(ErrorStreak { last: error, count });

        let status = error.status;
        let is_final_bill = error.is_billing && error.resets.is_none();
        let reason = if is_final_bill { Reason::Quota } else { reason_of(status, Retried::Yes) };
        // After a 403 an agent may try another model.
        let may_recover = reason == Reason::Auth && count == 1 && (self.renews_login || status == 403);
        if reason == Reason::Failed || may_recover {
            return None;
        }
        Some(retrying(Failure::new(reason, format!("the model API answered {status}"))))
    }

    /// The agent's `event`, corrected by what the API has shown. `None` if nothing is left of it.
    pub fn on_agent_event(&mut self, mut event: AgentEvent) -> Option<AgentEvent> {
        match &mut event {
            // The tokens have been counted already, but only the agent knows their cost.
            AgentEvent::Usage(usage) if self.has_counted_tokens => {
                *usage = Usage { cost_usd: Some(usage.cost_usd?), ..Usage::default() };
            }
            // Some agents report their retries as thoughts.
            AgentEvent::Progress { .. } if self.is_retrying_silently() => return None,
            AgentEvent::TurnEnded(turn) => {
                if let Some(errors) = self.errors.take()
                    && let Some(failure) = &mut turn.failure
                {
                    errors.explain(failure);
                }
            }
            _ => {}
        }
        Some(event)
    }

    fn is_retrying_silently(&self) -> bool {
        !self.agent_reports_promptly && self.errors.is_some_and(|errors| errors.last.status >= 429)
    }
}

impl ErrorStreak {
    /// Gives the failure of the turn that these errors ended a more exact reason.
    fn explain(self, failure: &mut Failure) {
        let ApiError { status, is_billing, resets } = self.last;
        if is_billing || (status == 429 && resets.is_some()) {
            failure.reason = Reason::Quota;
            failure.resets = failure.resets.or(resets);
        } else if failure.reason == Reason::Failed {
            let retried = if self.count > 1 { Retried::Yes } else { Retried::No };
            failure.reason = reason_of(status, retried);
        }
    }
}
