//! Delivering the change of a private run, and freeing its copy.

use std::path::{Path, PathBuf};
use std::time::Duration;

use shotclock_core::conclusion::{self, Halt};
use shotclock_core::job::Job;
use shotclock_core::journal::{self, Event};
use shotclock_core::outcome::{Ending, Reason};
use shotclock_store::remove_tree;
use shotclock_workspace::change::Change;
use shotclock_workspace::copy::Fixed;
use shotclock_workspace::delivery::{Applied, Delivery, DeliveryError, acknowledge};

use super::error::Result;
use super::private::{Candidate, PrivateWork};
use super::report::names_of;
use crate::blocking::off_thread;
use crate::cancel::Cancels;
use crate::environment::{Environment, TimedGit};
use crate::recorder::Recorder;

/// A look at the user's sources that is younger than this is not repeated.
const FRESH_LOOK: Duration = Duration::from_secs(1);

/// What has come of a delivery.
pub(crate) enum Delivered {
    /// The job does not ask for it after this ending.
    NotWanted,
    /// The user's folder has the change, which may be empty.
    Applied,
    Failed(Ending),
}

impl PrivateWork {
    /// Takes up the change that an earlier runner has checked and could not deliver.
    pub fn load_kept(&self) -> Result<()> {
        let change = Change::load(&self.private.change())?;
        let fixed = change.map(|change| Fixed { change, ..Fixed::default() });
        self.kept.replace(fixed.map(|fixed| Candidate { fixed, warnings: Vec::new() }));
        Ok(())
    }

    /// Applies the change to the user's folder, if the job asks for that after `halt`, and records where it stands.
    pub async fn deliver(
        &self,
        halt: &Halt,
        environment: &Environment,
        recorder: &Recorder,
        cancels: &Cancels,
    ) -> Delivered {
        let Some(change) = self.kept.borrow().as_ref().map(|kept| kept.fixed.change.clone()) else {
            return Delivered::NotWanted;
        };
        let recorded = recorder.so_far().delivery.clone();
        let was_applied = recorded.as_ref().is_some_and(|delivery| delivery.applied);
        let delivered = if !halt.is_delivered_under(environment.plan.job.applies()) {
            Delivered::NotWanted
        } else if was_applied && recorder.ledger().awaits_delivery().is_some()
            || !was_applied && change.is_empty()
        {
            Delivered::Applied
        } else {
            self.apply_checked(&change, environment, recorder, cancels).await
        };
        if recorder.so_far().delivery.is_none() {
            recorder.note(Event::Delivery(journal::Delivery::default()));
        }
        if recorder.commit() {
            acknowledge(&environment.home, &environment.folder);
        }
        delivered
    }

    async fn apply_checked(
        &self,
        change: &Change,
        environment: &Environment,
        recorder: &Recorder,
        cancels: &Cancels,
    ) -> Delivered {
        let job = &environment.plan.job;
        let discarded: Vec<_> =
            change.files.iter().filter(|file| file.discards_work).map(|file| &file.path).collect();
        if !discarded.is_empty() {
            let why = format!(
                "it would discard uncommitted work ({}), and no check shows that to be needed",
                names_of(discarded)
            );
            return Delivered::Failed(conclusion::undelivered(Reason::Uncommitted, &why));
        }
        let moved = if job.checks_the_work() { self.moved_sources().await } else { Vec::new() };

        let root = destination(job, change).unwrap_or_else(|| change.root.clone());
        match apply(change, &root, environment, cancels).await {
            Ok(Applied { branch, commit, warnings }) => {
                recorder.note(Event::Delivery(journal::Delivery {
                    applied: true,
                    branch,
                    commit,
                    pull_request: None,
                }));
                recorder.warn_of(warnings);
                if !moved.is_empty() {
                    recorder.warn(format!(
                        "the checks ran without your edits since the start: {}",
                        names_of(&moved)
                    ));
                }
                Delivered::Applied
            }
            Err(error @ (DeliveryError::Conflict { .. } | DeliveryError::Busy { .. })) => {
                Delivered::Failed(conclusion::undelivered(Reason::Conflict, &error.to_string()))
            }
            Err(error) => {
                let message = format!("the change is kept, and could not be applied: {error}");
                Delivered::Failed(Ending::runner_error(Reason::Storage, message))
            }
        }
    }

    async fn moved_sources(&self) -> Vec<PathBuf> {
        if self.moved.borrow().as_ref().is_none_or(|(looked, _)| looked.elapsed() > FRESH_LOOK) {
            // A folder that cannot be read cannot be applied to either, and that gives the better error.
            _ = self.look_at_origin(None).await;
        }
        self.moved.take().map(|(_, moved)| moved).unwrap_or_default()
    }

    /// Frees the copy of a run that has nothing left to do, and of any other what a resume can do without.
    pub async fn tidy_up(
        &self,
        halt: &Halt,
        environment: &Environment,
        recorder: &Recorder,
        cancels: &Cancels,
    ) -> Result<()> {
        let copy = self.copy.clone();
        let is_done = matches!(halt, Halt::Ended(ending) if ending.outcome.is_fine());
        // Until an agent has started, a resume takes the start anew.
        if !is_done && recorder.ledger().has_started_an_agent {
            return Ok(off_thread(move || copy.put_away()).await?);
        }
        let kept = self.kept.borrow().clone().map(|kept| kept.fixed).unwrap_or_default();
        if environment.plan.job.checkout.is_some() && !kept.change.is_empty() && !self.private.undo().exists()
        {
            // The clone is the run's own, and is where its record says that it worked.
            if let Err(error) = apply(&kept.change, &kept.change.root, environment, cancels).await {
                tracing::warn!("the run's clone lacks the change: {error}");
            }
            acknowledge(&environment.home, &environment.folder);
            remove_tree(&self.private.undo())?;
        }
        let home = environment.home.clone();
        let dropped = self.private.dropped();
        let freeing = move || {
            if kept.change.files.is_empty() && !kept.dropped.is_empty() {
                copy.keep_dropped(&kept.dropped, &dropped)?;
            }
            copy.release(&home)
        };
        Ok(off_thread(freeing).await?)
    }
}

/// An apply is all or nothing, so no cancel that has come so far stops it.
async fn apply(
    change: &Change,
    root: &Path,
    environment: &Environment,
    cancels: &Cancels,
) -> std::result::Result<Applied, DeliveryError> {
    let delivery = Delivery { change, root, home: &environment.home, run: &environment.folder };
    delivery.apply(&TimedGit::after_the_agent(environment, cancels)).await
}

/// The folder that the change goes to. For a run in a clone, that is the work tree that it was cloned from.
pub(crate) fn destination(job: &Job, change: &Change) -> Option<PathBuf> {
    let Some(checkout) = &job.checkout else { return Some(change.root.clone()) };
    let source = Path::new(checkout.url.strip_prefix("file://").unwrap_or(&checkout.url));
    let top = if source.ends_with(".git") { source.parent()? } else { source };
    if top.is_absolute() && top.join(".git").exists() { top.canonicalize().ok() } else { None }
}
