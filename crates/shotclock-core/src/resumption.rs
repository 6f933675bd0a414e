//! Which runs may be taken up again, and how their jobs may differ then.

use std::time::Duration;

use crate::follow_up::Pass;
use crate::job::{Draft, Job, JobError, Limits, Override};
use crate::ledger::Ledger;
use crate::outcome::{Outcome, Reason};
use crate::time::{Period, exact};
use crate::usage::dollars;
use crate::views::record::{Record, State};

/// What the person who resumes a run asks for.
#[derive(Debug, Default)]
pub struct Changes {
    /// Time to add to `limits.total`.
    pub extend: Option<Period>,
    /// What to tell the agent.
    pub message: Option<String>,
    /// Whether the agent is to have a new session, with the prompt and a handover.
    pub is_fresh: bool,
    /// Keys of the job to set anew, each with its value as it was typed.
    pub keys: Vec<(String, String)>,
    pub names: ChangeNames,
}

/// What an interface calls the parts of [`Changes`], so that a mistake in one can be named.
#[derive(Clone, Copy, Debug)]
pub struct ChangeNames {
    pub keys: &'static str,
    pub extend: &'static str,
}

impl Default for ChangeNames {
    /// The fields of the API.
    fn default() -> Self {
        Self { keys: "set", extend: "extend" }
    }
}

impl Changes {
    /// Makes the changes to the stored job of the run that `record` describes.
    pub fn apply(&self, draft: &mut Draft, record: &Record) -> Result<(), JobError> {
        let settings: Vec<_> =
            self.keys.iter().map(|(key, value)| Override::assignment(self.names.keys, key, value)).collect();
        if let Some(kind) = settings.iter().rev().find_map(Override::new_kind) {
            draft.hand_over_to(kind)?;
        }
        for setting in settings {
            draft.set(setting);
        }
        if let Some(Period(extension)) = self.extend {
            let job = draft.resolve()?.job;
            // A check may have outlasted the budget, and must not use up the extension.
            let spent = Duration::from_millis(record.spent().as_millis() as u64);
            let total = job.limits.total.0.max(spent) + extension;
            draft.set(Override::text(self.names.extend, "limits.total", exact(total)));
        }
        Ok(())
    }

    /// Whether the resume starts the agent. Without a message, a run whose work has passed only tries what failed.
    pub fn start_the_agent(&self, ledger: &Ledger) -> bool {
        ledger.awaits_delivery().is_none() || self.message.is_some() || self.is_fresh
    }

    /// Refuses to take up a run that has succeeded, unless there is more to ask of it.
    pub fn check_follow_up(&self, run: &str, ledger: &Ledger) -> Result<(), ResumeError> {
        let has_a_request = self.message.as_ref().is_some_and(|message| !message.trim().is_empty());
        if ledger.pass == Some(Pass::Succeeded) && !has_a_request {
            return Err(ResumeError::NoRequest { run: run.into() });
        }
        Ok(())
    }

    /// The changes as the journal lists them. `job` has had them applied.
    pub fn listed(&self, job: &Job) -> Vec<String> {
        let mut listed: Vec<_> = self.keys.iter().map(|(key, value)| format!("{key}={value}")).collect();
        if self.extend.is_some() {
            listed.push(format!("limits.total={}", job.limits.total));
        }
        listed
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
    #[error("the work of run {run} has passed, so it has nothing left to do")]
    NoRequest { run: String },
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
    #[error("the run's journal and logs have grown past limits.output")]
    OutputSpent,
}

/// Whether the run can be resumed, whatever its job says.
pub fn check_run(record: &Record) -> Result<(), ResumeError> {
    let run = record.run.clone();
    if record.has_a_runner() {
        return Err(ResumeError::StillRunning { run });
    }
    if record.state == State::Queued {
        return Err(ResumeError::AlreadyQueued { run });
    }
    if record.outcome == Some(Outcome::Skipped) {
        return Err(ResumeError::NothingLeft { run });
    }
    if matches!(record.reason, Some(Reason::Tampered | Reason::Audit)) {
        return Err(ResumeError::Tampered { run });
    }
    Ok(())
}

/// Whether the run can go on under the job `after`.
///
/// The jobs are compared, and not the changes, since a key can be set under many spellings.
pub fn check_job(before: &Job, after: &Job) -> Result<(), ResumeError> {
    match changed_fixed_key(before, after) {
        Some(key) => Err(ResumeError::FixedKey { key }),
        None => Ok(()),
    }
}

/// Whether `limits` leave anything for an agent to spend.
pub fn check_budget(limits: &Limits, record: &Record, bytes_written: u64) -> Result<(), ResumeError> {
    if limits.total.0 <= record.spent() {
        return Err(ResumeError::NoTimeLeft);
    }
    if let Some(cap) = limits.cost_usd
        && let Some(spent) = record.usage.cost_usd
        && spent >= cap
    {
        return Err(ResumeError::CostSpent { spent });
    }
    let tokens = record.usage.counted_tokens();
    if limits.tokens.is_some_and(|cap| tokens >= cap) {
        return Err(ResumeError::TokensSpent { tokens });
    }
    if bytes_written > limits.output.0 {
        return Err(ResumeError::OutputSpent);
    }
    Ok(())
}

/// What to say if the cap on cost cannot take in all that the run has used before.
pub fn warning_of_unknown_cost(limits: &Limits, record: &Record) -> Option<String> {
    let is_missing =
        limits.cost_usd.is_some() && record.usage.counted_tokens() > 0 && !record.is_cost_known();
    is_missing.then(|| {
        "some of the run's earlier usage has no known cost, and so does not count toward limits.cost_usd"
            .into()
    })
}

/// The first key that differs, of those that cannot change once a run has begun.
fn changed_fixed_key(before: &Job, after: &Job) -> Option<&'static str> {
    if before.workspace != after.workspace {
        Some("workspace")
    } else if before.checkout != after.checkout {
        Some("checkout")
    } else if before.prompt != after.prompt || before.prompt_file != after.prompt_file {
        Some("prompt")
    } else if before.sandbox.mode != after.sandbox.mode {
        Some("sandbox.mode")
    } else if before.sandbox.workspace != after.sandbox.workspace {
        Some("sandbox.workspace")
    } else if before.is_private() != after.is_private() {
        Some("sandbox.read_only_workspace")
    } else if before.setup.is_some() != after.setup.is_some() {
        Some("setup")
    } else if before.name != after.name {
        Some("name")
    } else {
        None
    }
}
