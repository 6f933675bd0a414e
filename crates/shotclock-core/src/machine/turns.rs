//! Turns: the messages that open them, and what follows when one ends.

use std::time::Duration;

use super::{Action, Machine, Phase, Scope, messages};
use crate::agent::Turn;
use crate::event::{Event, Purpose};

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
        self.session.in_turn = true;
        self.actions.push_back(Action::Send { purpose, text });
    }

    pub(super) fn on_turn_start(&mut self) {
        self.session.in_turn = true;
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
        self.iteration.failure = turn.failure;
        let awaits_tasks = self.background.any_running() || self.background.any_unseen();
        match &self.iteration.failure {
            Some(failure) if failure.is_refusal() => self.abort(failure.ending()),
            _ if turn.message_pending => self.phase = Phase::Working,
            Some(_) => {
                if !self.stop_if_failed_late() {
                    self.judge(Scope::Everything);
                }
            }
            None if concluded || !awaits_tasks => self.judge(Scope::Everything),
            None if self.iteration.last_call => self.judge(Scope::Everything),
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

    pub(super) fn wrap_up(&mut self) {
        self.iteration.wrapped_up = true;
        self.send(Purpose::WrapUp, messages::wrap_up(&self.briefing, self.time_left()));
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
