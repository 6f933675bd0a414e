//! Keeping what the agent did once it is gone, and telling the record of it.

use std::path::{Path, PathBuf};

use shotclock_core::change::needs_a_look;
use shotclock_core::conclusion::Halt;
use shotclock_core::journal::{Changes, Event};
use shotclock_core::text::list_some;
use shotclock_workspace::change::{Change, Patch, PatchOptions, write_patch};
use shotclock_workspace::copy::Fixed;
use shotclock_workspace::history::filtered_paths;

use super::Work;
use super::error::{Result, on_the_clock};
use super::names::names_of;
use super::private::{Candidate, PrivateWork, template_of};
use super::progress::with_progress;
use crate::cancel::Cancels;
use crate::environment::{Environment, Sandbox, TimedGit};
use crate::recorder::Recorder;

const KEEP: &str = "keep the agent's change";
const WRITE_PATCH: &str = "write changes.patch";

impl Work {
    /// Stores the change and its patch. Returns the job's own files that the change touches, if it touches any.
    ///
    /// A cancelled run has its change too, so only a further cancel stops this.
    pub async fn keep(
        &self,
        halt: &Halt,
        sandbox: &Sandbox<'_>,
        recorder: &Recorder,
        cancels: &Cancels,
    ) -> Result<Option<String>> {
        let environment = sandbox.environment();
        let path = environment.folder.patch();
        let work = match self {
            Self::Direct(direct) => {
                if let Some(patch) =
                    with_progress(recorder, WRITE_PATCH, direct.write_patch(&path, sandbox, cancels)).await
                {
                    record_patch(recorder, patch, 0, &[]);
                }
                return Ok(None);
            }
            Self::Private(private) => private,
        };
        let storing = with_progress(recorder, KEEP, work.store(halt, sandbox, cancels));
        let (candidate, tampering) = on_the_clock(environment, cancels, cancels.count(), storing).await?;
        let writing = work.write_patch(&candidate.fixed.change, &path, environment, cancels);
        let patch = with_progress(recorder, WRITE_PATCH, writing).await;
        let commits = &candidate.fixed.change.commits;
        record_patch(recorder, patch, commits.tips.len() + commits.stashes.len(), &candidate.fixed.dropped);
        recorder.warn_of(candidate.all_warnings());
        work.kept.replace(Some(candidate));
        Ok(tampering)
    }
}

impl PrivateWork {
    /// A run that has succeeded keeps the very change that was checked, whatever its processes did since.
    async fn store(
        &self,
        halt: &Halt,
        sandbox: &Sandbox<'_>,
        cancels: &Cancels,
    ) -> Result<(Candidate, Option<String>)> {
        let mut candidate = match self.passed.take().filter(|_| halt.success().is_some()) {
            Some(passed) => passed,
            None => self.fix(sandbox, cancels).await?,
        };
        let change = &mut candidate.fixed.change;
        change.has_passed = halt.success().is_some();
        let mut tampering = self.scope.tampering(change);
        if matches!(halt, Halt::Parked { .. }) {
            // The agent may yet put them back.
            self.scope.remove_guarded(change);
            tampering = None;
        }
        self.begin_part(change.part).await?;
        change.move_to(self.private.change())?;
        Ok((candidate, tampering))
    }

    pub async fn write_patch(
        &self,
        change: &Change,
        path: &Path,
        environment: &Environment,
        cancels: &Cancels,
    ) -> Patch {
        let git = TimedGit::after_the_agent(environment, cancels);
        let paths: Vec<_> = change.files.iter().map(|file| file.path.clone()).collect();
        let filtered =
            filtered_paths(&git, &self.history, &template_of(&self.private), &self.copy.start(), &paths)
                .await;
        with_patch_options(path, environment, async |options| {
            write_patch(&git, change, &filtered, options).await
        })
        .await
    }
}

impl Candidate {
    fn all_warnings(&self) -> Vec<String> {
        let mut warnings = self.warnings.clone();
        if !self.fixed.outside.is_empty() {
            warnings.push(format!(
                "edits outside the workspace are not part of the change: {}",
                names_of(&self.fixed.outside)
            ));
        }
        warnings.extend(warning_of_unkept(&self.fixed));
        warnings
    }
}

pub(super) fn warning_of_unkept(fixed: &Fixed) -> Option<String> {
    let names = list_some(fixed.unkept.clone());
    (!names.is_empty()).then(|| format!("the change lacks what could not be kept: {names}"))
}

pub(super) async fn with_patch_options<T>(
    path: &Path,
    environment: &Environment,
    write: impl AsyncFnOnce(&PatchOptions<'_>) -> T,
) -> T {
    // Source code may hold what only looks like a secret, and the patch must still apply.
    let redactor = &environment.plan.redactor().without_shapes();
    write(&PatchOptions { path, max_size: environment.plan.job.limits.output, redactor }).await
}

fn record_patch(recorder: &Recorder, patch: Patch, refs: usize, dropped: &[PathBuf]) {
    recorder.warn_of(patch.warnings);
    let paths = patch.stats.iter().map(|stat| stat.path.clone());
    let sensitive = list_some(paths.filter(|path| needs_a_look(Path::new(path))));
    if !sensitive.is_empty() {
        recorder.warn(format!(
            "the change touches files that can alter how the project is built or tested: {sensitive}"
        ));
    }
    let dropped = dropped.iter().map(|path| path.display().to_string());
    recorder.note(Event::Changes(Changes { refs: refs as u64, ..Changes::new(patch.stats, dropped) }));
}
