//! Turns: the messages that open them, and what follows when one ends.

use std::time::Duration;

use super::{Action, JudgeScope, Machine, Phase, messages};
use crate::agent::Turn;
use crate::journal::{Event, Purpose};

impl Machine {
    pub(super) fn time_left(&self) -> Duration {
        self.iteration.budget.left(self.now)
    }

    pub(super) fn send(&mut self, purpose: Purpose, text: String) {
        // In mid-turn a message restarts no clock: it is not progress.
        if !(self.session.in_turn && matches!(self.phase, Phase::Working)) {
            self.progress.expect(self.now);
        }
        self.phase = Phase::Working;
        (self.session.in_turn, self.turn_to_follow_up) = (true, None);
        self.actions.push_back(Action::Send { purpose, text });
    }

    pub(super) fn on_turn_start(&mut self) {
        (self.session.in_turn, self.turn_to_follow_up) = (true, None);
        self.background.mark_seen();
        if matches!(self.phase, Phase::Awaiting) {
            self.phase = Phase::Working;
            self.progress.restart_idle(self.now);
        }
    }

    pub(super) fn on_turn_end(&mut self, turn: Turn, concluded: bool) {
        if self.muted {
            return;
        }
        self.session.in_turn = turn.message_pending;
        self.abandon_calls(true, !self.background.any_running());
        self.record(Event::TurnEnded { text: turn.text, failure: turn.failure.clone() });
        if !matches!(self.phase, Phase::Working | Phase::Awaiting) {
            return;
        }
        self.progress.expect(self.now);
        if self.approvals.deferring_until.is_some() {
            return self.park(turn.failure.is_none());
        }
        if self.recovery.is_under_way() {
            return self.after_interruption(true);
        }
        // It has not made the call again, so it has to be told.
        if std::mem::take(&mut self.approvals.awaits_deferred) {
            self.held.extend(self.postscript.clone().map(|text| (Purpose::Resume, text)));
        }
        self.iteration.failure = turn.failure.clone();
        match turn.failure {
            Some(failure) if failure.is_refusal() => self.on_refusal(&failure),
            _ if turn.message_pending => self.phase = Phase::Working,
            _ => self.follow_up_turn(concluded),
        }
    }

    pub(super) fn follow_up_turn(&mut self, concluded: bool) {
        let awaits_tasks = self.background.any_running() || self.background.any_unseen();
        match &self.iteration.failure {
            _ if self.has_unfinished_business() => {
                (self.phase, self.turn_to_follow_up) = (Phase::Awaiting, Some(concluded))
            }
            Some(_) => {
                if !self.stop_if_failed_late() {
                    self.judge(JudgeScope::Everything);
                }
            }
            // It could not be told in mid-turn. Only a missing report makes that worth doing now.
            None if !concluded
                && self.job.report.is_some()
                && self.time_to_wrap_up().is_some_and(|at| at <= self.now) =>
            {
                self.wrap_up()
            }
            None if concluded || !awaits_tasks => self.judge(JudgeScope::Everything),
            None if self.iteration.last_call => self.judge(JudgeScope::Everything),
            None if self.background.any_running() && !self.iteration.asked_for_report => {
                self.iteration.asked_for_report = true;
                self.send(
                    Purpose::ReportRequest,
                    messages::report_request(&self.briefing, &self.background.name_running()),
                );
            }
            None => {
                self.phase = Phase::Awaiting;
                self.background.begin_waiting(self.now);
                self.sample();
            }
        }
    }

    /// An agent that fails with its budget all but spent counts as stopped by it.
    pub(super) fn stop_if_failed_late(&mut self) -> bool {
        let budget = self.iteration.budget;
        let Some(failure) = self.iteration.failure.as_ref().filter(|_| budget.is_nearly_spent(self.now))
        else {
            return false;
        };
        self.stop(budget.timed_out(self.now, Some(&failure.message)));
        true
    }

    pub(super) fn time_to_wrap_up(&self) -> Option<Duration> {
        let lead = self.job.limits.wrap_up.0.filter(|lead| !lead.is_zero() && !self.iteration.wrapped_up)?;
        // Too late to be acted on, it would only hide which clock ran out.
        Some(self.iteration.budget.deadline())
            .filter(|deadline| self.now < *deadline)
            .map(|deadline| deadline.saturating_sub(lead))
    }

    pub(super) fn wrap_up(&mut self) {
        self.iteration.wrapped_up = true;
        self.send(Purpose::WrapUp, messages::wrap_up(&self.job, &self.briefing, self.time_left()));
    }

    pub(super) fn tell_of_ended_tasks(&mut self) {
        let text = messages::tasks_ended(&self.background.name_unseen());
        self.background.mark_seen();
        self.send(Purpose::TaskEnded, text);
    }

    pub(super) fn last_call(&mut self) {
        self.iteration.last_call = true;
        self.warn_of_abandoned_tasks();
        self.send(Purpose::LastCall, messages::last_call(&self.briefing, &self.background.name_running()));
    }

    pub(super) fn warn_of_abandoned_tasks(&mut self) {
        if let Some(tasks) = self.background.name_abandoned() {
            self.warn(format!("background tasks were abandoned: {tasks}"));
        }
    }

    /// Tools and tasks are the two things that can fill a disk without a word on the stream.
    pub(super) fn needs_samples(&self) -> bool {
        self.calls.any_open() || self.background.any_running()
    }

    pub(super) fn sample(&mut self) {
        self.background.sampled_at = self.now;
        self.actions.push_back(Action::Sample);
    }
}
