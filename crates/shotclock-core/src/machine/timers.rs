//! Every timer, in one table. Each follows from the state, so none can be left running by mistake.

use std::time::Duration;

use super::tree::Tree;
use super::{Machine, Phase};
use crate::job::Ability;
use crate::outcome::{Ending, Outcome, Reason};
use crate::time::exact;

/// How long an agent that opens its own turn after a task gets to do so, before the runner does.
const WAKE_UP: Duration = Duration::from_secs(2);

/// Of two timers that expire together, the earlier here fires first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Timer {
    Grace,
    Confirmation,
    Expiry,
    Park,
    Quota,
    Judgement,
    Budget,
    Interruption,
    /// `first_byte`, `idle` or `provider`.
    Progress,
    Tool,
    Sample,
    TaskEnded,
    Background,
    WrapUp,
}

impl Machine {
    /// On the driver's clock.
    pub(super) fn next_timer(&self) -> Option<(Duration, Timer)> {
        if !self.watch.is_stopped() {
            return self.next_own_timer().map(|(at, timer)| (self.watch.real_time_of(at), timer));
        }
        let expiry = self.approvals.waiting_since.map(|_| self.watch.real + self.patience_left());
        let timers = [
            (expiry, Timer::Expiry),
            (self.time_to_park(), Timer::Park),
            (self.recovery.quota_until, Timer::Quota),
        ];
        timers.into_iter().filter_map(|(at, timer)| Some((at?, timer))).min()
    }

    fn next_own_timer(&self) -> Option<(Duration, Timer)> {
        let limits = &self.job.limits;
        let deadline = self.iteration.budget.deadline();
        let teardown = match self.tree {
            Tree::Terminating { kill_at } => Some((kill_at, Timer::Grace)),
            Tree::Killing { give_up_at } => Some((give_up_at, Timer::Confirmation)),
            Tree::Running | Tree::Orphans | Tree::Gone => None,
        };
        let earliest = |timers: &[(Option<Duration>, Timer)]| {
            timers.iter().filter_map(|(at, timer)| Some(((*at)?, *timer))).chain(teardown).min()
        };
        match self.phase {
            Phase::Ended => None,
            Phase::Closing(_) => teardown,
            Phase::Judging { until, .. } => earliest(&[
                (Some(until), Timer::Judgement),
                // A check may outlast the budget. An agent that has gone back to work may not.
                ((self.is_in_play() && self.session.in_turn).then_some(deadline), Timer::Budget),
            ]),
            Phase::Working | Phase::Awaiting if self.recovery.interruption.is_some() => earliest(&[
                (Some(deadline), Timer::Budget),
                (self.recovery.interruption.as_ref().map(|(until, _)| *until), Timer::Interruption),
            ]),
            Phase::Working | Phase::Awaiting => {
                let awaiting = matches!(self.phase, Phase::Awaiting);
                let excused = awaiting || self.calls.any_open() || self.background.any_running();
                let only_tasks = awaiting && !self.calls.any_open() && !self.progress.awaits_provider();
                let wake_up =
                    if self.job.agent.kind.can(Ability::WakesItself) { WAKE_UP } else { Duration::ZERO };
                let can_be_told = self.job.agent.kind.can(Ability::MidTurn) || !self.session.in_turn;
                earliest(&[
                    (Some(deadline), Timer::Budget),
                    (self.progress.deadline(limits, excused), Timer::Progress),
                    (
                        self.calls.longest_wait().zip(limits.tool.0).map(|(since, limit)| since + limit),
                        Timer::Tool,
                    ),
                    (self.needs_samples().then(|| self.background.next_sample(limits)), Timer::Sample),
                    (
                        (awaiting && self.background.any_unseen())
                            .then(|| self.background.unseen_since + wake_up),
                        Timer::TaskEnded,
                    ),
                    (
                        limits
                            .background
                            .0
                            .filter(|_| only_tasks && !self.background.any_unseen())
                            .map(|limit| self.background.quiet_since + limit),
                        Timer::Background,
                    ),
                    (self.time_to_wrap_up().filter(|_| can_be_told), Timer::WrapUp),
                ])
            }
        }
    }

    pub(super) fn on_timer(&mut self, timer: Timer) {
        match timer {
            Timer::Grace => self.on_grace_spent(),
            Timer::Confirmation => self.on_unkillable(),
            Timer::Expiry => self.abort(Ending::expired()),
            Timer::Park => self.on_time_to_park(),
            Timer::Quota => self.after_quota(),
            Timer::Interruption => self.after_interruption(false),
            Timer::Judgement => self.on_judgement_overdue(),
            Timer::Budget => self.stop(self.iteration.budget.timed_out(self.now, None)),
            Timer::Progress => {
                self.recover_or_stop(self.progress.timed_out(&self.job.limits, self.awaited_first()))
            }
            Timer::Tool => {
                let (limit, call) =
                    (exact(self.job.limits.tool.0.unwrap_or_default()), self.calls.describe_slowest());
                let message = format!("a tool call gave no result for {limit} (limits.tool): {call}");
                self.recover_or_stop(Ending::at_limit(Outcome::TimedOut, Reason::Tool, message));
            }
            Timer::Sample => self.sample(),
            Timer::TaskEnded => self.tell_of_ended_tasks(),
            Timer::Background => self.last_call(),
            Timer::WrapUp => self.wrap_up(),
        }
    }

    fn awaited_first(&self) -> &'static str {
        match (
            self.job.agent.kind.can(Ability::Session),
            self.session.id.is_some() && !self.session.unconfirmed,
        ) {
            (false, _) => "its first output",
            (true, false) => "it to answer the prompt by opening a session",
            (true, true) => "the model's first output",
        }
    }
}
