//! When the run's clock stands still, and the deadlines that are announced because of that.
//!
//! The ledger counts the run's time from `activity` events, so recording one is what stops and starts the clock.

use crate::journal::{Activity, Event};
use crate::machine::parts::Budget;
use crate::machine::phase::{Next, Phase};
use crate::machine::{Action, JudgeScope, Machine};

/// Whether an announcement begins an iteration.
#[derive(Clone, Copy, PartialEq)]
enum Announcement {
    NewIteration,
    SameIteration,
}

impl Machine {
    /// Whether nothing can go on until a person decides.
    ///
    /// After a resume the agent may have work to do beside what is still undecided, and that is on the clock.
    pub(super) fn awaits_a_person(&self) -> bool {
        self.ledger().requests.any_pending()
            && self.phase.is_live()
            && (self.awaits_a_reply()
                || !self.agent.in_turn()
                || matches!(self.phase, Phase::Deferring { .. }))
    }

    /// Whether the agent waits for the answer to a request, or is about to make one again.
    pub(super) fn awaits_a_reply(&self) -> bool {
        self.requests.any_open() || self.agent.has_deferred_call()
    }

    pub(in crate::machine) fn is_paused(&self) -> bool {
        self.awaits_a_person() || matches!(self.phase, Phase::AwaitingQuota { .. })
    }

    /// Announces the deadline if a pause has just ended, and so has moved it.
    pub(in crate::machine) fn announce_moved_deadline(&mut self) {
        if self.is_paused() {
            self.clock.mark_deadline_stale();
        } else if self.clock.take_stale_deadline() && self.phase.is_live() {
            self.announce_deadline();
        }
    }

    pub(super) fn announce_deadline(&mut self) {
        self.announce(Announcement::SameIteration, self.ledger().iteration.number(), self.budget());
    }

    pub(super) fn begin_iteration(&mut self) {
        let number = self.ledger().iteration.number() + 1;
        self.agent.set_failure(None);
        self.announce(Announcement::NewIteration, number, Budget::starting(self.now(), &self.job.limits));
    }

    fn announce(&mut self, announcement: Announcement, iteration: u32, budget: Budget) {
        self.act(Action::Announce {
            is_new: announcement == Announcement::NewIteration,
            iteration,
            deadline: self.clock.real_time_of(budget.deadline()).into(),
            budget: budget.length(),
            limit: budget.limit(),
        });
    }

    /// Records what the run is doing, if that has changed.
    pub(in crate::machine) fn note_activity(&mut self) {
        self.announce_moved_deadline();
        if let Some(activity) = self.activity()
            && self.ledger().timesheet.activity() != Some(activity)
        {
            self.record(Event::Activity { activity });
        }
    }

    fn activity(&self) -> Option<Activity> {
        Some(match &self.phase {
            Phase::Ended => return None,
            Phase::Closing(Next::Park { .. }) => Activity::Waiting,
            Phase::Closing(_) => Activity::Stopping,
            _ if self.awaits_a_person() => Activity::Waiting,
            Phase::AwaitingQuota { .. } => Activity::Quota,
            Phase::Judging { judgement, .. } => match judgement.scope() {
                JudgeScope::Everything => Activity::Validation,
                JudgeScope::KeepOnly | JudgeScope::Protected => Activity::Stopping,
            },
            _ if self.progress.awaits_provider() => Activity::Provider,
            Phase::Working | Phase::Interrupting { .. } | Phase::Deferring { .. } => Activity::Working,
            Phase::AwaitingTasks | Phase::Blocked(_) => Activity::Background,
        })
    }
}
