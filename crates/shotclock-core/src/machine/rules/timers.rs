//! Every timer. Each follows from the state, so none can be left running by mistake.

use std::time::Duration;

use crate::job::Ability;
use crate::ledger::RunTime;
use crate::machine::Machine;
use crate::machine::parts::{Clock, RealTime, Tree};
use crate::machine::phase::Phase;
use crate::outcome::{Ending, Outcome, Reason};
use crate::time::exact;

/// How long an agent that opens its own turn after a task gets to do so, before the runner does.
const WAKE_UP_TIMEOUT: Duration = Duration::from_secs(2);

/// Of two timers that expire together, the earlier here fires first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::machine) enum Timer {
    Grace,
    Confirmation,
    Expiry,
    Deferral,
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

/// A timer, and when it expires.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::machine) struct Alarm {
    pub at: RealTime,
    pub timer: Timer,
}

/// Finds the first of the timers that are set.
struct Schedule<'a> {
    clock: &'a Clock,
    first: Option<Alarm>,
}

impl Schedule<'_> {
    /// Sets a timer on the driver's clock.
    fn set_real(&mut self, timer: Timer, at: impl Into<Option<RealTime>>) {
        let Some(at) = at.into() else { return };
        let alarm = Alarm { at, timer };
        if self.first.is_none_or(|first| alarm < first) {
            self.first = Some(alarm);
        }
    }

    /// Sets a timer on the run's clock, which must be going.
    fn set(&mut self, timer: Timer, at: impl Into<Option<RunTime>>) {
        if let Some(at) = at.into() {
            self.set_real(timer, self.clock.real_time_of(at));
        }
    }
}

impl Machine {
    pub(in crate::machine) fn next_alarm(&self) -> Option<Alarm> {
        if matches!(self.phase, Phase::Ended) {
            return None;
        }
        let mut schedule = Schedule { clock: &self.clock, first: None };
        self.set_real_timers(&mut schedule);
        if !self.is_paused() {
            self.set_run_timers(&mut schedule);
        }
        schedule.first
    }

    /// The timers that go on during a pause.
    fn set_real_timers(&self, schedule: &mut Schedule<'_>) {
        match self.agent.tree() {
            Tree::Terminating { kill_at } => schedule.set_real(Timer::Grace, kill_at),
            Tree::Killing { give_up_at } => schedule.set_real(Timer::Confirmation, give_up_at),
            Tree::Running | Tree::Orphans | Tree::Gone => {}
        }
        match self.phase {
            Phase::Deferring { until } => schedule.set_real(Timer::Deferral, until),
            Phase::AwaitingQuota { until } => schedule.set_real(Timer::Quota, until),
            _ => {}
        }
        if self.awaits_a_person() {
            schedule.set_real(Timer::Expiry, self.clock.real() + self.time_until_expiry());
            if !matches!(self.phase, Phase::Deferring { .. }) {
                schedule.set_real(Timer::Park, self.time_to_park());
            }
        }
    }

    /// The timers that stand still during a pause.
    fn set_run_timers(&self, schedule: &mut Schedule<'_>) {
        // A check may outlast the budget. An agent that has gone back to work during one may not.
        if self.phase.is_agents_move() || (self.phase.is_live() && self.agent.in_turn()) {
            schedule.set(Timer::Budget, self.budget().deadline());
        }
        match self.phase {
            Phase::Working => self.set_agent_timers(schedule),
            Phase::AwaitingTasks | Phase::Blocked(_) => {
                self.set_agent_timers(schedule);
                self.set_task_timers(schedule);
            }
            Phase::Interrupting { until, .. } => schedule.set(Timer::Interruption, until),
            Phase::Judging { timeout, .. } => schedule.set(Timer::Judgement, timeout.at()),
            Phase::Deferring { .. } | Phase::AwaitingQuota { .. } | Phase::Closing(_) | Phase::Ended => {}
        }
    }

    fn set_agent_timers(&self, schedule: &mut Schedule<'_>) {
        let limits = &self.job.limits;
        let may_be_idle =
            self.phase.is_between_turns() || self.calls.any_open() || self.background.any_running();
        if !(may_be_idle && self.progress.limit() == Reason::Idle) {
            schedule.set(Timer::Progress, self.progress.deadline(limits));
        }
        schedule.set(Timer::Tool, self.calls.deadline(limits));
        if self.needs_samples() {
            schedule.set(Timer::Sample, self.background.next_sample(limits));
        }
        if self.can_be_told() {
            schedule.set(Timer::WrapUp, self.time_to_wrap_up());
        }
    }

    fn set_task_timers(&self, schedule: &mut Schedule<'_>) {
        if let Some(since) = self.background.unseen_since() {
            let delay = if self.agent_can(Ability::WakesItself) { WAKE_UP_TIMEOUT } else { Duration::ZERO };
            schedule.set(Timer::TaskEnded, since + delay);
        } else if !self.calls.any_open() && !self.progress.awaits_provider() {
            schedule.set(Timer::Background, self.background.deadline(&self.job.limits));
        }
    }

    pub(in crate::machine) fn on_timer(&mut self, timer: Timer) {
        match timer {
            Timer::Grace => self.on_grace_spent(),
            Timer::Confirmation => self.on_unkillable(),
            Timer::Expiry => self.abort(Ending::expired()),
            Timer::Deferral => self.park(),
            Timer::Park => self.on_time_to_park(),
            Timer::Quota => self.on_quota_reset(),
            Timer::Judgement => self.on_judgement_overdue(),
            Timer::Budget => self.stop(self.budget().timed_out(self.now(), None)),
            Timer::Interruption => self.relaunch_after_interruption(),
            Timer::Progress => {
                self.recover_or_stop(self.progress.timed_out(&self.job.limits, self.awaited_first_byte()));
            }
            Timer::Tool => self.recover_or_stop(self.tool_timeout()),
            Timer::Sample => self.sample(),
            Timer::TaskEnded => self.tell_of_ended_tasks(),
            Timer::Background => self.last_call(),
            Timer::WrapUp => self.wrap_up(),
        }
    }

    fn tool_timeout(&self) -> Ending {
        let limit = exact(self.job.limits.tool.0.unwrap_or_default());
        let call = self.calls.describe_slowest();
        let message = format!("a tool call gave no result for {limit} (limits.tool): {call}");
        Ending::at_limit(Outcome::TimedOut, Reason::Tool, message)
    }

    /// Names what the `first_byte` clock is waiting for.
    fn awaited_first_byte(&self) -> &'static str {
        if !self.agent_can(Ability::Session) {
            "its first output"
        } else if self.agent.is_resuming() || self.ledger().session_id().is_none() {
            "it to answer the prompt by opening a session"
        } else {
            "the model's first output"
        }
    }
}
