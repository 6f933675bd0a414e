//! Checking a job's reviewer before the author starts, and planning its run.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use shotclock_agents::SignIn;
use shotclock_core::job::{Draft, Job, JobError, Report};
use shotclock_core::machine::ReviewBudget;
use shotclock_core::review;
use shotclock_core::time::{Allowance, Period};
use shotclock_store::text_file;

use super::checked::Plan;
use super::inputs::read;
use super::other_agents;
use super::report::ReportRules;

/// A reviewer must be gone well before its author's runner gives up waiting for it.
const MAX_GRACE: Duration = Duration::from_secs(2);
/// A report that does not fit the schema earns one retry.
const MAX_ITERATIONS: u32 = 2;

/// What a job's `[review]` names on this machine.
#[derive(Debug)]
pub(crate) struct ReviewPlan {
    pub rubric: Option<String>,
    /// The reviewer's own job.
    draft: Draft,
    pub(super) sign_in: Option<SignIn>,
    /// The files of its cloud's credentials, which the author's sandbox must hide too.
    pub(super) credential_files: Vec<PathBuf>,
}

impl ReviewPlan {
    /// `author` is how the job's own agent signs in.
    pub(super) fn of(draft: &Draft, job: &Job, author: Option<&SignIn>) -> Result<Option<Self>, JobError> {
        let (Some(review), Some(own_draft)) = (&job.review, job.reviewer_draft()) else { return Ok(None) };
        let rubric = match &review.rubric {
            Some(path) => Some(read(draft, "review.rubric", path, text_file::MAX_JOB_BYTES)?),
            None => None,
        };
        if rubric.as_ref().is_some_and(|rubric| rubric.trim().is_empty()) {
            return Err(
                draft.mistake("review.rubric", "the file is empty; say what the reviewer is to look for")
            );
        }
        let reviewer = Plan::new(&own_draft).map_err(|error| draft.blame("review.agent", error))?;
        if review.agent.is_some() {
            other_agents::check(draft, "review.agent", &reviewer, job, author)?;
        }
        Ok(Some(Self {
            rubric,
            draft: own_draft,
            sign_in: reviewer.sign_in,
            credential_files: reviewer.credential_files,
        }))
    }

    /// The plan for one review, but for its prompt and its time.
    pub fn plan(&self, budget: ReviewBudget) -> Result<Plan, String> {
        let mut plan = Plan::new(&self.draft).map_err(|error| error.problem)?;
        let rules = ReportRules::new(Some(review::SCHEMA.into())).map_err(|error| error.to_string())?;
        plan.report = Some(Arc::new(rules));
        plan.is_reviewer = true;
        let job = &mut plan.job;
        job.name = Some("review".into());
        job.report = Some(Report { file: review::REPORT_FILE.into(), schema: None });
        job.validate.max_iterations = MAX_ITERATIONS;
        job.limits.cost_usd = budget.cost_usd;
        job.limits.tokens = budget.tokens;
        job.limits.grace = Period(MAX_GRACE);
        Ok(plan)
    }
}

impl Plan {
    /// Gives a reviewer `left` in place of `review.timeout`, which may be more than the run has.
    pub(crate) fn shorten_to(&mut self, left: Duration) {
        let left = Duration::from_millis(left.as_millis() as u64 + 1);
        let at_most_a_tenth = |margin: Allowance| Allowance(margin.0.map(|margin| margin.min(left / 10)));
        self.job.limits.total = Period(left);
        self.job.limits.wrap_up = at_most_a_tenth(self.job.limits.wrap_up);
        self.job.validate.min_remaining = at_most_a_tenth(self.job.validate.min_remaining);
    }
}
