//! Which runs may be taken up again, and how their jobs may differ then.

use std::time::Duration;

use crate::job::{Draft, Job, Mistake, Override};
use crate::outcome::Reason;
use crate::record::{Record, State};
use crate::time::{Period, exact};
use crate::usage::dollars;

#[derive(Debug, Default)]
pub struct Changes {
    pub extend: Option<Period>,
    /// What to tell the agent.
    pub words: Option<String>,
    pub keys: Vec<(String, String)>,
}

impl Changes {
    pub fn apply(&self, draft: &mut Draft, record: &Record) -> Result<(), Mistake> {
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

pub fn check_run(record: &Record) -> Result<(), String> {
    let why = match (record.outcome, record.reason) {
        _ if record.has_a_runner() => "is still running",
        _ if record.state == State::Queued => "is in the queue already",
        (Some(outcome), _) if outcome.is_fine() => "has nothing left to do",
        (_, Some(Reason::Tampered | Reason::Audit)) => "was tampered with, and cannot be trusted to go on",
        _ => return Ok(()),
    };
    Err(format!("run {} {why}", record.run))
}

/// It compares the jobs themselves, since a key can be set under many spellings.
pub fn check_job(before: &Job, after: &Job, record: &Record) -> Result<(), String> {
    let fixed = [
        ("agent.kind", before.agent.kind == after.agent.kind),
        ("workspace", before.workspace == after.workspace),
        ("checkout", before.checkout == after.checkout),
        ("prompt", (&before.prompt, &before.prompt_file) == (&after.prompt, &after.prompt_file)),
        ("sandbox.mode", before.sandbox.mode == after.sandbox.mode),
        ("name", before.name == after.name),
    ];
    if let Some((key, _)) = fixed.iter().find(|(_, is_same)| !is_same) {
        return Err(format!("`{key}` cannot change in a run that has begun; start a new one"));
    }
    let (limits, tokens) = (&after.limits, record.usage.counted_tokens());
    match record.usage.cost_usd.zip(limits.cost_usd) {
        _ if limits.total.0 <= record.spent() => {
            Err("the run has no time left; add some with --extend, such as --extend 10m".into())
        }
        Some((spent, cap)) if spent >= cap => {
            Err(format!("the run has spent {}; raise its cap with --set limits.cost_usd=...", dollars(spent)))
        }
        _ if limits.tokens.is_some_and(|cap| tokens >= cap) => {
            Err(format!("the run has used {tokens} tokens; raise its cap with --set limits.tokens=..."))
        }
        _ => Ok(()),
    }
}
