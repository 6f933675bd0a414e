//! The caps on cost, tokens and output, and a batch's. They hold for the whole run, so no agent starts once one is reached.

use crate::journal::Event;
use crate::machine::Machine;
use crate::machine::phase::Phase;
use crate::outcome::{Ending, Outcome, Reason};
use crate::usage::{Usage, dollars};

impl Machine {
    /// Stops a run that has reached a cap and would otherwise go on.
    ///
    /// This follows every input and precedes every launch, so it does not matter in which phase the cap was reached.
    pub(in crate::machine) fn enforce_caps(&mut self) {
        self.enforce_caps_on_review();
        // Checks cost nothing, so what other runs have spent is no reason to fail work that is done.
        let is_judging = matches!(self.phase, Phase::Judging { .. });
        if self.phase.will_continue()
            && let Some(ending) = if is_judging { self.reached_own_cap() } else { self.reached_cap() }
        {
            self.stop(ending);
        }
    }

    /// Whether the model may be sent another request.
    pub fn is_within_caps(&self) -> bool {
        self.reached_cap().is_none()
    }

    /// What the run has cost, with the answers that are still arriving.
    pub fn cost_usd(&self) -> f64 {
        self.usage_so_far().cost_usd.unwrap_or_default()
    }

    pub(super) fn usage_so_far(&self) -> Usage {
        self.ledger().all_usage().plus(self.agent.unstated_usage())
    }

    /// The ending that a cap calls for, if one is reached.
    pub(super) fn reached_cap(&self) -> Option<Ending> {
        self.reached_own_cap().or_else(|| self.stop_of_batch.clone())
    }

    fn reached_own_cap(&self) -> Option<Ending> {
        let over_budget = |limit, message| Some(Ending::at_limit(Outcome::OverBudget, limit, message));
        if self.output.is_exceeded() {
            return over_budget(Reason::Output, self.output.describe_excess());
        }
        let usage = self.usage_so_far();
        let about = if self.agent.unstated_usage().output_tokens > 0 { "about " } else { "" };
        if let Some(cap) = self.job.limits.cost_usd
            && let Some(spent) = usage.cost_usd
            && spent >= cap
        {
            let message =
                format!("agent spent {about}{} (limits.cost_usd: {})", dollars(spent), dollars(cap));
            return over_budget(Reason::Cost, message);
        }
        if let Some(cap) = self.job.limits.tokens
            && usage.counted_tokens() >= cap
        {
            let message =
                format!("agent used {about}{} tokens (limits.tokens: {cap})", usage.counted_tokens());
            return over_budget(Reason::Tokens, message);
        }
        None
    }

    /// `usage` at the job's prices, if it has any.
    pub(super) fn priced(&self, usage: Usage) -> Usage {
        self.job.agent.prices.map_or(usage, |prices| prices.apply(usage))
    }

    pub(super) fn on_usage(&mut self, usage: Usage) {
        let usage = self.priced(usage);
        if self.output.is_exceeded() {
            self.output.hold_usage(usage);
        } else {
            self.record(Event::Usage(usage));
        }
    }

    /// Journals the usage that was reported past `limits.output`.
    pub(super) fn record_held_usage(&mut self) {
        if let Some(usage) = self.output.take_usage() {
            self.record(Event::Usage(usage));
        }
    }

    pub(in crate::machine) fn on_wrote(&mut self, bytes: u64) {
        // A run that would go on is stopped instead, and its ending says the same.
        if self.output.on_wrote(bytes) && !self.phase.will_continue() {
            self.warn(format!("{}; the agent's later output was dropped", self.output.describe_excess()));
        }
    }
}
