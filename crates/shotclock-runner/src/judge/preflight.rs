//! Trying the check before the agent starts, so that no model is paid for a run that cannot pass or need not run.

use shotclock_core::change::first_program;
use shotclock_core::job::BaselineCheck;
use shotclock_core::journal::Check;
use shotclock_core::machine::Verdict;
use shotclock_core::outcome::{Ending, Outcome, Reason};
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
    let (interrupt, interrupted) = watch::channel(false);
    let mut programs = Programs::new(sandbox, recorder, Announcement::default(), interrupted);
    let checking = async {
        match work {
            Work::Direct(_) => programs.run_in_workspace(command).await,
            Work::Private(work) => {
                let check = CleanCheck { check: Check::Command, command, hidden: None };
                CleanChecks { programs: &mut programs, work, cancels }.run(check, &work.no_change()).await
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
    cancels.ending().or(match checked {
        Ok(()) => {
            Some(Ending::new(Outcome::Skipped, None, "validate.command passes already (validate.baseline)"))
        }
        Err(Verdict::Broken(ending)) => Some(ending),
        // A check that hangs has failed too.
        Err(_) => None,
    })
}
