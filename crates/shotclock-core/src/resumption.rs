//! Which runs may be taken up again, and how their jobs may differ then.

use std::time::Duration;

use crate::job::{Draft, Job, JobError, Override};
use crate::outcome::Reason;
use crate::time::{Period, exact};
use crate::usage::dollars;
use crate::views::record::{Record, State};

#[derive(Debug, Default)]
pub struct Changes {
    pub extend: Option<Period>,
    /// What to tell the agent.
    pub words: Option<String>,
    pub keys: Vec<(String, String)>,
}

impl Changes {
    pub fn apply(&self, draft: &mut Draft, record: &Record) -> Result<(), JobError> {
        self.keys.iter().for_each(|(key, value)| draft.set(Override::assignment("--set", key, value)));
        if let Some(Period(more)) = self.extend {
            let total = draft
                .settle()?
                .0
                .limits
                .total
                .0
                .max(Duration::from_millis(record.spent().as_millis() as u64));
            draft.set(Override::text("--extend", "limits.total", exact(total + more)));
        }
        Ok(())
    }

    /// As the journal has them. `job` has had them applied.
    pub fn listed(&self, job: &Job) -> Vec<String> {
        let total = self.extend.map(|_| format!("limits.total={}", job.limits.total));
        self.keys.iter().map(|(key, value)| format!("{key}={value}")).chain(total).collect()
    }
}

/// Why a run cannot be resumed. The messages name no flag or field: each interface adds its own remedy.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ResumeError {
    #[error("run {run} is still running")]
    StillRunning { run: String },
    #[error("run {run} is in the queue already")]
    AlreadyQueued { run: String },
    #[error("run {run} has nothing left to do")]
    NothingLeft { run: String },
    #[error("run {run} was tampered with, and cannot be trusted to go on")]
    Tampered { run: String },
    #[error("`{key}` cannot change in a run that has begun; start a new one")]
    FixedKey { key: &'static str },
    #[error("the run has no time left")]
    NoTimeLeft,
    #[error("the run has spent {}", dollars(*spent))]
    CostSpent { spent: f64 },
    #[error("the run has used {tokens} tokens")]
    TokensSpent { tokens: u64 },
}

pub fn check_run(record: &Record) -> Result<(), ResumeError> {
    let run = record.run.clone();
    if record.has_a_runner() {
        return Err(ResumeError::StillRunning { run });
    }
    if record.state == State::Queued {
        return Err(ResumeError::AlreadyQueued { run });
    }
    if record.outcome.is_some_and(|outcome| outcome.is_fine()) {
        return Err(ResumeError::NothingLeft { run });
    }
    if matches!(record.reason, Some(Reason::Tampered | Reason::Audit)) {
        return Err(ResumeError::Tampered { run });
    }
    Ok(())
}

/// It compares the jobs themselves, since a key can be set under many spellings.
pub fn check_job(before: &Job, after: &Job, record: &Record) -> Result<(), ResumeError> {
    let fixed = [
        ("agent.kind", before.agent.kind == after.agent.kind),
        ("workspace", before.workspace == after.workspace),
        ("checkout", before.checkout == after.checkout),
        ("prompt", (&before.prompt, &before.prompt_file) == (&after.prompt, &after.prompt_file)),
        ("sandbox.mode", before.sandbox.mode == after.sandbox.mode),
        ("name", before.name == after.name),
    ];
    if let Some((key, _)) = fixed.into_iter().find(|(_, is_same)| !is_same) {
        return Err(ResumeError::FixedKey { key });
    }
    let limits = &after.limits;
    if limits.total.0 <= record.spent() {
        return Err(ResumeError::NoTimeLeft);
    }
    if let Some((spent, cap)) = record.usage.cost_usd.zip(limits.cost_usd)
        && spent >= cap
    {
        return Err(ResumeError::CostSpent { spent });
    }
    let tokens = record.usage.counted_tokens();
    if limits.tokens.is_some_and(|cap| tokens >= cap) {
        return Err(ResumeError::TokensSpent { tokens });
    }
    Ok(())
}
