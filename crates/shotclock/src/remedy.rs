//! What to type next after an error. The libraries say what failed, and leave flags and commands to this.

use shotclock_core::command::CommandError;
use shotclock_core::job::{Cause, JobError, Kind};
use shotclock_core::resumption::ResumeError;
use shotclock_runner::StartError;
use shotclock_runner::batch::BatchError;
use shotclock_runner::offline::OfflineError;
use shotclock_runner::offline::delivery::ApplyError;

/// The whole of what to tell the user about `error`.
pub fn message(error: &anyhow::Error) -> String {
    if let Some(error) = job_error(error) {
        return error.to_string();
    }
    if let Some(remedy) = error.downcast_ref().and_then(remedy_for_apply) {
        return format!("{error:#}; {remedy}");
    }
    if let Some(BatchError::StillRunning(id)) = error.downcast_ref() {
        return format!("{error}; `shotclock wait --batch {id}` waits for it, and `cancel` ends it");
    }
    match error.downcast_ref().and_then(remedy) {
        Some(remedy) => format!("{error:#}; {remedy}"),
        None => format!("{error:#}"),
    }
}

/// The mistake in a job that `error` is, reworded where a flag or a command mends it.
///
/// The remedy cannot go at the end, since the message ends with the line at fault.
pub fn job_error(error: &anyhow::Error) -> Option<JobError> {
    let mut error = error.downcast_ref::<JobError>()?.clone();
    match error.cause {
        Cause::NoAgent => {
            error.problem = format!(
                "`agent.kind`: no agent is named; pass --agent or set it to one of {}",
                Kind::names()
            );
        }
        Cause::NoPrompt => {
            error.problem =
                "`prompt`: there is no prompt; pass -p TEXT, or set `prompt` or `prompt_file`".into();
        }
        Cause::NoScript => error.problem += "; `shotclock init` writes one",
        _ => {}
    }
    Some(error)
}

fn remedy_for_apply(error: &ApplyError) -> Option<String> {
    Some(match error {
        ApplyError::Live { run } => format!("`shotclock wait {run}` waits for it"),
        ApplyError::Elsewhere { run } | ApplyError::NoWorkTree { run } => {
            format!("`shotclock diff {run}` prints a patch for `git apply`")
        }
        ApplyError::Direct { run } | ApplyError::Tampered { run } => {
            format!("`shotclock diff {run}` shows what it did")
        }
        _ => return None,
    })
}

fn remedy(error: &OfflineError) -> Option<&'static str> {
    Some(match error {
        OfflineError::Command(CommandError::IsAQuestion { .. }) => "use `shotclock answer`",
        OfflineError::Command(CommandError::NotAQuestion { .. }) => {
            "use `shotclock approve` or `shotclock deny`"
        }
        OfflineError::Resume(ResumeError::NoRequest { .. }) => "ask for more with -p TEXT",
        OfflineError::Resume(ResumeError::NoTimeLeft) => "add some with --extend, such as --extend 10m",
        OfflineError::Resume(ResumeError::CostSpent { .. }) => "raise its cap with --set limits.cost_usd=...",
        OfflineError::Resume(ResumeError::TokensSpent { .. }) => "raise its cap with --set limits.tokens=...",
        OfflineError::Resume(ResumeError::OutputSpent) => "raise it with --set limits.output=...",
        OfflineError::Start(StartError::Changed(_)) => "`shotclock resume --set` takes that name",
        OfflineError::HasEnded { can_resume: true, .. } => "`shotclock resume` can take it up again",
        OfflineError::StaysParked { .. } => "mend that, and run `shotclock resume`",
        _ => return None,
    })
}
