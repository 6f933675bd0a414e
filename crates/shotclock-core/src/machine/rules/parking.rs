//! Ending the agent's processes while a person takes their time.

use std::time::Duration;

use crate::agent::{Reply, Request};
use crate::job::Ability;
use crate::journal::Purpose;
use crate::machine::parts::RealTime;
use crate::machine::phase::{Next, Phase};
use crate::machine::{Action, Machine};

/// How long an agent gets to put its call aside before it is ended anyway.
const DEFERRAL_TIMEOUT: Duration = Duration::from_secs(5);

impl Machine {
    /// How much of `approvals.expires` is left.
    pub(super) fn time_until_expiry(&self) -> Duration {
        let waited = self.ledger().timesheet.waited_for_people(self.clock.time_of_day());
        self.job.approvals.expires.0.saturating_sub(waited)
    }

    /// When a run that awaits a person parks.
    pub(super) fn time_to_park(&self) -> Option<RealTime> {
        if self.requests.is_notifying() {
            return None;
        }
        let mut wait = self.job.approvals.park_after.0?;
        // An approved call gets as long as it would with the clocks going.
        if self.requests.approved_calls().iter().any(|call| self.calls.is_open(call)) {
            let tool_timeout = self.job.limits.tool.0.unwrap_or(Duration::MAX);
            wait = wait.max(tool_timeout.min(self.time_left()));
        }
        Some(self.requests.last_change() + wait)
    }

    pub(super) fn on_time_to_park(&mut self) {
        match self.take_deferrable_request() {
            Some(request) => {
                self.phase = Phase::Deferring { until: self.clock.real() + DEFERRAL_TIMEOUT };
                self.act(Action::Reply { request: request.id, reply: Reply::Defer });
            }
            None => self.park(),
        }
    }

    /// An agent can keep one call over a park, and only if that is its own and no other is open.
    fn take_deferrable_request(&mut self) -> Option<Request> {
        let can_defer = self.agent_can(Ability::Defers)
            && self.agent.is_running()
            && self.agent.in_turn()
            && self.phase.is_agents_move();
        let [approval] = self.recorder.ledger().requests.pending() else { return None };
        let call = self.requests.get(&approval.id)?.call.as_deref()?;
        if can_defer && !approval.is_question && self.calls.sole_open() == Some(call) {
            self.requests.take(&approval.id)
        } else {
            None
        }
    }

    /// Parks a run whose agent will have to be told that its calls never ran.
    pub(super) fn park(&mut self) {
        self.close_to_park(Next::Park { is_deferred: false });
    }

    /// Parks a run whose agent has put its call aside.
    pub(super) fn park_with_deferred_call(&mut self) {
        self.close_to_park(Next::Park { is_deferred: true });
    }

    fn close_to_park(&mut self, next: Next) {
        self.interrupt_judgement();
        self.requests.detach_all();
        self.warn_of_abandoned_tasks();
        self.close(next);
    }

    pub(super) fn finish_parking(&mut self, is_deferred: bool) {
        if self.ledger().requests.any_pending() {
            self.phase = Phase::Ended;
            self.act(Action::Park { expires_in: self.time_until_expiry(), is_deferred });
        } else {
            // The last decision came while the tree was ending.
            self.announce_deadline();
            self.relaunch(Purpose::Resume, self.resume_text(None, None));
        }
    }
}
