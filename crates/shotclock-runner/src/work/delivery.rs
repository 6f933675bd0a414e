//! Delivering the change of a private run.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use shotclock_core::conclusion::{self, Halt};
use shotclock_core::follow_up::EarlierPart;
use shotclock_core::job::Job;
use shotclock_core::journal::{self, Event};
use shotclock_core::outcome::{Ending, Reason};
use shotclock_store::{At, PrivateDir};
use shotclock_workspace::Repository;
use shotclock_workspace::change::Change;
use shotclock_workspace::delivery::branch::standing;
use shotclock_workspace::delivery::{Applied, Delivery, DeliveryError, acknowledge};

use super::error::{Result, WorkError, on_the_clock};
use super::names::names_of;
use super::private::{Candidate, PrivateWork};
use super::start::lock_folder;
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
        let dir = self.private.change();
        let change = Change::load(&dir)?.ok_or(io::ErrorKind::NotFound).at("read", &dir)?;
        self.kept.replace(Some(Candidate { fixed: change.into(), warnings: Vec::new() }));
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
        let is_there_already = if was_applied {
            recorder.ledger().awaits_delivery().is_some()
        } else {
            change.is_empty() && !replaces_applied_work(&change, recorder)
        };
        let delivered = if !halt.is_delivered_under(environment.plan.job.applies()) {
            Delivered::NotWanted
        } else if is_there_already {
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
        let mut moved = if job.checks_the_work() { self.moved_sources().await } else { Vec::new() };
        if recorder.so_far().is_applied() == Some(true) || replaces_applied_work(change, recorder) {
            // The user has applied some of the run's work by hand.
            moved.retain(|path| change.file(path).is_none());
        }

        let root = destination(job, change).unwrap_or_else(|| change.root.clone());
        if let Err(WorkError::Cancelled) = await_turn(&root, environment, cancels).await
            && let Some(cancelled) = cancels.ending()
        {
            return Delivered::Failed(cancelled);
        }
        match apply(change, &root, environment, cancels).await {
            Ok(Applied { branch, commit, warnings }) => {
                let applied = journal::Delivery { applied: true, branch, commit, ..Default::default() };
                let whole = with_own_branch(applied.clone(), &self.private).unwrap_or(applied);
                recorder.note(Event::Delivery(whole));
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
}

/// `delivery` with the run's own branch, if it has one, in place of any that the agent's commits have landed on.
pub(crate) fn with_own_branch(
    delivery: journal::Delivery,
    private: &PrivateDir,
) -> shotclock_store::Result<journal::Delivery> {
    let Some(own) = standing(private)? else { return Ok(delivery) };
    Ok(journal::Delivery {
        applied: delivery.applied,
        branch: Some(own.name),
        commit: Some(own.commit),
        pushed: own.is_pushed,
        pull_request: own.pull_request,
    })
}

/// Whether `change` takes the place of an earlier part's that the user's folder has.
fn replaces_applied_work(change: &Change, recorder: &Recorder) -> bool {
    recorder.so_far().earlier.iter().skip(change.part.start).any(EarlierPart::is_applied)
}

/// Waits until no other run is starting or applying in `root`. An apply waits too, but hears no cancel meanwhile.
async fn await_turn(root: &Path, environment: &Environment, cancels: &Cancels) -> Result<()> {
    let repository = Repository::discover(root).filter(|repository| repository.top == root);
    let locking = lock_folder(root, repository.as_ref(), &environment.home);
    on_the_clock(environment, cancels, cancels.count(), locking).await.map(drop)
}

/// An apply is all or nothing, so no cancel that has come so far stops it.
pub(super) async fn apply(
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
