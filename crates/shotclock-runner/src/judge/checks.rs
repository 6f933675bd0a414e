//! One judgement: the checks in their order, up to the first that fails.

use std::io;
use std::path::Path;

use shotclock_core::journal::{Check, ValidReport};
use shotclock_core::machine::{JudgeScope, Verdict};
use shotclock_core::outcome::{Ending, Exit, Reason};
use shotclock_core::text::{one_line, printable};
use shotclock_store::output::CopyError;
use tokio::sync::watch;

use super::guards::Guards;
use super::output::keep_output;
use crate::blocking::off_thread;
use crate::environment::{Announcement, Sandbox};
use crate::process::{Captured, HelperExit, Process, run_to_end};
use crate::recorder::{Recorder, storage_fault};

/// A check's result. The error is the verdict that ends the judgement there.
type Checked<T = ()> = Result<T, Verdict>;

pub(crate) struct Judge<'a> {
    pub sandbox: &'a Sandbox<'a>,
    pub recorder: &'a Recorder,
    pub guards: &'a Guards,
    /// The iteration that is judged, and its deadline.
    pub announced: Announcement,
    /// Becomes true when the check that is running is to be stopped.
    pub interrupted: watch::Receiver<bool>,
}

impl Judge<'_> {
    pub async fn judge(mut self, scope: JudgeScope) -> Verdict {
        let mut verdict = match self.check(scope).await {
            Ok(report) => Verdict::Passed(report),
            Err(verdict) => verdict,
        };
        if let Verdict::Failed { message: text, .. } | Verdict::Interrupted { output: text, .. } =
            &mut verdict
        {
            // In this order, since taking out invisible characters can put a secret together.
            *text = self.sandbox.environment().plan.redactor().text(&printable(text)).into_owned();
        }
        verdict
    }

    async fn check(&mut self, scope: JudgeScope) -> Checked<Option<ValidReport>> {
        let environment = self.sandbox.environment();
        // The output is kept whatever else is found, but tampering and giving up outweigh a defect in it.
        let kept = if scope == JudgeScope::Protected { Ok(()) } else { self.keep_output().await };
        self.check_tampering().await?;
        if scope == JudgeScope::KeepOnly {
            kept?;
            return Ok(None);
        }
        if let Some(reason) = environment.agent_files.gave_up() {
            return Err(Verdict::GaveUp(reason));
        }
        kept?;
        if let Some(changes) = self.guards.protected_changes().await {
            let message = format!("protected paths must be put back as they were: {changes}");
            return Err(Verdict::Failed { check: Check::Protect, message });
        }
        if scope == JudgeScope::Protected {
            return Ok(None);
        }

        let copy = environment.folder.output(self.announced.iteration);
        let report = self.check_report(&copy).await?;
        if let Some(command) = &environment.plan.job.validate.command {
            self.run_command(command, &copy).await?;
        }
        if let Some(script) = &environment.plan.job.validate.script {
            self.run_script(script).await?;
        }
        Ok(report)
    }

    async fn keep_output(&self) -> Checked {
        match keep_output(self.sandbox.environment(), self.recorder, self.announced.iteration).await {
            Ok(()) => Ok(()),
            Err(CopyError::Storage(error)) => Err(Verdict::Broken(storage_fault(&error))),
            Err(CopyError::Defect(defect)) => {
                Err(Verdict::Failed { check: Check::Output, message: defect.to_string() })
            }
        }
    }

    async fn check_tampering(&self) -> Checked {
        match self.guards.tampering().await {
            Some(what) => Err(Verdict::Tampered(what)),
            None => Ok(()),
        }
    }

    async fn check_report(&self, copy: &Path) -> Checked<Option<ValidReport>> {
        let environment = self.sandbox.environment();
        let Some(rules) = environment.plan.report.clone() else { return Ok(None) };
        let file = copy.join(environment.plan.job.report_file());
        let report = environment.folder.name_of(&file).into();
        let shown = environment.agent_files.report().to_owned();
        match off_thread(move || rules.check(&file, &shown)).await {
            Ok(summary) => Ok(Some(ValidReport { report, summary })),
            Err(defect) => Err(Verdict::Failed { check: defect.check(), message: defect.to_string() }),
        }
    }

    async fn run_command(&mut self, command: &str, copy: &Path) -> Checked {
        let Self { sandbox, announced, .. } = *self;
        let name = format!("`{}`", one_line(command, 200));
        self.run(Check::Command, &name, || sandbox.spawn_check(command, copy, announced)).await
    }

    async fn run_script(&mut self, script: &Path) -> Checked {
        // The script runs on the host, and the command has run the agent's code since the last look.
        self.check_tampering().await?;
        let git = self.guards.mend_git().await;
        self.recorder.warn_of(git.warning);
        if let Some(what) = git.unmended {
            return Err(Verdict::Tampered(what));
        }
        let environment = self.sandbox.environment();
        let announced = self.announced;
        let dir = environment.folder.iteration(announced.iteration);
        self.run(Check::Script, "validate.script", || {
            environment.spawn_script(script, dir, announced, Vec::new())
        })
        .await
    }

    async fn run(
        &mut self,
        check: Check,
        name: &str,
        spawn: impl FnOnce() -> io::Result<Process>,
    ) -> Checked {
        if *self.interrupted.borrow() {
            return Err(Verdict::Interrupted { check, output: String::new() });
        }
        let job = &self.sandbox.environment().plan.job;
        let mut printed = Captured::default();
        let interrupt = self.interrupted.wait_for(|interrupted| *interrupted);
        let sink = |_, bytes: &[u8]| printed.push(bytes);
        match run_to_end(spawn(), Vec::new(), job.validate.timeout.0, interrupt, sink).await {
            HelperExit::Exited(Exit::SUCCESS) => Ok(()),
            HelperExit::Exited(exit) => {
                let output = printed.text();
                if check == Check::Command {
                    self.recorder.note_refusals(self.sandbox.refusals_in(&output));
                }
                Err(Verdict::Failed { check, message: format!("{name} {exit}\n{output}") })
            }
            HelperExit::TimedOut | HelperExit::Interrupted => {
                Err(Verdict::Interrupted { check, output: printed.text() })
            }
            HelperExit::NotStarted(error) => {
                let ending = self.sandbox.failure_to_confine(&error).unwrap_or_else(|| {
                    Ending::runner_error(Reason::Validator, format!("could not start {name}: {error}"))
                });
                Err(Verdict::Broken(ending))
            }
        }
    }
}
