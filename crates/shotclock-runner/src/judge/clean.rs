//! Checking a change on a clean copy.

use std::path::Path;
use std::time::SystemTime;

use shotclock_core::change::{frozen_installs, touches_a_lock_file};
use shotclock_core::journal::Check;
use shotclock_core::machine::Verdict;
use shotclock_workspace::change::Change;
use shotclock_workspace::copy::{CleanCopy, CleanOptions, Dating};

use super::programs::{Checked, Programs};
use super::setup::routes_for_a_rerun;
use crate::cancel::Cancels;
use crate::environment::TimedGit;
use crate::work::{Candidate, PrivateWork, names_of};

const LOOK: &str = "look at the workspace";

/// The checks of one judgement that run in the sandbox, each on a clean copy of its own.
pub(super) struct CleanChecks<'a, 'p> {
    pub programs: &'p mut Programs<'a>,
    pub work: &'a PrivateWork,
    pub cancels: &'a Cancels,
}

/// One command, and what its clean copy has beside the start and the change.
#[derive(Clone, Copy)]
pub(super) struct CleanCheck<'c> {
    pub check: Check,
    pub command: &'c str,
    pub hidden: Option<&'c Path>,
}

impl CleanChecks<'_, '_> {
    /// Runs `validate.command`. What would discard the user's uncommitted work stays in `candidate` only if the
    /// command fails without it.
    pub async fn run_command(&mut self, command: &str, candidate: &mut Candidate) -> Checked {
        let check = CleanCheck { check: Check::Command, command, hidden: None };
        if !self.passes_with_fewer_discards(check, candidate).await? {
            let result = self.run(check, &candidate.fixed.change).await;
            result.map_err(|verdict| noting_what_was_dropped(verdict, candidate))?;
        }
        let mut discarded = Vec::new();
        for file in &mut candidate.fixed.change.files {
            if std::mem::take(&mut file.discards_work) {
                discarded.push(&file.path);
            }
        }
        if !discarded.is_empty() {
            let names = names_of(discarded);
            candidate.warnings.push(format!(
                "the change takes back uncommitted work of yours, since the check fails if all of it stays: {names}"
            ));
        }
        Ok(())
    }

    /// Tries the check without any edit that discards work, and then without the deletions alone, since an agent
    /// that has to take back a bad edit often cleans up too. If one passes, `candidate` loses those edits.
    async fn passes_with_fewer_discards(
        &mut self,
        check: CleanCheck<'_>,
        candidate: &mut Candidate,
    ) -> Checked<bool> {
        let change = &candidate.fixed.change;
        let mut all: Vec<_> = change.files.iter().filter(|file| file.discards_work).collect();
        all.retain(|file| !change.needs_the_place_of(&file.path));
        let deletions: Vec<_> = all.iter().copied().filter(|file| file.after.is_none()).collect();
        let mut choices = vec![all, deletions];
        choices.dedup();

        for left_out in choices.iter().filter(|files| !files.is_empty()) {
            let mut reduced = change.clone();
            reduced.files.retain(|file| left_out.binary_search_by(|one| one.path.cmp(&file.path)).is_err());
            if self.work.scope.defect(&reduced).is_some() {
                continue;
            }
            match self.run(check, &reduced).await {
                Ok(()) => {
                    let names = names_of(left_out.iter().map(|file| &file.path));
                    candidate.fixed.change = reduced;
                    candidate.warnings.push(format!(
                        "the check passes without the edits that would discard your uncommitted work, so they are left out: {names}"
                    ));
                    return Ok(true);
                }
                Err(Verdict::Failed { .. }) => {}
                Err(verdict) => return Err(verdict),
            }
        }
        Ok(false)
    }

    /// Lent files are live, so the host may have built them from sources that the change lacks. Then the check's
    /// own sources are dated later, for its tools to build again.
    pub async fn run(&mut self, check: CleanCheck<'_>, change: &Change) -> Checked {
        if !self.work.lends() {
            return self.run_dated(check, change, Dating::Kept).await;
        }
        let began = SystemTime::now();
        let before = self.programs.prepare(LOOK, self.work.look_at_origin(None)).await?;
        if let Some(lent) = &before {
            self.warn_of_lent(&lent.path);
        }
        self.run_dated(check, change, if before.is_some() { Dating::Now } else { Dating::Kept }).await?;

        let during = self.programs.prepare(LOOK, self.work.look_at_origin(Some(began))).await?;
        let Some(lent) = during.filter(|lent| lent.sources_were_touched) else { return Ok(()) };
        self.warn_of_lent(&lent.path);
        self.run_dated(check, change, Dating::Now).await
    }

    fn warn_of_lent(&self, lent: &Path) {
        self.programs.recorder.warn_of([format!(
            "{} changed in your folder during the run, so the check's sources were dated now, to be built again",
            lent.display()
        )]);
    }

    async fn run_dated(&mut self, check: CleanCheck<'_>, change: &Change, dating: Dating) -> Checked {
        let options = CleanOptions { dating, hidden: check.hidden.map(Into::into) };
        let clean = self.make_copy(check.check, change, options).await?;
        self.programs.run_check(check.check, check.command, Some(&clean)).await
    }

    /// Makes a clean copy with `change`, and with the dependencies that it declares.
    pub async fn make_copy(
        &mut self,
        check: Check,
        change: &Change,
        options: CleanOptions,
    ) -> Checked<CleanCopy> {
        let sandbox = self.programs.sandbox;
        sandbox.environment().meter.forget_clean_copy();
        let making = async {
            sandbox.reset_check_home().await?;
            self.work
                .clean_copy(change, options, &TimedGit::on_host(sandbox.environment(), self.cancels))
                .await
        };
        let clean = self.programs.prepare("make a clean copy", making).await?;
        sandbox.environment().meter.count_clean_copy(&clean.tree, &self.work.start_tree());
        self.follow_lock_files(check, change, &clean).await?;
        Ok(clean)
    }

    /// Installs what the change declares, since what the agent installed is not part of it.
    async fn follow_lock_files(&mut self, check: Check, change: &Change, clean: &CleanCopy) -> Checked {
        let exists = |path: &Path| self.work.scope.has_after(change, path);
        let paths = self.work.scope.changed_paths(change);
        let environment = self.programs.sandbox.environment();
        if let Some(setup) = &environment.plan.job.setup {
            // What was installed at one path, such as a virtualenv, would lead from another back to the agent's files.
            if self.work.is_at_own_path && !touches_a_lock_file(&paths) {
                return Ok(());
            }
            let routes = self
                .programs
                .prepare("read what setup has reached", async { routes_for_a_rerun(environment) })
                .await?;
            return self.programs.run_setup(check, &setup.command, clean, &routes).await;
        }
        for install in frozen_installs(&paths, exists) {
            if install.program.contains('/') || self.programs.sandbox.has_program(install.program) {
                self.programs.run_command(check, &install.command, Some(clean), &install.dir).await?;
            }
        }
        Ok(())
    }
}

fn noting_what_was_dropped(mut verdict: Verdict, candidate: &Candidate) -> Verdict {
    let Verdict::Failed { message, .. } = &mut verdict else { return verdict };
    let fixed = &candidate.fixed;
    if !fixed.dropped.is_empty() {
        *message += &format!(
            "\nThe check ran on a clean copy with your change. Ignored files are not part of your work, so it had none of what \
             you did to: {}. Declare any dependency in the project's own files.\n",
            names_of(&fixed.dropped)
        );
    }
    if !fixed.outside.is_empty() {
        *message += &format!(
            "\nEdits outside the workspace are not part of your work: {}.\n",
            names_of(&fixed.outside)
        );
    }
    verdict
}
