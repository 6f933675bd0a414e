//! Carrying on after a clock or a usage limit that would otherwise end the run.

use std::time::Duration;

use super::tree::Tree;
use super::{Action, Machine, Next, Phase, messages};
use crate::agent::Failure;
use crate::job::Ability;
use crate::journal::{Event, Purpose};
use crate::outcome::{Ending, Reason};

/// How long an interrupted agent gets to end its turn, before its session goes on in a new process.
const INTERRUPTION: Duration = Duration::from_secs(10);
/// The provider's clock is not ours.
const PAST_THE_RESET: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(super) struct Recovery {
    pub count: u32,
    /// When to stop waiting for the turn's end, and what to say then.
    pub interruption: Option<(Duration, String)>,
    /// On the driver's clock.
    pub quota_until: Option<Duration>,
    pub waited_for_quota: Duration,
}

impl Recovery {
    pub fn is_under_way(&self) -> bool {
        self.interruption.is_some() || self.quota_until.is_some()
    }
}

impl Machine {
    pub(super) fn recover_or_stop(&mut self, ending: Ending) {
        let limit = ending.stopped_by.filter(|limit| matches!(limit, Reason::Idle | Reason::Tool));
        let Some(limit) = limit.filter(|_| self.recovery.count < self.job.limits.recoveries) else {
            return self.stop(ending);
        };
        self.recovery.count += 1;
        self.warn(format!("recovered: {}", ending.message));
        let text = messages::recovery(&ending.message, self.time_left());
        self.record(Event::Recovery { limit, message: ending.message });
        if self.job.agent.kind.can(Ability::Interrupts) && self.session.in_turn {
            self.recovery.interruption = Some((self.now + INTERRUPTION, text));
            self.actions.push_back(Action::Interrupt);
        } else {
            self.close(Next::Relaunch(text));
        }
    }

    /// The interrupted turn has ended, or else has had its time.
    pub(super) fn after_interruption(&mut self, has_ended: bool) {
        let Some((_, text)) = self.recovery.interruption.take() else { return };
        self.abandon_calls(true, true);
        if has_ended { self.carry_on(text) } else { self.close(Next::Relaunch(text)) }
    }

    /// Ends the run, unless the job can wait for the limit to reset.
    pub(super) fn on_refusal(&mut self, failure: &Failure) {
        let until = failure
            .resets
            .filter(|_| failure.reason == Reason::Quota)
            .and_then(|resets| resets.checked_add(PAST_THE_RESET).ok());
        let real_now = self.briefing.epoch + self.watch.real;
        let wait = until.map(|until| {
            Duration::try_from(until.duration_since(real_now)).unwrap_or_default().max(PAST_THE_RESET)
        });
        let allowed =
            self.job.limits.wait_for_quota.0.map(|most| most.saturating_sub(self.recovery.waited_for_quota));
        let Some(wait) = wait.filter(|wait| allowed.is_some_and(|allowed| *wait <= allowed)) else {
            return self.abort(failure.ending());
        };
        self.recovery.waited_for_quota += wait;
        self.recovery.quota_until = Some(self.watch.real + wait);
        (self.phase, self.iteration.failure) = (Phase::Working, None);
        self.record(Event::QuotaWait { until: real_now + wait });
    }

    pub(super) fn after_quota(&mut self) {
        self.recovery.quota_until = None;
        self.keep_time();
        self.carry_on(messages::quota_is_back(self.time_left()));
    }

    fn carry_on(&mut self, text: String) {
        if self.tree == Tree::Running {
            self.send(Purpose::Recovery, text);
        } else {
            self.close(Next::Relaunch(text));
        }
    }
}
