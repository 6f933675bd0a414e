//! One judgement: the checks in their order, up to the first that fails.

use std::io;
use std::path::Path;
use std::sync::Arc;

use shotclock_core::job::Mode;
use shotclock_core::journal::{Check, Event, ValidReport};
use shotclock_core::machine::{JudgeScope, Verdict};
use shotclock_core::outcome::{Ending, Exit, Reason};
use shotclock_core::text::{list_some, one_line, printable};
use shotclock_store::output::{self, CopyError};
use tokio::sync::watch;

use crate::context::{Context, off_thread};
use crate::git;
use crate::process::{Finish, NotStarted, Printed, Process, run_to_end};
use crate::protect::Guarded;
use crate::sandbox::{self, Guest};
use crate::scribe::storage_fault;

pub(crate) struct Judge<'a> {
    pub context: &'a Context,
    pub guarded: Arc<Guarded>,
    pub iteration: u32,
    pub interrupted: watch::Receiver<bool>,
}

impl Judge<'_> {
    pub async fn judge(mut self, scope: JudgeScope) -> Verdict {
        let mut verdict = self.check(scope).await.map_or_else(|verdict| verdict, Verdict::Passed);
        if let Verdict::Failed { message: text, .. } | Verdict::Interrupted { output: text, .. } =
            &mut verdict
        {
            // In this order, since taking out invisible characters can put a secret together.
            *text = self.context.plan.redactor().text(&printable(text)).into_owned();
        }
        verdict
    }

    async fn check(&mut self, scope: JudgeScope) -> Result<Option<ValidReport>, Verdict> {
        let (context, job) = (self.context, &self.context.plan.job);
        let kept =
            if scope == JudgeScope::Protected { Ok(()) } else { keep_output(context, self.iteration).await };
        self.check_fixed().await?;
        if scope == JudgeScope::KeepOnly {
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
        if scope == JudgeScope::Protected {
            return Ok(None);
        }

        let copy = context.folder.output(self.iteration);
        let report = self.check_report(&copy).await?;
        if let Some(command) = &job.validate.command {
            let (guest, argv) =
                (Guest::Check { copy: &copy }, vec!["sh".into(), "-c".into(), command.clone()]);
            // Where protected paths are not read-only, bytecode that was planted there would stand in for them.
            let is_plantable = !job.validate.protect.is_empty() && job.sandbox.mode != Mode::Full;
            let defaults = Vec::from_iter(is_plantable.then(|| ("PYTHONPYCACHEPREFIX", "/dev/null".into())));
            let spawn = || {
                context.spawn_guest(guest, argv, defaults, context.network.open(&context.plan, guest, None)?)
            };
            self.run(Check::Command, &format!("`{}`", one_line(command, 200)), spawn).await?;
        }
        if let Some(script) = &job.validate.script {
            // The command has run the agent's code since the last look.
            self.check_fixed().await?;
            git::disarm(context).await.map_err(Verdict::Tampered)?;
            let program = context.host_script(script, context.folder.iteration(self.iteration));
            self.run(Check::Script, "validate.script", || context.spawn(&program, true)).await?;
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

    async fn run(
        &mut self,
        check: Check,
        name: &str,
        spawn: impl FnOnce() -> io::Result<Process>,
    ) -> Result<(), Verdict> {
        let mut printed = Printed::default();
        let finish = if *self.interrupted.borrow() {
            Finish::Interrupted
        } else {
            let interrupt = self.interrupted.wait_for(|interrupted| *interrupted);
            run_to_end(spawn(), Vec::new(), interrupt, |_, bytes| printed.push(bytes)).await
        };
        match finish {
            Finish::Exited(Exit::SUCCESS) => Ok(()),
            Finish::Exited(exit) => {
                if check == Check::Command {
                    sandbox::note_refusals_in(&printed.text(), self.context);
                }
                Err(Verdict::Failed { check, message: format!("{name} {exit}\n{}", printed.text()) })
            }
            Finish::Interrupted => Err(Verdict::Interrupted { check, output: printed.text() }),
            Finish::NotStarted(NotStarted::Sandbox(error)) => {
                Err(Verdict::Broken(sandbox::unavailable(self.context.plan.job.sandbox.mode, &error)))
            }
            Finish::NotStarted(error) => Err(Verdict::Broken(Ending::runner_error(
                Reason::Validator,
                format!("could not start {name}: {error}"),
            ))),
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
    let (under, redactor) = (Some(context.folder.name_of(&to)), context.plan.redactor());
    let copied = off_thread(move || output::copy(&from, &to, &redactor)).await;
    let files = copied.iter().flat_map(|copied| &copied.files);
    let files = files.map(|(path, hash)| (context.folder.name_of(path), hash.to_string())).collect();
    context.note(Event::Files { under, files });
    match copied.map(|copied| copied.left_out) {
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
