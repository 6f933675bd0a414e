//! What a verdict leads to: success, a retry, or a named ending.

use super::budget::Budget;
use super::tree::{CONFIRMATION, Tree};
use super::{Action, Iteration, JudgeScope, Machine, Next, Phase, Verdict, feedback_text, messages};
use crate::journal::{Check, Event, Purpose, ValidReport, Validation};
use crate::outcome::{Ending, Outcome, Reason};
use crate::text::cut_middle;
use crate::time::{exact, rough};

/// How much of a failed check goes into the ending's message. `feedback.txt` has more.
const MESSAGE_BYTES: usize = 2000;

impl Machine {
    pub(super) fn judge(&mut self, scope: JudgeScope) {
        self.phase =
            Phase::Judging { scope, until: self.now + self.job.validate.timeout.0, interrupted: false };
        self.actions.push_back(Action::Judge { iteration: self.iteration.number, scope });
    }

    pub(super) fn on_judgement_overdue(&mut self) {
        match &mut self.phase {
            Phase::Judging { until, interrupted: interrupted @ false, .. } => {
                (*until, *interrupted) = (self.now + CONFIRMATION, true);
                self.actions.push_back(Action::InterruptJudge);
            }
            _ => self.close(Next::Finish(self.overdue("judging the output"))),
        }
    }

    fn overdue(&self, what: &str) -> Ending {
        let limit = exact(self.job.validate.timeout.0);
        Ending::runner_error(
            Reason::Validator,
            format!("{what} did not finish within {limit} (validate.timeout)"),
        )
    }

    pub(super) fn on_verdict(&mut self, verdict: Verdict) {
        let Phase::Judging { scope, .. } = self.phase else { return };
        let next = match verdict {
            Verdict::Tampered(what) => {
                let ending = Ending::tampered(&what);
                self.record_validation(Err((Check::Protect, ending.message.clone())));
                Next::Finish(Ending { stopped_by: self.stopped_by(), ..ending })
            }
            // A message or a request has come meanwhile, and the output is judged again after it.
            _ if self.is_in_play() && self.has_unfinished_business() => return self.reopen(),
            _ if scope == JudgeScope::KeepOnly => Next::Finish(self.out_of_time(None)),
            Verdict::Broken(ending) => Next::Finish(Ending { stopped_by: self.stopped_by(), ..ending }),
            Verdict::GaveUp(why) => Next::Finish(self.after_giving_up(&why)),
            Verdict::Passed(report) => match self.iteration.passed.take() {
                Some(ending) => Next::Finish(ending),
                None => self.after_pass(report),
            },
            // The command runs the agent's code, so a hang there is the agent's to mend.
            Verdict::Interrupted { check: Check::Command, output } => {
                let message = format!("{}\n{output}", self.overdue("validate.command").message);
                return self.after_failure(Check::Command, &message);
            }
            Verdict::Interrupted { check, .. } => Next::Finish(self.overdue(&format!("validate.{check}"))),
            Verdict::Failed { check, message } => return self.after_failure(check, &message),
        };
        self.close(next);
    }

    fn reopen(&mut self) {
        if self.tree != Tree::Running {
            return self.close(Next::Relaunch(messages::RESTARTED.into()));
        }
        (self.phase, self.turn_to_follow_up) =
            if self.session.in_turn { (Phase::Working, None) } else { (Phase::Awaiting, Some(true)) };
    }

    fn record_validation(&mut self, result: Result<Option<ValidReport>, (Check, String)>) {
        let iteration = self.iteration.number;
        self.record(Event::Validation(Box::new(match result {
            Ok(report) => Validation { iteration, passed: true, check: None, message: None, report },
            Err((check, message)) => Validation {
                iteration,
                passed: false,
                check: Some(check),
                message: Some(message),
                report: None,
            },
        })));
    }

    /// The limit that stopped the agent or made it wrap up.
    fn stopped_by(&self) -> Option<Reason> {
        let Iteration { stop, wrapped_up, last_call, budget, .. } = &self.iteration;
        let stopped = stop.as_ref().and_then(|stop| stop.stopped_by);
        stopped.or(wrapped_up.then_some(budget.limit)).or(last_call.then_some(Reason::Background))
    }

    fn is_out_of_time(&self) -> bool {
        self.iteration.stop.is_some() || self.iteration.wrapped_up
    }

    /// The ending of an iteration that was stopped, or told to wrap up, and did not pass.
    fn out_of_time(&self, detail: Option<&str>) -> Ending {
        self.iteration.stop.clone().unwrap_or_else(|| self.iteration.budget.timed_out(self.now, detail))
    }

    fn after_giving_up(&self, why: &str) -> Ending {
        let message = format!("agent gave up: {why}");
        if self.is_out_of_time() {
            return self.out_of_time(Some(&message));
        }
        Ending { stopped_by: self.stopped_by(), ..Ending::new(Outcome::AgentError, Reason::GaveUp, message) }
    }

    fn after_pass(&mut self, report: Option<ValidReport>) -> Next {
        let (has_report, has_checks) = (self.job.report.is_some(), self.job.has_checks());
        if has_checks {
            self.record_validation(Ok(report));
        }
        if let Some(approval) = self.approved_in_vain() {
            let message = format!("the agent never made the call that was approved: {}", approval.describe());
            if !self.job.checks_the_work()
                && self.iteration.stop.is_none()
                && self.iteration.failure.is_none()
            {
                return Next::Finish(Ending::new(Outcome::Blocked, Reason::Denied, message));
            }
            self.warn(message);
        }
        // Checks that pass do not show that the work was done. Only a report does.
        let Iteration { stop, failure, wrapped_up, .. } = &self.iteration;
        let denied = self.denied.join(", ");
        match (stop, failure) {
            (Some(_), _) if !has_report => return Next::Finish(self.out_of_time(None)),
            (_, Some(failure)) if !has_report => {
                return Next::Finish(Ending { stopped_by: self.stopped_by(), ..failure.ending() });
            }
            _ if !self.job.checks_the_work() && *wrapped_up => return Next::Finish(self.out_of_time(None)),
            _ if !self.job.checks_the_work() && !denied.is_empty() => {
                let message = format!(
                    "calls were denied ({denied}), and the job has no check to show that the work was done"
                );
                return Next::Finish(Ending::new(Outcome::Blocked, Reason::Denied, message));
            }
            (Some(Ending { message, stopped_by: Some(limit), .. }), _) => {
                self.warn(format!(
                    "{} stopped the agent, but its report is valid: {message}",
                    limit.limit_key()
                ));
            }
            (_, Some(failure)) => {
                self.warn(format!("the agent failed, but its report is valid: {}", failure.message))
            }
            _ => {}
        }
        let message =
            if has_checks { "every check passed" } else { "the agent finished; the job has no checks" };
        self.iteration.passed =
            Some(Ending { stopped_by: self.stopped_by(), ..Ending::new(Outcome::Succeeded, None, message) });
        Next::Judge(JudgeScope::Protected)
    }

    fn after_failure(&mut self, check: Check, message: &str) {
        let feedback = feedback_text(message);
        self.record_validation(Err((check, feedback.clone())));
        self.iteration.passed = None;
        if let Some(ending) = self.ending_instead_of_retry(check, &cut_middle(&feedback, MESSAGE_BYTES)) {
            return self.close(Next::Finish(ending));
        }
        self.iteration.feedback = Some(feedback);
        if self.tree == Tree::Running {
            self.begin_next_iteration();
            self.send_feedback();
        } else {
            self.close(Next::Retry);
        }
    }

    fn ending_instead_of_retry(&self, check: Check, defect: &str) -> Option<Ending> {
        let Iteration { number, failure, last_call, .. } = &self.iteration;
        let number = &(number - self.earlier_iterations);
        if self.is_out_of_time() {
            return Some(self.out_of_time(failure.as_ref().map(|failure| failure.message.as_str())));
        }
        if *last_call && check == Check::Report {
            let limit = exact(self.job.limits.background.0.unwrap_or_default());
            let message = format!(
                "background tasks did no work for {limit} (limits.background), and the agent wrote no report"
            );
            return Some(Ending::at_limit(Outcome::TimedOut, Reason::Background, message));
        }
        let left = self.job.limits.total.0.saturating_sub(self.now);
        let failed = format!("validation failed after {number} iteration(s)");
        let (reason, message) = if *last_call || *number >= self.job.validate.max_iterations {
            (Reason::Attempts, format!("{failed}: {defect}"))
        } else if left.is_zero() || self.job.validate.min_remaining.0.is_some_and(|least| left < least) {
            (
                Reason::NoTimeLeft,
                format!(
                    "{failed}, and {} is too little for another (validate.min_remaining): {defect}",
                    rough(left)
                ),
            )
        } else {
            return None;
        };
        let ending = failure
            .as_ref()
            .map_or_else(|| Ending::new(Outcome::Invalid, reason, message), |failure| failure.ending());
        Some(Ending { stopped_by: self.stopped_by(), ..ending })
    }

    pub(super) fn retry_in_new_process(&mut self) {
        self.begin_next_iteration();
        self.postscript = None;
        if self.session.id.is_some() {
            self.launch(self.session.id.clone());
            self.send_feedback();
        } else {
            self.start_fresh_for_want_of_a_session();
        }
    }

    fn begin_next_iteration(&mut self) {
        let budget = Budget::starting(self.now, &self.job.limits);
        self.iteration = Iteration::new(self.iteration.number + 1, budget, self.iteration.feedback.take());
        self.announce(true);
    }

    pub(super) fn announce(&mut self, is_new: bool) {
        let Iteration { number, budget, .. } = self.iteration;
        self.actions.push_back(Action::Announce {
            is_new,
            iteration: number,
            deadline: self.watch.real_time_of(budget.deadline()),
            budget: budget.length,
            limit: budget.limit,
        });
    }

    fn send_feedback(&mut self) {
        let defect = self.iteration.feedback.as_deref().unwrap_or_default();
        self.send(
            Purpose::Feedback,
            messages::feedback(
                &self.job,
                &self.briefing,
                self.iteration.number,
                self.earlier_iterations,
                self.time_left(),
                defect,
            ),
        );
    }
}
