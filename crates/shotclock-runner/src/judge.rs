//! One judgement: the checks in their order, up to the first that fails.

use std::path::Path;
use std::sync::Arc;

use shotclock_core::event::{Check, ValidReport};
use shotclock_core::machine::{Scope, Verdict};
use shotclock_core::outcome::{Ending, Exit, Reason};
use shotclock_core::text::{list_some, one_line};
use shotclock_sandbox::Program;
use shotclock_store::output::{self, CopyError};
use tokio::sync::watch;

use crate::context::{Context, off_thread};
use crate::process::{Finish, Printed, run_to_end};
use crate::protect::Guarded;
use crate::scribe::storage_fault;

pub(crate) struct Judge<'a> {
    pub context: &'a Context,
    pub guarded: Arc<Guarded>,
    pub iteration: u32,
    pub interrupted: watch::Receiver<bool>,
}

impl Judge<'_> {
    pub async fn judge(mut self, scope: Scope) -> Verdict {
        self.check(scope).await.map_or_else(|verdict| verdict, Verdict::Passed)
    }

    async fn check(&mut self, scope: Scope) -> Result<Option<ValidReport>, Verdict> {
        let (context, job) = (self.context, &self.context.plan.job);
        let kept =
            if scope == Scope::Protected { Ok(()) } else { keep_output(context, self.iteration).await };
        self.check_fixed().await?;
        if scope == Scope::KeepOnly {
            return kept.map(|()| None);
        }
        if let Some(reason) = context.desk.gave_up() {
            return Err(Verdict::GaveUp(reason));
        }
        kept?;
        if let Some(changes) = compare(&self.guarded, |guarded| guarded.protected.changes()).await {
            let message = format!("protected paths must be put back as they were: {changes}");
            return Err(Verdict::Failed { check: Check::Protect, message });
        }
        if scope == Scope::Protected {
            return Ok(None);
        }

        let copy = context.folder.output(self.iteration);
        let report = self.check_report(&copy).await?;
        if let Some(command) = &job.validate.command {
            let program = context.confined(vec!["sh".into(), "-c".into(), command.clone()], &[], &copy);
            self.run(Check::Command, &format!("`{}`", one_line(command, 200)), &program).await?;
        }
        if let Some(script) = &job.validate.script {
            // The command has run the agent's code since the last look.
            self.check_fixed().await?;
            self.run(
                Check::Script,
                "validate.script",
                &context.host_script(script, context.folder.iteration(self.iteration)),
            )
            .await?;
        }
        Ok(report)
    }

    async fn check_fixed(&self) -> Result<(), Verdict> {
        tampering(&self.guarded).await.map_or(Ok(()), |what| Err(Verdict::Tampered(what)))
    }

    async fn check_report(&self, copy: &Path) -> Result<Option<ValidReport>, Verdict> {
        let Some(rules) = self.context.plan.report.clone() else { return Ok(None) };
        let (path, shown) =
            (copy.join(self.context.plan.job.report_file()), self.context.desk.report().to_owned());
        let report = path.strip_prefix(&self.context.folder.dir).unwrap_or(&path).to_owned();
        match off_thread(move || rules.check(&path, &shown)).await {
            Ok(summary) => Ok(Some(ValidReport { report, summary })),
            Err((check, message)) => Err(Verdict::Failed { check, message }),
        }
    }

    async fn run(&mut self, check: Check, name: &str, program: &Program) -> Result<(), Verdict> {
        let mut printed = Printed::default();
        let finish = if *self.interrupted.borrow() {
            Finish::Interrupted
        } else {
            let interrupt = self.interrupted.wait_for(|interrupted| *interrupted);
            run_to_end(self.context.spawn(program, true), Vec::new(), interrupt, |_, bytes| {
                printed.push(bytes)
            })
            .await
        };
        let broken = |why: String| {
            Verdict::Broken(Ending::runner_error(Reason::Validator, format!("could not start {name}: {why}")))
        };
        match finish {
            Finish::Exited(Exit::SUCCESS) => Ok(()),
            Finish::Exited(exit) => {
                Err(Verdict::Failed { check, message: format!("{name} {exit}\n{}", printed.text()) })
            }
            Finish::Interrupted => Err(Verdict::Interrupted { check, output: printed.text() }),
            Finish::NotStarted(error) => Err(broken(error)),
        }
    }
}

/// Names the job's own files that have changed, if any has.
pub(crate) async fn tampering(guarded: &Arc<Guarded>) -> Option<String> {
    compare(guarded, |guarded| guarded.fixed.changes()).await
}

async fn compare(guarded: &Arc<Guarded>, changes: fn(&Guarded) -> Option<String>) -> Option<String> {
    if guarded.is_empty() {
        return None;
    }
    let guarded = guarded.clone();
    off_thread(move || changes(&guarded)).await
}

/// Copies the output folder into the run's record.
pub(crate) async fn keep_output(context: &Context, iteration: u32) -> Result<(), Verdict> {
    let (from, to) = (context.desk.output(), context.folder.output(iteration));
    match off_thread(move || output::copy(&from, &to)).await {
        Ok(left_out) if left_out.is_empty() => {}
        Ok(left_out) => {
            let names = list_some(left_out.iter().map(|path| format!("{path:?}")));
            context.warn(format!("only regular files are kept from the output folder; left out: {names}"));
        }
        Err(CopyError::Defect(message)) => return Err(Verdict::Failed { check: Check::Output, message }),
        Err(CopyError::Storage(error)) => return Err(Verdict::Broken(storage_fault(&error))),
    }
    Ok(())
}
