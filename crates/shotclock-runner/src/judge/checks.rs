//! One judgement: the checks in their order, up to the first that fails.

use std::path::Path;

use shotclock_core::journal::{Check, ValidReport};
use shotclock_core::machine::{JudgeScope, Verdict};
use shotclock_core::review::no_verdict;
use shotclock_core::text::list_some;
use shotclock_store::output::CopyError;
use shotclock_workspace::change::Change;
use shotclock_workspace::copy::{CleanCopy, CleanOptions};

use super::clean::{CleanCheck, CleanChecks};
use super::guards::Guards;
use super::output::keep_output;
use super::programs::{Checked, Programs};
use crate::blocking::off_thread;
use crate::cancel::Cancels;
use crate::environment::ScriptView;
use crate::recorder::storage_fault;
use crate::work::{DirectWork, PrivateWork, ScriptUse, Work};

const READ_CHANGE: &str = "read the agent's change";
const MAKE_PREVIEW: &str = "make the workspace for validate.script";

pub(crate) struct Judge<'a> {
    pub programs: Programs<'a>,
    pub work: &'a Work,
    pub guards: &'a Guards,
    pub cancels: &'a Cancels,
}

impl<'a> Judge<'a> {
    pub async fn judge(mut self, scope: JudgeScope) -> Verdict {
        let checked = match self.work {
            _ if self.programs.sandbox.environment().plan.is_reviewer => self.check_reviewer(scope).await,
            Work::Direct(work) => self.check_direct(work, scope).await,
            Work::Private(work) => self.check_private(work, scope).await,
        };
        let mut verdict = match checked {
            Ok(report) => Verdict::Passed(report),
            Err(verdict) => verdict,
        };
        if let Verdict::Failed { message: text, .. } | Verdict::Interrupted { output: text, .. } =
            &mut verdict
        {
            *text = self.programs.redacted(text);
        }
        verdict
    }

    /// The change that has passed, and a clean copy with it. Neither has the agent's commits, whose messages are its words.
    pub async fn copy_for_review(&mut self, work: &'a PrivateWork) -> Checked<(Change, CleanCopy)> {
        let change =
            work.passed_files().ok_or_else(|| Verdict::Broken(no_verdict("no change has passed")))?;
        self.programs.continue_log();
        let mut checks = CleanChecks { programs: &mut self.programs, work, cancels: self.cancels };
        match checks.make_copy(Check::Review, &change, CleanOptions::default()).await {
            Ok(clean) => Ok((change, clean)),
            Err(Verdict::Failed { check, message }) => {
                Err(Verdict::Failed { check, message: self.programs.redacted(&message) })
            }
            Err(Verdict::Interrupted { .. }) => Err(Verdict::Broken(no_verdict(
                "its dependencies were not installed in time (validate.timeout)",
            ))),
            Err(verdict) => Err(verdict),
        }
    }

    /// A reviewer's edits are dropped, so only its report is judged.
    async fn check_reviewer(&self, scope: JudgeScope) -> Checked<Option<ValidReport>> {
        if scope == JudgeScope::Protected {
            return Ok(None);
        }
        let kept = self.keep_output().await;
        self.check_giving_up()?;
        kept?;
        self.check_report().await
    }

    async fn check_private(
        &mut self,
        work: &'a PrivateWork,
        scope: JudgeScope,
    ) -> Checked<Option<ValidReport>> {
        let sandbox = self.programs.sandbox;
        let environment = sandbox.environment();
        if scope == JudgeScope::Protected {
            // The change that passed is out of reach, so nothing that has happened since can alter it.
            self.check_tampering().await?;
            return Ok(None);
        }
        work.set_passed(None);
        let kept = self.keep_output().await;
        self.check_tampering().await?;
        if scope == JudgeScope::KeepOnly {
            return kept.map(|()| None);
        }
        let mut candidate = self.programs.prepare(READ_CHANGE, work.fix(sandbox, self.cancels)).await?;
        if let Some(what) = work.scope.tampering(&candidate.fixed.change) {
            return Err(Verdict::Tampered(what));
        }
        self.check_giving_up()?;
        kept?;
        if !candidate.fixed.unkept.is_empty() {
            let names = list_some(candidate.fixed.unkept);
            let message =
                format!("part of your change cannot be kept; remove it, or have git ignore it: {names}");
            return Err(Verdict::Failed { check: Check::Change, message });
        }
        fail_on(work.scope.defect(&candidate.fixed.change))?;

        let report = self.check_report().await?;
        let validate = &environment.plan.job.validate;
        let mut checks = CleanChecks { programs: &mut self.programs, work, cancels: self.cancels };
        if let Some(command) = &validate.command {
            checks.run_command(command, &mut candidate).await?;
        }
        if let (Some(hidden), Some(command)) = (&validate.hidden, validate.hidden_command()) {
            let check = CleanCheck { check: Check::Hidden, command, hidden: Some(&hidden.files) };
            checks.run(check, &candidate.fixed.change).await?;
        }
        if let Some(script) = &validate.script {
            let viewing =
                work.view_of(&candidate.fixed.change, ScriptUse::Verdict, environment, self.cancels);
            let view = self.programs.prepare(MAKE_PREVIEW, viewing).await?;
            self.run_script(script, &view).await?;
        }
        work.set_passed(Some(candidate));
        Ok(report)
    }

    async fn check_direct(&mut self, work: &DirectWork, scope: JudgeScope) -> Checked<Option<ValidReport>> {
        let sandbox = self.programs.sandbox;
        let job = &sandbox.environment().plan.job;
        // The output is kept whatever else is found, but tampering and giving up outweigh a defect in it.
        let kept = if scope == JudgeScope::Protected { Ok(()) } else { self.keep_output().await };
        self.check_tampering().await?;
        if scope == JudgeScope::KeepOnly {
            return kept.map(|()| None);
        }
        self.check_giving_up()?;
        kept?;
        if let Some(changes) = self.guards.protected_changes().await {
            let message = format!("protected paths must be put back as they were: {changes}");
            return Err(Verdict::Failed { check: Check::Protect, message });
        }
        fail_on(self.programs.prepare(READ_CHANGE, work.defect(sandbox, self.cancels)).await?)?;
        if scope == JudgeScope::Protected {
            if self.programs.prepare(READ_CHANGE, work.has_changed_since_pass(sandbox, self.cancels)).await? {
                let message = "the workspace changed after the checks had passed; leave no process running that writes to it";
                return Err(Verdict::Failed { check: Check::Change, message: message.into() });
            }
            return Ok(None);
        }

        let report = self.check_report().await?;
        if let Some(command) = &job.validate.command {
            self.programs.run_in_workspace(command).await?;
        }
        if let Some(script) = &job.validate.script {
            let viewing = self.work.view_now(ScriptUse::Verdict, sandbox, self.cancels);
            let view = self.programs.prepare(MAKE_PREVIEW, viewing).await?;
            self.run_script(script, &view).await?;
        }
        if job.validate.command.is_some() || job.validate.script.is_some() {
            self.programs.prepare(READ_CHANGE, work.note_pass(sandbox, self.cancels)).await?;
        }
        Ok(report)
    }

    async fn keep_output(&self) -> Checked {
        let Programs { sandbox, recorder, announced, .. } = self.programs;
        match keep_output(sandbox.environment(), recorder, announced.iteration).await {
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

    fn check_giving_up(&self) -> Checked {
        match self.programs.sandbox.environment().agent_files.gave_up() {
            Some(reason) => Err(Verdict::GaveUp(reason)),
            None => Ok(()),
        }
    }

    async fn check_report(&self) -> Checked<Option<ValidReport>> {
        let environment = self.programs.sandbox.environment();
        let Some(rules) = environment.plan.report.clone() else { return Ok(None) };
        let copy = environment.folder.output(self.programs.announced.iteration);
        let file = copy.join(environment.plan.job.report_file());
        let report = environment.folder.name_of(&file).into();
        let shown = environment.agent_files.report().to_owned();
        match off_thread(move || rules.check(&file, &shown)).await {
            Ok(summary) => Ok(Some(ValidReport { report, summary })),
            Err(defect) => Err(Verdict::Failed { check: defect.check(), message: defect.to_string() }),
        }
    }

    async fn run_script(&mut self, script: &Path, view: &ScriptView) -> Checked {
        // The script runs on the host, and the command has run the agent's code since the last look.
        self.check_tampering().await?;
        let git = self.guards.mend_git().await;
        self.programs.recorder.warn_of(git.warning);
        if let Some(what) = git.unmended {
            return Err(Verdict::Tampered(what));
        }
        self.programs.run_script(script, view).await
    }
}

fn fail_on(defect: Option<(Check, String)>) -> Checked {
    match defect {
        Some((check, message)) => Err(Verdict::Failed { check, message }),
        None => Ok(()),
    }
}
