//! Carrying on after a clock or a usage limit that would otherwise end the run.

use std::time::Duration;

use crate::agent::Failure;
use crate::job::Ability;
use crate::journal::{Event, Purpose};
use crate::machine::phase::{Next, Phase};
use crate::machine::{Action, Machine, messages};
use crate::outcome::{Ending, Reason};

/// How long an interrupted agent gets to end its turn, before its session goes on in a new process.
const INTERRUPTION_TIMEOUT: Duration = Duration::from_secs(10);
/// How long past a usage limit's reset the run waits, since the provider's clock may be behind ours.
const RESET_MARGIN: Duration = Duration::from_secs(1);

impl Machine {
    /// A clock has run out. `idle` and `tool` interrupt the agent instead of stopping it, as often as the job allows.
    pub(super) fn recover_or_stop(&mut self, ending: Ending) {
        match ending.stopped_by {
            Some(limit @ (Reason::Idle | Reason::Tool))
                if self.ledger().recoveries < self.job.limits.recoveries =>
            {
                self.recover(limit, ending.message);
            }
            _ => self.stop(ending),
        }
    }

    fn recover(&mut self, limit: Reason, what_happened: String) {
        let message = messages::recovery(&what_happened, self.time_left());
        self.warn(format!("recovered: {what_happened}"));
        self.record(Event::Recovery { limit, message: what_happened });
        if self.agent_can(Ability::Interrupts) && self.agent.in_turn() {
            self.phase = Phase::Interrupting { until: self.now() + INTERRUPTION_TIMEOUT, message };
            self.act(Action::Interrupt);
        } else {
            self.close(Next::Relaunch(message));
        }
    }

    /// The interrupted agent has ended its turn.
    pub(super) fn carry_on_after_interruption(&mut self) {
        if let Some(message) = self.end_interruption() {
            self.carry_on(message);
        }
    }

    /// The interrupted agent has exited, or has not ended its turn in time.
    pub(super) fn relaunch_after_interruption(&mut self) {
        if let Some(message) = self.end_interruption() {
            self.close(Next::Relaunch(message));
        }
    }

    /// Returns the message that the agent is to get next.
    fn end_interruption(&mut self) -> Option<String> {
        let Phase::Interrupting { message, .. } = &mut self.phase else { return None };
        let message = std::mem::take(message);
        self.phase = Phase::Working;
        self.abandon_all_calls();
        Some(message)
    }

    /// Ends the run, unless the job can wait for the limit to reset.
    pub(super) fn on_refusal(&mut self, failure: &Failure) {
        let Some(wait) = self.quota_wait(failure) else {
            self.abort(failure.ending());
            return;
        };
        let until = self.clock.real() + wait;
        self.phase = Phase::AwaitingQuota { until };
        self.agent.set_failure(None);
        self.record(Event::QuotaWait { until: self.clock.time_of_day_at(until) });
    }

    /// How long to wait out `failure`, if it is a usage limit that resets within `limits.wait_for_quota`.
    pub(super) fn quota_wait(&self, failure: &Failure) -> Option<Duration> {
        if failure.reason != Reason::Quota {
            return None;
        }
        let until_reset = failure.resets?.duration_since(self.clock.time_of_day());
        let wait = Duration::try_from(until_reset).unwrap_or_default() + RESET_MARGIN;
        let allowed =
            self.job.limits.wait_for_quota.0?.saturating_sub(self.ledger().timesheet.waited_for_quota());
        (wait <= allowed).then_some(wait)
    }

    pub(super) fn on_quota_reset(&mut self) {
        self.phase = Phase::Working;
        self.announce_moved_deadline();
        self.carry_on(messages::quota_is_back(self.time_left()));
    }

    fn carry_on(&mut self, message: String) {
        if self.agent.is_running() {
            self.send(Purpose::Recovery, message);
        } else {
            self.close(Next::Relaunch(message));
        }
    }
}
