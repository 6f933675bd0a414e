//! Applying a resting run's change by hand, taking it back, and putting right what a kill has interrupted.

use std::path::PathBuf;
use std::time::Duration;

use shotclock_client::control;
use shotclock_core::job::{Deliver, Job};
use shotclock_core::journal::{self, Event};
use shotclock_core::outcome::Reason;
use shotclock_core::views::pull_request::commit_message;
use shotclock_core::views::record::{Record, State};
use shotclock_store::redact::Redactor;
use shotclock_store::{Home, RemoteRun, RunFolder};
use shotclock_workspace::change::Change;
pub use shotclock_workspace::delivery::DeliveryError;
pub use shotclock_workspace::delivery::branch::BranchError;
use shotclock_workspace::delivery::branch::{Branch, standings};
use shotclock_workspace::delivery::{self, Delivery, Recovered};

use super::announce;
use super::error::OfflineError;
use super::git::{CommandGit, block_on};
use super::takeover::{stored_job, take_over};
use crate::plan;
use crate::recorder::Recorder;
use crate::work::{destination, home_of_branch, names_of, salvage, with_own_branch};

const GIT: CommandGit = CommandGit { timeout: Duration::from_mins(10) };

/// Why a run's change cannot be applied or taken back. The messages name no command.
#[derive(Debug, thiserror::Error)]
pub enum ApplyError {
    #[error("run {run} is still going, or another command is acting on it")]
    Live { run: String },
    #[error("run {run} did not run here, so its change is not here to apply")]
    Elsewhere { run: String },
    #[error("run {run} worked directly in its workspace, so it has no change to apply or take back")]
    Direct { run: String },
    #[error("run {run} changed files that it is judged by, so its change is never delivered")]
    Tampered { run: String },
    #[error("run {run} changed nothing")]
    Empty { run: String },
    #[error("run {run} has no part {part}")]
    NoSuchPart { run: String, part: usize },
    #[error("run {run} worked in a clone of a repository that has no work tree here")]
    NoWorkTree { run: String },
    #[error("could not read the agent's change: {0}")]
    Unreadable(Box<dyn std::error::Error + Send + Sync>),
    #[error(transparent)]
    Delivery(#[from] DeliveryError),
    #[error(transparent)]
    Branch(#[from] BranchError),
    #[error(transparent)]
    Offline(#[from] OfflineError),
}

impl From<shotclock_store::Error> for ApplyError {
    fn from(error: shotclock_store::Error) -> Self {
        Self::Delivery(error.into())
    }
}

/// What an apply or an undo has done.
#[derive(Debug)]
pub struct Delivered {
    /// The folder that was changed.
    pub root: PathBuf,
    pub record: Record,
    /// The part of the run that was applied last, or taken back. The first is 1.
    pub part: usize,
    /// The branch that was made or deleted, if the files were left alone.
    pub branch: Option<String>,
    pub warnings: Vec<String>,
}

/// Applies the run's latest part, or else `part`, of which the first is 1. Any part that it builds on and that has been
/// taken back goes first.
pub fn apply(home: &Home, folder: &RunFolder, part: Option<usize>) -> Result<Delivered, ApplyError> {
    let held = Held::take(home, folder)?;
    let changes = held.changes_to_apply(part)?;
    let mut result = Ok(Vec::new());
    for change in &changes {
        let Ok(warnings) = &mut result else { break };
        let root = held.root_of(change)?;
        match block_on(Delivery { change, root: &root, home, run: folder }.apply(&GIT))? {
            Ok(applied) => warnings.extend(applied.warnings),
            Err(error) => result = Err(error),
        }
    }
    let files = changes.iter().flat_map(|change| &change.files);
    let discarded = names_of(files.filter(|file| file.discards_work).map(|file| &file.path));
    let last = changes.last().ok_or_else(|| ApplyError::Empty { run: folder.id.clone() })?;
    let root = held.root_of(last)?;
    let mut delivered = held.finish(root, last, result)?;
    if !discarded.is_empty() {
        delivered
            .warnings
            .push(format!("this has discarded uncommitted work, which an undo brings back: {discarded}"));
    }
    Ok(delivered)
}

/// Puts the run's latest part on the branch `name`, and pushes nothing.
pub fn make_branch(home: &Home, folder: &RunFolder, name: &str) -> Result<Delivered, ApplyError> {
    let held = Held::take(home, folder)?;
    let change = held.latest_change()?;
    if change.files.is_empty() {
        return Err(ApplyError::Empty { run: folder.id.clone() });
    }
    let message = commit_message(&held.recorder.record_at_rest());
    held.act_on_branch(&change, &Deliver::with_run(name, &folder.id), async |branch| {
        let trees = branch.trees_of(&change).await?;
        branch.commit_to(&trees, &message).await
    })
}

/// Takes back the newest part that is applied. If none is, it deletes the run's branch.
pub fn undo(home: &Home, folder: &RunFolder) -> Result<Delivered, ApplyError> {
    let held = Held::take(home, folder)?;
    if delivery::applied_parts(folder)?.is_empty()
        && let Some(own) = standings(&folder.private)?.last().filter(|own| own.is_local)
    {
        let change = Change::load(&folder.private.change())?.ok_or(DeliveryError::NotApplied)?;
        return held.act_on_branch(&change, &own.name, async |branch| branch.take_back().await);
    }
    let change = &match delivery::applied_parts(folder)?.last() {
        Some(part) if part.index < held.latest => held.change_of(part.index)?,
        _ => held.latest_change()?,
    };
    let root = held.root_of(change)?;
    let result = block_on(Delivery { change, root: &root, home, run: folder }.undo(&GIT))?;
    held.finish(root, change, result.map(|undone| undone.warnings))
}

/// Ends every apply and undo whose process has died, and brings those runs' records up to date. Returns what the
/// user has to be told.
pub fn recover(home: &Home) -> Vec<String> {
    if !delivery::may_need_recovery(home) {
        return Vec::new();
    }
    let recovered = match block_on(delivery::recover(home, &GIT)) {
        Ok(recovered) => recovered,
        Err(error) => return vec![error.to_string()],
    };
    let mut warnings = Vec::new();
    for Recovered { run, result } in recovered {
        match result {
            Ok(left) => warnings.extend(left),
            Err(error) => {
                warnings.push(format!(
                    "an interrupted apply or undo of run {} is not put right yet: {error}",
                    run.id
                ));
            }
        }
        if let Err(error) = catch_up(home, &run) {
            warnings.push(format!(
                "the record of run {} may not say whether its change is applied: {error}",
                run.id
            ));
        }
    }
    warnings
}

fn catch_up(home: &Home, folder: &RunFolder) -> shotclock_store::Result<()> {
    // A runner that died in its apply gets its ending first.
    control::reconciled_record(folder)?;
    match Recorder::take_over(folder, Redactor::new(&[]).into())? {
        Some(recorder) => record_delivery(home, folder, &recorder),
        // The run stays marked, and the next command looks again.
        None => Ok(()),
    }
}

/// Makes the journal and `result.json` say whether the change is applied.
fn record_delivery(home: &Home, folder: &RunFolder, recorder: &Recorder) -> shotclock_store::Result<()> {
    let recorded = recorder.so_far().delivery.clone();
    let parts = delivery::applied_parts(folder)?;
    let is_applied = |index: usize| parts.iter().any(|part| part.index == index);
    let latest = recorder.ledger().part.index;
    let applied = delivery::applied(folder)?.filter(|_| is_applied(latest));
    let mut actual = journal::Delivery { applied: applied.is_some(), ..Default::default() };
    if let Some(applied) = applied {
        actual.branch = applied.branch;
        actual.commit = applied.commit;
    }
    let actual = with_own_branch(actual, &folder.private)?;

    let mut events = Vec::new();
    for (index, part) in recorder.so_far().earlier.iter().enumerate() {
        if part.is_applied() != is_applied(index) {
            events.push(Event::PartApplied { part: index + 1, applied: is_applied(index) });
        }
    }
    if recorded.as_ref() != Some(&actual) {
        events.push(Event::Delivery(actual));
    }
    if !events.is_empty() {
        recorder.note_at_rest(events)?;
    }
    delivery::acknowledge(home, folder);
    Ok(())
}

/// A resting run with a change, whose journal this process holds.
struct Held<'a> {
    home: &'a Home,
    folder: &'a RunFolder,
    recorder: Recorder,
    job: Job,
    /// The index of the run's latest part.
    latest: usize,
    /// Names what the change lacks.
    warning: Option<String>,
}

impl<'a> Held<'a> {
    fn take(home: &'a Home, folder: &'a RunFolder) -> Result<Self, ApplyError> {
        let run = folder.id.clone();
        let is_in_this_home = home.get(&run).is_some_and(|own| own.dir == folder.dir);
        if !is_in_this_home || RemoteRun::read(folder)?.is_some() {
            return Err(ApplyError::Elsewhere { run });
        }
        announce::finish(home, folder)?;
        let is_resting = |record: &Record| matches!(record.state, State::Parked | State::Ended);
        if !is_resting(&control::reconciled_record(folder)?) {
            return Err(ApplyError::Live { run });
        }
        let job = stored_job(folder)?.resolve().map_err(OfflineError::from)?.job;
        let recorder = take_over(folder, &plan::redactor(&job, None).into())?;
        let Some(recorder) = recorder.filter(|recorder| is_resting(&recorder.so_far())) else {
            return Err(ApplyError::Live { run });
        };
        if recorder.so_far().reason == Some(Reason::Audit) {
            return Err(ApplyError::Tampered { run });
        }
        let salvaged = salvage(&job, &folder.private);
        let warning = salvaged.map_err(|error| ApplyError::Unreadable(error.into()))?;
        let latest = recorder.ledger().part.index;
        Ok(Self { home, folder, recorder, job, latest, warning })
    }

    fn latest_change(&self) -> Result<Change, ApplyError> {
        let run = self.folder.id.clone();
        if self.recorder.so_far().reason == Some(Reason::Tampered) {
            return Err(ApplyError::Tampered { run });
        }
        match Change::load(&self.folder.private.change())? {
            Some(change) => Ok(change),
            None if self.job.is_private() || self.job.sandbox.read_only_workspace => {
                Err(ApplyError::Empty { run })
            }
            None => Err(ApplyError::Direct { run }),
        }
    }

    fn change_of(&self, index: usize) -> Result<Change, ApplyError> {
        if index == self.latest || !self.job.is_private() {
            return self.latest_change();
        }
        let no_such_part = || ApplyError::NoSuchPart { run: self.folder.id.clone(), part: index + 1 };
        Change::of_part(&self.folder.private, index)?.ok_or_else(no_such_part)
    }

    /// The change of `part`, after those below it that the folder lacks. None of them is empty, unless it takes the
    /// place of one that is applied.
    fn changes_to_apply(&self, part: Option<usize>) -> Result<Vec<Change>, ApplyError> {
        let applied = delivery::applied_parts(self.folder)?;
        let has_start = |start: usize| applied.iter().any(|part| part.start == start);
        let wanted = self.change_of(part.map_or(self.latest, |part| part.saturating_sub(1)))?;
        let mut start = wanted.part.start;
        let mut changes = vec![wanted];
        while let Some(index) = start.checked_sub(1) {
            let below = self.change_of(index)?;
            start = below.part.start;
            if has_start(start) {
                break;
            }
            changes.push(below);
        }
        changes.retain(|change| !change.is_empty() || has_start(change.part.start));
        changes.reverse();
        Ok(changes)
    }

    fn root_of(&self, change: &Change) -> Result<PathBuf, ApplyError> {
        destination(&self.job, change).ok_or_else(|| ApplyError::NoWorkTree { run: self.folder.id.clone() })
    }

    fn act_on_branch(
        self,
        change: &Change,
        name: &str,
        action: impl AsyncFnOnce(&mut Branch<'_, CommandGit>) -> Result<(), BranchError>,
    ) -> Result<Delivered, ApplyError> {
        let is_the_jobs = self.job.deliver.branch_for(&self.folder.id).is_some_and(|own| own == name);
        let root = if is_the_jobs { home_of_branch(&self.job, change) } else { self.root_of(change)? };
        let warnings = block_on(async {
            let mut branch = Branch::open(&GIT, &root, self.folder, name).await?;
            action(&mut branch).await.map(|()| branch.warnings)
        })??;
        let delivered = self.finish(root, change, Ok(warnings))?;
        Ok(Delivered { branch: Some(name.into()), ..delivered })
    }

    fn finish(
        self,
        root: PathBuf,
        change: &Change,
        result: Result<Vec<String>, DeliveryError>,
    ) -> Result<Delivered, ApplyError> {
        let recorded = record_delivery(self.home, self.folder, &self.recorder);
        let mut warnings = result?;
        warnings.extend(self.warning);
        if let Err(error) = recorded {
            warnings.push(format!("the run's record does not say so yet: {error}"));
        }
        let record = self.recorder.record_at_rest();
        Ok(Delivered { root, record, part: change.part.index + 1, branch: None, warnings })
    }
}
