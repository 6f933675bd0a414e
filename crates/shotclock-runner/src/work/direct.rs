//! The work of a run whose agent changes the folder itself.

use std::cell::RefCell;
use std::path::Path;

use shotclock_core::change::{ChangeRules, is_cache};
use shotclock_core::journal::Check;
use shotclock_workspace::change::Patch;
use shotclock_workspace::{Baseline, GitSettings, Repository};

use super::error::Result;
use super::keep::with_patch_options;
use super::scope::read_source;
use crate::cancel::Cancels;
use crate::environment::{Environment, Sandbox, TimedGit};
use crate::recorder::Recorder;

pub(crate) struct DirectWork {
    /// `None` where there is to be no `changes.patch`.
    baseline: Option<Baseline>,
    pub rules: ChangeRules,
    /// What the files were when the checks passed.
    passed: RefCell<Option<String>>,
}

impl DirectWork {
    /// Notes the workspace as it is now, unless an earlier runner of the run has.
    pub async fn start(
        environment: &Environment,
        recorder: &Recorder,
        cancels: &Cancels,
        repository: Option<&Repository>,
        settings: &GitSettings,
    ) -> Result<Self> {
        let Environment { workspace, home, folder, plan, .. } = environment;
        let rules =
            ChangeRules::new(&plan.job.validate, |path| workspace.join(path).symlink_metadata().is_ok())?;
        let mut work = Self { baseline: None, rules, passed: RefCell::default() };
        let is_needed = Baseline::is_needed_outside_git(&plan.job, workspace);
        if repository.is_none() && !is_needed {
            return Ok(work);
        }

        let git = TimedGit::on_host(environment, cancels);
        let baseline =
            Baseline::new(&git, folder.private.git(), workspace, repository, settings, home.path());
        let is_taken = recorder.ledger().has_a_workspace() && baseline.git_folder().exists();
        match if is_taken { Ok(()) } else { baseline.take(&git, repository, settings).await } {
            Ok(()) => work.baseline = Some(baseline),
            Err(error) if is_needed => return Err(error.into()),
            Err(error) => recorder.warn(format!("there is no changes.patch: {error}")),
        }
        Ok(work)
    }

    /// The first of the job's rules that the workspace breaks now.
    pub async fn defect(&self, sandbox: &Sandbox<'_>, cancels: &Cancels) -> Result<Option<(Check, String)>> {
        let Environment { plan, workspace, .. } = sandbox.environment();
        let validate = &plan.job.validate;
        let has_rules = !validate.protect.is_empty() || plan.job.checks_the_change();
        let Some(baseline) = self.baseline.as_ref().filter(|_| has_rules) else { return Ok(None) };
        let mut paths = baseline.changed_paths(&git_for(baseline, sandbox, cancels)).await?;
        paths.retain(|changed| !is_cache(&changed.path));
        Ok(self.rules.defect(&paths, |path| read_source(&workspace.join(path))))
    }

    /// Notes the files as they are when the checks have passed.
    pub async fn note_pass(&self, sandbox: &Sandbox<'_>, cancels: &Cancels) -> Result<()> {
        self.passed.replace(self.fingerprint(sandbox, cancels).await?);
        Ok(())
    }

    pub async fn has_changed_since_pass(&self, sandbox: &Sandbox<'_>, cancels: &Cancels) -> Result<bool> {
        let Some(passed) = self.passed.take() else { return Ok(false) };
        Ok(self.fingerprint(sandbox, cancels).await? != Some(passed))
    }

    async fn fingerprint(&self, sandbox: &Sandbox<'_>, cancels: &Cancels) -> Result<Option<String>> {
        let Some(baseline) = &self.baseline else { return Ok(None) };
        Ok(Some(baseline.fingerprint(&git_for(baseline, sandbox, cancels)).await?))
    }

    /// `None` if the run has no baseline.
    pub(super) async fn write_patch(
        &self,
        path: &Path,
        sandbox: &Sandbox<'_>,
        cancels: &Cancels,
    ) -> Option<Patch> {
        let baseline = self.baseline.as_ref()?;
        let git = git_for(baseline, sandbox, cancels);
        let written = with_patch_options(path, sandbox.environment(), async |options| {
            baseline.write_patch(&git, options).await
        })
        .await;
        Some(written.unwrap_or_else(|error| Patch {
            warnings: vec![format!("there is no changes.patch: {error}")],
            ..Patch::default()
        }))
    }
}

/// Git reads files that the agent has written, so it is confined too.
fn git_for<'a>(baseline: &Baseline, sandbox: &Sandbox<'a>, cancels: &'a Cancels) -> TimedGit<'a> {
    TimedGit::in_sandbox(sandbox, sandbox.confinement_for_baseline(baseline.git_folder()), cancels)
}
