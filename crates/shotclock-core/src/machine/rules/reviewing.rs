//! The review: the last step of a judgement, which spends the run's own time and money.

use crate::journal::{Check, Event, ValidReport};
use crate::ledger::RunTime;
use crate::machine::phase::{JudgeTimeout, Phase};
use crate::machine::{Action, Machine, ReviewBudget, Verdict};
use crate::outcome::{Ending, Outcome, Reason};
use crate::review::no_verdict;
use crate::time::exact;

impl Machine {
    pub(super) fn is_reviewing(&self) -> bool {
        matches!(self.phase, Phase::Judging { timeout: JudgeTimeout::ReviewUntil(_), .. })
    }

    /// Takes a verdict of the checks or of the reviewer. Returns it, unless it has begun a review or ended the run.
    pub(super) fn route_through_review(&mut self, verdict: Verdict) -> Option<Verdict> {
        if self.is_reviewing() {
            return self.on_reviewed(verdict);
        }
        match verdict {
            Verdict::Passed(report) if self.is_review_due() => {
                self.begin_review(report);
                None
            }
            verdict => Some(verdict),
        }
    }

    fn begin_review(&mut self, report: Option<ValidReport>) {
        if let Some(ending) = self.limit_on_review() {
            self.stop_review(ending);
            return;
        }
        let Some(review) = &self.job.review else { return };
        let until = (self.now() + review.timeout.0).min(self.end_of_total());
        let spent = self.usage_so_far();
        let limits = &self.job.limits;
        let budget = ReviewBudget {
            deadline: self.clock.real_time_of(until).into(),
            cost_usd: limits.cost_usd.map(|cap| cap - spent.cost_usd.unwrap_or_default()),
            tokens: limits.tokens.map(|cap| cap.saturating_sub(spent.counted_tokens())),
        };
        if let Phase::Judging { timeout, .. } = &mut self.phase {
            *timeout = JudgeTimeout::ReviewUntil(until);
        }
        self.report_under_review = report;
        self.act(Action::Review(budget));
    }

    fn on_reviewed(&mut self, verdict: Verdict) -> Option<Verdict> {
        let ending = match verdict {
            Verdict::Passed(_) => return Some(Verdict::Passed(self.report_under_review.take())),
            Verdict::Broken(ending) if ending.stopped_by.is_some() => ending,
            Verdict::Broken(ending) => match self.limit_on_review() {
                Some(limit) => limit,
                None => return Some(Verdict::Broken(ending)),
            },
            Verdict::Failed { message, .. } => {
                return Some(Verdict::Failed { check: Check::Review, message });
            }
            verdict => return Some(verdict),
        };
        self.stop_review(ending);
        None
    }

    /// Journals what a reviewer does. Its usage counts toward the caps from here.
    pub(in crate::machine) fn on_reviewer_event(&mut self, event: Event) {
        self.record(event);
    }

    pub(super) fn enforce_caps_on_review(&mut self) {
        if self.is_reviewing()
            && let Some(ending) = self.reached_cap()
        {
            self.stop_review(during_review(ending));
        }
    }

    pub(super) fn on_review_overdue(&mut self) {
        if let Some(ending) = self.limit_on_review() {
            self.stop_review(ending);
        } else if let Some(review) = &self.job.review {
            self.abort(no_verdict(format!(
                "it did not finish within {} (review.timeout)",
                exact(review.timeout.0)
            )));
        }
    }

    fn end_of_total(&self) -> RunTime {
        RunTime::START + self.job.limits.total.0
    }

    /// The ending of the limit that leaves a reviewer nothing to spend, if one does.
    fn limit_on_review(&self) -> Option<Ending> {
        if let Some(ending) = self.reached_cap() {
            return Some(during_review(ending));
        }
        (self.now() >= self.end_of_total()).then(|| {
            let message = format!(
                "the review did not finish within the run's {} (limits.total)",
                self.job.limits.total
            );
            Ending::at_limit(Outcome::TimedOut, Reason::Total, message)
        })
    }

    /// A limit that had stopped the author already stands as the cause.
    fn stop_review(&mut self, ending: Ending) {
        if let Some(limit) = ending.stopped_by
            && self.phase.will_continue()
        {
            self.record_stop(limit);
        }
        self.abort(ending);
    }
}

fn during_review(ending: Ending) -> Ending {
    Ending { message: format!("the review did not finish: {}", ending.message), ..ending }
}
