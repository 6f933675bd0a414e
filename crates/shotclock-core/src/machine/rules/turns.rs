//! Turns: the messages that open them, and what follows when one ends.

use crate::agent::Turn;
use crate::journal::{Event, Purpose};
use crate::ledger::RunTime;
use crate::machine::parts::{Caller, Queued};
use crate::machine::phase::{Conclusion, Phase};
use crate::machine::{Action, Machine, messages};
use crate::outcome::Ending;

impl Machine {
    pub(super) fn send(&mut self, purpose: Purpose, text: String) {
        // A message is not progress, so in mid-turn it restarts no clock.
        let is_mid_turn = self.agent.in_turn() && matches!(self.phase, Phase::Working);
        if !is_mid_turn {
            self.progress.expect(self.now());
        }
        self.phase = Phase::Working;
        self.agent.begin_turn();
        self.act(Action::Send { purpose, text });
    }

    pub(super) fn on_turn_start(&mut self) {
        self.agent.begin_turn();
        self.background.mark_seen();
        if self.phase.is_between_turns() {
            self.phase = Phase::Working;
            self.progress.restart_idle(self.now());
        }
    }

    pub(in crate::machine) fn on_turn_end(&mut self, turn: Turn, conclusion: Conclusion) {
        if self.output.is_exceeded() {
            return;
        }
        let Turn { text, failure, message_pending } = turn;
        if message_pending {
            self.agent.begin_turn();
        } else {
            self.agent.end_turn();
        }
        if self.background.any_running() {
            // A task may be a subagent, whose calls go on.
            self.abandon_calls(&[Caller::MainAgent]);
        } else {
            self.abandon_all_calls();
        }
        self.record(Event::TurnEnded { text, failure: failure.clone() });
        if self.phase.is_agents_move() {
            self.progress.expect(self.now());
        }
        match self.phase {
            Phase::Deferring { .. } if failure.is_none() => self.park_with_deferred_call(),
            Phase::Deferring { .. } => self.park(),
            Phase::Interrupting { .. } => self.carry_on_after_interruption(),
            Phase::Working | Phase::AwaitingTasks | Phase::Blocked(_) => {
                self.tell_of_dropped_call();
                self.agent.set_failure(failure.clone());
                match failure {
                    Some(failure) if failure.is_refusal() => self.on_refusal(&failure),
                    _ if message_pending => self.phase = Phase::Working,
                    _ => self.follow_up_turn(conclusion),
                }
            }
            Phase::AwaitingQuota { .. } | Phase::Judging { .. } | Phase::Closing(_) | Phase::Ended => {}
        }
    }

    /// A resumed agent that ends its turn without making its deferred call has to be told what was decided.
    fn tell_of_dropped_call(&mut self) {
        if self.agent.take_deferred_call()
            && let Some(text) = self.agent.postscript()
        {
            self.outbox.push(Queued::Notice { purpose: Purpose::Resume, text: text.to_owned() });
        }
    }

    pub(in crate::machine) fn follow_up_if_unblocked(&mut self) {
        if let Phase::Blocked(conclusion) = self.phase
            && !self.is_blocked()
        {
            // A task whose call was approved meanwhile gets to run.
            self.follow_up_turn(if self.background.any_running() { Conclusion::Open } else { conclusion });
        }
    }

    fn follow_up_turn(&mut self, conclusion: Conclusion) {
        if self.is_blocked() {
            self.phase = Phase::Blocked(conclusion);
        } else if let Some(timeout) = self.late_failure() {
            self.stop(timeout);
        } else if self.agent.failure().is_some() || conclusion == Conclusion::Concluded {
            self.judge_attempt();
        } else {
            self.follow_up_open_turn();
        }
    }

    /// The turn has ended well, but the agent has neither written its report nor given up.
    fn follow_up_open_turn(&mut self) {
        let iteration = &self.ledger().iteration;
        let has_tasks = self.background.any_running() || self.background.any_unseen();
        // Some agents cannot be told to wrap up in mid-turn. Only a missing report makes that worth doing now.
        let owes_wrap_up =
            self.job.report.is_some() && self.time_to_wrap_up().is_some_and(|at| at <= self.now());
        if owes_wrap_up {
            self.wrap_up();
        } else if !has_tasks || iteration.had_last_call() {
            self.judge_attempt();
        } else if self.background.any_running() && !iteration.asked_for_report() {
            let text = messages::report_request(&self.briefing, &self.background.name_running());
            self.send(Purpose::ReportRequest, text);
        } else {
            self.phase = Phase::AwaitingTasks;
            self.background.begin_waiting(self.now());
            self.sample();
        }
    }

    /// The timeout, if the agent has failed with its budget all but spent, which counts as being stopped by it.
    pub(super) fn late_failure(&self) -> Option<Ending> {
        let failure = self.agent.failure()?;
        let budget = self.budget();
        if !budget.is_nearly_spent(self.now()) {
            return None;
        }
        Some(budget.timed_out(self.now(), Some(&failure.message)))
    }

    /// When the agent is to be told to wrap up, unless it has been.
    pub(super) fn time_to_wrap_up(&self) -> Option<RunTime> {
        let lead = self.job.limits.wrap_up.0?;
        let deadline = self.budget().deadline();
        // At the deadline the message could not be acted on, and would only hide which clock ran out.
        if lead.is_zero() || self.now() >= deadline || self.is_wrapping_up() {
            return None;
        }
        Some(deadline.before(lead))
    }

    /// Whether the agent has been told to wrap up, and no time has been added since to make that untrue.
    pub(super) fn is_wrapping_up(&self) -> bool {
        let lead = self.job.limits.wrap_up.0.unwrap_or_default();
        self.ledger().iteration.wrap_up().is_some_and(|at| self.budget().left(at) <= lead)
    }

    pub(super) fn wrap_up(&mut self) {
        self.send(Purpose::WrapUp, messages::wrap_up(&self.job, &self.briefing, self.time_left()));
    }

    pub(super) fn tell_of_ended_tasks(&mut self) {
        let text = messages::tasks_ended(&self.background.name_unseen());
        self.background.mark_seen();
        self.send(Purpose::TaskEnded, text);
    }

    pub(super) fn last_call(&mut self) {
        self.warn_of_abandoned_tasks();
        self.send(Purpose::LastCall, messages::last_call(&self.briefing, &self.background.name_running()));
    }

    pub(super) fn warn_of_abandoned_tasks(&mut self) {
        if let Some(tasks) = self.background.name_abandoned() {
            self.warn(format!("background tasks were abandoned: {tasks}"));
        }
    }

    /// Tools and tasks are the two things that can fill a disk without a word on the stream.
    pub(in crate::machine) fn needs_samples(&self) -> bool {
        self.calls.any_open() || self.background.any_running()
    }

    pub(super) fn sample(&mut self) {
        self.background.restart_sampling(self.now());
        self.act(Action::Sample);
    }
}
