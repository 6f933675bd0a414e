//! What a verdict leads to: success, a retry, or a named ending.

use crate::journal::{Check, Event, Purpose, ValidReport, Validation};
use crate::ledger::RunTime;
use crate::machine::phase::{Conclusion, JudgeTimeout, Judgement, Next, Phase};
use crate::machine::{Action, JudgeScope, KILL_TIMEOUT, Machine, Verdict, messages};
use crate::outcome::{Ending, Outcome, Reason};
use crate::text::cut_middle;
use crate::time::{exact, rough};

/// How much of a failed check goes into the ending's message. `feedback.txt` has more.
const MESSAGE_BYTES: usize = 2000;

impl Machine {
    pub(super) fn judge(&mut self, judgement: Judgement) {
        self.act(Action::Judge { iteration: self.ledger().iteration.number(), scope: judgement.scope() });
        let timeout = JudgeTimeout::InterruptAt(self.now() + self.job.validate.timeout.0);
        self.phase = Phase::Judging { judgement, timeout };
    }

    /// Stops the check that is running, if one is.
    pub(super) fn interrupt_judgement(&mut self) {
        if matches!(self.phase, Phase::Judging { .. }) {
            self.act(Action::InterruptJudge);
        }
    }

    pub(super) fn on_judgement_overdue(&mut self) {
        if self.is_reviewing() {
            self.on_review_overdue();
        } else if let Phase::Judging { timeout: timeout @ JudgeTimeout::InterruptAt(_), .. } = &mut self.phase
        {
            *timeout = JudgeTimeout::AbandonAt(self.clock.now() + KILL_TIMEOUT);
            self.act(Action::InterruptJudge);
        } else {
            self.close(Next::Finish(self.overdue("judging the output")));
        }
    }

    fn overdue(&self, what: &str) -> Ending {
        let limit = exact(self.job.validate.timeout.0);
        Ending::runner_error(
            Reason::Validator,
            format!("{what} did not finish within {limit} (validate.timeout)"),
        )
    }

    pub(in crate::machine) fn on_verdict(&mut self, verdict: Verdict) {
        let Some(verdict) = self.route_through_review(verdict) else { return };
        let Phase::Judging { judgement, .. } = &self.phase else { return };
        let judgement = judgement.clone();
        match (verdict, &judgement) {
            (Verdict::Tampered(what), _) => {
                let ending = Ending::tampered(&what);
                self.record_failure(Check::Protect, ending.message.clone());
                self.end_with(self.naming_the_limit(ending));
            }
            // A message or a request has come meanwhile, and the output is judged again after it.
            (_, Judgement::Attempt) if self.is_blocked() => self.return_to_agent(),
            (_, Judgement::AfterStop { stop, scope: JudgeScope::KeepOnly }) => self.end_with(stop.clone()),
            (Verdict::Broken(ending), _) => self.end_with(self.naming_the_limit(ending)),
            (Verdict::GaveUp(why), _) => self.end_with(self.ending_after_giving_up(&why)),
            (Verdict::Passed(_), Judgement::Recheck { success, .. }) => self.end_with(success.clone()),
            (Verdict::Passed(report), _) => self.on_pass(report),
            // What a held-out check prints would show the agent its files.
            (
                Verdict::Failed { check: Check::Hidden, .. }
                | Verdict::Interrupted { check: Check::Hidden, .. },
                _,
            ) => {
                self.on_failure(Check::Hidden, messages::HIDDEN_CHECK_FAILED);
            }
            // The command runs the agent's code, so a hang there is the agent's to mend.
            (Verdict::Interrupted { check: Check::Command, output }, _) => {
                let message = format!("{}\n{output}", self.overdue("validate.command").message);
                self.on_failure(Check::Command, &message);
            }
            (Verdict::Interrupted { check, .. }, _) => {
                self.end_with(self.overdue(&format!("validate.{check}")))
            }
            (Verdict::Failed { check, message }, _) => self.on_failure(check, &message),
        }
    }

    /// Whether checks that pass now leave nothing but a review between the run and its success.
    pub(super) fn is_review_due(&self) -> bool {
        let Phase::Judging { judgement, .. } = &self.phase else { return false };
        let returns_to_agent = matches!(judgement, Judgement::Attempt) && self.is_blocked();
        self.job.review.is_some()
            && judgement.scope() == JudgeScope::Everything
            && !returns_to_agent
            && self.ending_despite_pass().is_none()
    }

    fn end_with(&mut self, ending: Ending) {
        self.close(Next::Finish(ending));
    }

    fn return_to_agent(&mut self) {
        if !self.agent.is_running() {
            self.close(Next::Relaunch(messages::RESTARTED.into()));
        } else if self.agent.in_turn() {
            self.phase = Phase::Working;
        } else {
            self.phase = Phase::Blocked(Conclusion::Concluded);
        }
    }

    /// The ending of the limit that stopped the agent whose output is being judged.
    fn stop_under_judgement(&self) -> Option<&Ending> {
        match &self.phase {
            Phase::Judging { judgement, .. } => judgement.stop(),
            _ => None,
        }
    }

    /// `ending`, with the limit that stopped the agent or made it wrap up.
    fn naming_the_limit(&self, ending: Ending) -> Ending {
        let stopped_by = if let Some(stop) = self.stop_under_judgement() {
            stop.stopped_by
        } else if self.is_wrapping_up() {
            Some(self.budget().limit())
        } else if self.ledger().iteration.had_last_call() {
            Some(Reason::Background)
        } else {
            None
        };
        Ending { stopped_by, ..ending }
    }

    /// The ending of an iteration that did not pass, if it was stopped or told to wrap up.
    fn ending_at_limit(&self, detail: Option<&str>) -> Option<Ending> {
        match self.stop_under_judgement() {
            Some(stop) => Some(stop.clone()),
            None if self.is_wrapping_up() => Some(self.budget().timed_out(self.now(), detail)),
            None => None,
        }
    }

    fn ending_after_giving_up(&self, why: &str) -> Ending {
        let message = format!("agent gave up: {why}");
        match self.ending_at_limit(Some(&message)) {
            Some(ending) => ending,
            None => self.naming_the_limit(Ending::new(Outcome::AgentError, Reason::GaveUp, message)),
        }
    }

    fn on_pass(&mut self, report: Option<ValidReport>) {
        if self.job.has_checks() {
            let iteration = self.ledger().iteration.number();
            let validation = Validation { iteration, passed: true, check: None, message: None, report };
            self.record(Event::Validation(Box::new(validation)));
        }
        let stop = self.stop_under_judgement().cloned();
        if let Some(approval) = self.ledger().requests.unused_approval() {
            let message = format!("the agent never made the call that was approved: {}", approval.describe());
            if !self.job.checks_the_work() && stop.is_none() && self.agent.failure().is_none() {
                self.end_with(Ending::new(Outcome::Blocked, Reason::Denied, message));
                return;
            }
            self.warn(message);
        }
        if let Some(ending) = self.ending_despite_pass() {
            self.end_with(ending);
            return;
        }

        if let Some(Ending { message, stopped_by: Some(limit), .. }) = &stop {
            self.warn(format!("{} stopped the agent, but its report is valid: {message}", limit.limit_key()));
        } else if let Some(failure) = self.agent.failure() {
            self.warn(format!("the agent failed, but its report is valid: {}", failure.message));
        }
        let success = self.naming_the_limit(Ending::succeeded(self.job.has_checks()));
        self.close(Next::Judge(Judgement::Recheck { success, stop }));
    }

    /// The ending of an iteration that no check has failed, if there is cause to doubt that its work was done.
    fn ending_despite_pass(&self) -> Option<Ending> {
        // Of an agent that was cut short, only a report shows that it had finished.
        if self.job.report.is_none() || self.briefing.is_reviewer {
            if let Some(stop) = self.stop_under_judgement() {
                return Some(stop.clone());
            }
            if let Some(failure) = self.agent.failure() {
                return Some(self.naming_the_limit(failure.ending()));
            }
        }
        if self.job.checks_the_work() {
            return None;
        }
        if let Some(ending) = self.ending_at_limit(None) {
            return Some(ending);
        }
        let denied = self.ledger().denied_tools.join(", ");
        if denied.is_empty() {
            return None;
        }
        let message =
            format!("calls were denied ({denied}), and the job has no check to show that the work was done");
        Some(Ending::new(Outcome::Blocked, Reason::Denied, message))
    }

    fn on_failure(&mut self, check: Check, message: &str) {
        let feedback = messages::feedback_text(message);
        let ending = self.ending_instead_of_retry(check, &cut_middle(&feedback, MESSAGE_BYTES));
        self.record_failure(check, feedback);
        if let Some(ending) = ending {
            self.end_with(ending);
        } else if self.agent.is_running() && !self.ledger().is_session_rejected() {
            self.begin_iteration();
            self.send_feedback();
        } else {
            self.close(Next::Retry);
        }
    }

    fn record_failure(&mut self, check: Check, message: String) {
        self.record(Event::Validation(Box::new(Validation {
            iteration: self.ledger().iteration.number(),
            passed: false,
            check: Some(check),
            message: Some(message),
            report: None,
        })));
    }

    fn ending_instead_of_retry(&self, check: Check, defect: &str) -> Option<Ending> {
        let failure = self.agent.failure();
        if let Some(ending) = self.ending_at_limit(failure.map(|failure| failure.message.as_str())) {
            return Some(ending);
        }
        if self.ledger().iteration.had_last_call() && check == Check::Report {
            let limit = exact(self.job.limits.background.0.unwrap_or_default());
            let message = format!(
                "background tasks did no work for {limit} (limits.background), and the agent wrote no report"
            );
            return Some(Ending::at_limit(Outcome::TimedOut, Reason::Background, message));
        }
        let invalid = self.ending_if_out_of_retries(defect)?;
        Some(self.naming_the_limit(match failure {
            Some(failure) => failure.ending(),
            None => invalid,
        }))
    }

    fn ending_if_out_of_retries(&self, defect: &str) -> Option<Ending> {
        let iteration = &self.ledger().iteration;
        let failed = format!("validation failed after {} iteration(s)", iteration.attempts());
        if iteration.had_last_call() || iteration.attempts() >= self.job.validate.max_iterations {
            return Some(Ending::new(Outcome::Invalid, Reason::Attempts, format!("{failed}: {defect}")));
        }
        let left = (RunTime::START + self.job.limits.total.0).since(self.now());
        if left.is_zero() || self.job.validate.min_remaining.0.is_some_and(|minimum| left < minimum) {
            let left = rough(left);
            let message =
                format!("{failed}, and {left} is too little for another (validate.min_remaining): {defect}");
            return Some(Ending::new(Outcome::Invalid, Reason::NoTimeLeft, message));
        }
        None
    }

    pub(super) fn send_feedback(&mut self) {
        let text = messages::feedback(&self.job, &self.briefing, &self.ledger().iteration, self.time_left());
        self.send(Purpose::Feedback, text);
    }
}
