//! Trying the check before the agent starts, so that no model is paid for a run that cannot pass or need not run.

use shotclock_core::change::first_program;
use shotclock_core::job::BaselineCheck;
use shotclock_core::journal::Check;
use shotclock_core::machine::Verdict;
use shotclock_core::outcome::{Ending, Exit, Outcome, Reason};
use tokio::sync::watch;

use super::clean::{CleanCheck, CleanChecks};
use super::programs::Programs;
use crate::cancel::Cancels;
use crate::environment::{Announcement, Sandbox};
use crate::recorder::Recorder;
use crate::work::Work;

/// The ending of a run whose check begins with a program that the sandbox lacks.
pub(crate) fn missing_program(sandbox: &Sandbox<'_>) -> Option<Ending> {
    let validate = &sandbox.environment().plan.job.validate;
    let hidden = validate.hidden.as_ref().and_then(|hidden| hidden.command.as_ref());
    for (key, command) in
        [("validate.command", validate.command.as_ref()), ("validate.hidden.command", hidden)]
    {
        if let Some(program) = command.and_then(|command| first_program(command))
            && !sandbox.has_program(&program)
        {
            let message = format!(
                "{key} begins with `{program}`, which is not on the sandbox's PATH; install it, add its folder to PATH, or give its path"
            );
            return Some(Ending::runner_error(Reason::Validator, message));
        }
    }
    None
}

/// Runs the check on the start, if the job asks for that. Returns the ending, unless the run is to go on.
pub(crate) async fn check_baseline(
    sandbox: &Sandbox<'_>,
    work: &Work,
    recorder: &Recorder,
    cancels: &Cancels,
) -> Option<Ending> {
    let validate = &sandbox.environment().plan.job.validate;
    let command = validate.command.as_ref().filter(|_| validate.baseline == BaselineCheck::MustFail)?;
    let check = CleanCheck { check: Check::Command, command, hidden: None };
    match check_the_start(sandbox, work, recorder, cancels, check).await {
        Ok(CheckResult::Passed) => {
            Some(Ending::new(Outcome::Skipped, None, "validate.command passes already (validate.baseline)"))
        }
        // A check that hangs has failed too.
        Ok(CheckResult::Failed { .. } | CheckResult::TimedOut { .. }) => None,
        Err(ending) => Some(ending),
    }
}

/// What a check has found of the start. Its text is redacted.
#[derive(Debug)]
pub enum CheckResult {
    Passed,
    Failed { exit: Option<Exit>, message: String },
    TimedOut { output: String },
}

/// One of a job's checks, by its key.
#[derive(Debug)]
pub struct TriedCheck {
    pub key: &'static str,
    pub result: CheckResult,
}

/// Runs each check of the sandbox's on the start, with the job's services. The error is a fault that ends the trial.
pub(crate) async fn try_checks(
    sandbox: &Sandbox<'_>,
    work: &Work,
    recorder: &Recorder,
    cancels: &Cancels,
    tried: &mut Vec<TriedCheck>,
) -> Result<(), Ending> {
    let validate = &sandbox.environment().plan.job.validate;
    let mut checks = Vec::new();
    if let Some(command) = &validate.command {
        checks.push(("validate.command", CleanCheck { check: Check::Command, command, hidden: None }));
    }
    if let (Some(hidden), Some(command)) = (&validate.hidden, validate.hidden_command()) {
        checks.push((
            "validate.hidden",
            CleanCheck { check: Check::Hidden, command, hidden: Some(&hidden.files) },
        ));
    }
    if checks.is_empty() {
        // The sandbox and the services are tried all the same.
        let nothing = CleanCheck { check: Check::Command, command: "true", hidden: None };
        check_the_start(sandbox, work, recorder, cancels, nothing).await?;
    }
    for (key, check) in checks {
        let result = check_the_start(sandbox, work, recorder, cancels, check).await?;
        tried.push(TriedCheck { key, result });
    }
    Ok(())
}

async fn check_the_start(
    sandbox: &Sandbox<'_>,
    work: &Work,
    recorder: &Recorder,
    cancels: &Cancels,
    check: CleanCheck<'_>,
) -> Result<CheckResult, Ending> {
    let (interrupt, interrupted) = watch::channel(false);
    let mut programs = Programs::new(sandbox, recorder, Announcement::default(), interrupted);
    let checking = async {
        match work {
            Work::Direct(_) => programs.run_in_workspace(check.command).await,
            Work::Private(work) => {
                let mut checks = CleanChecks { programs: &mut programs, work, cancels };
                checks.run(check, &work.change_of_setup()).await
            }
        }
    };
    let interrupting = async {
        cancels.beyond(0).await;
        _ = interrupt.send(true);
        std::future::pending().await
    };
    let checked = tokio::select! {
        checked = checking => checked,
        never = interrupting => never,
    };
    if let Some(ending) = cancels.ending() {
        return Err(ending);
    }
    match checked {
        Ok(()) | Err(Verdict::Passed(_)) => Ok(CheckResult::Passed),
        Err(Verdict::Broken(ending)) => Err(ending),
        Err(Verdict::Interrupted { output, .. }) => {
            Ok(CheckResult::TimedOut { output: programs.redacted(&output) })
        }
        Err(Verdict::Failed { message, .. } | Verdict::GaveUp(message) | Verdict::Tampered(message)) => {
            Ok(CheckResult::Failed { exit: programs.last_exit, message: programs.redacted(&message) })
        }
    }
}
