//! Applying a resting run's change by hand, taking it back, and putting right what a kill has interrupted.

use std::path::PathBuf;
use std::time::Duration;

use shotclock_client::control;
use shotclock_core::journal::Event;
use shotclock_core::outcome::Reason;
use shotclock_core::views::record::{Record, State};
use shotclock_store::audit::is_late_warning;
use shotclock_store::redact::Redactor;
use shotclock_store::{Home, RemoteRun, RunFolder};
use shotclock_workspace::change::Change;
pub use shotclock_workspace::delivery::DeliveryError;
use shotclock_workspace::delivery::{self, Delivery, Recovered};

use super::error::OfflineError;
use super::git::{CommandGit, block_on};
use super::takeover::{stored_job, take_over};
use crate::plan;
use crate::recorder::Recorder;
use crate::work::{destination, names_of, salvage};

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
    #[error("run {run} worked in a clone of a repository that has no work tree here")]
    NoWorkTree { run: String },
    #[error("could not read the agent's change: {0}")]
    Unreadable(Box<dyn std::error::Error + Send + Sync>),
    #[error(transparent)]
    Delivery(#[from] DeliveryError),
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
    pub warnings: Vec<String>,
}

pub fn apply(home: &Home, folder: &RunFolder) -> Result<Delivered, ApplyError> {
    let held = Held::take(home, folder)?;
    if held.change.is_empty() && delivery::applied(folder)?.is_none() {
        return Err(ApplyError::Empty { run: folder.id.clone() });
    }
    let result = block_on(held.delivery().apply(&GIT))?;
    let discarded = held.change.files.iter().filter(|file| file.discards_work).map(|file| &file.path);
    let discarded = names_of(discarded);
    let mut delivered = held.finish(result.map(|applied| applied.warnings))?;
    if !discarded.is_empty() {
        delivered
            .warnings
            .push(format!("this has discarded uncommitted work, which an undo brings back: {discarded}"));
    }
    Ok(delivered)
}

pub fn undo(home: &Home, folder: &RunFolder) -> Result<Delivered, ApplyError> {
    let held = Held::take(home, folder)?;
    let result = block_on(held.delivery().undo(&GIT))?;
    held.finish(result.map(|undone| undone.warnings))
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
    let mut actual = recorded.clone().unwrap_or_default();
    let applied = delivery::applied(folder)?;
    actual.applied = applied.is_some();
    let applied = applied.unwrap_or_default();
    actual.branch = applied.branch;
    actual.commit = applied.commit;

    if recorded.as_ref() != Some(&actual) {
        let last_warning = folder.read_result().and_then(|mut stored| stored.warnings.pop());
        recorder.reopen_with(Event::Delivery(actual))?;
        let mut record = recorder.record_at_rest();
        // What `on_end` has added is in `result.json` alone.
        let late =
            last_warning.filter(|warning| is_late_warning(warning) && !record.warnings.contains(warning));
        record.warnings.extend(late);
        folder.write_result(&record)?;
    }
    delivery::acknowledge(home, folder);
    Ok(())
}

/// A resting run with a change, whose journal this process holds.
struct Held<'a> {
    home: &'a Home,
    folder: &'a RunFolder,
    recorder: Recorder,
    change: Change,
    root: PathBuf,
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
        let is_resting = |record: &Record| matches!(record.state, State::Parked | State::Ended);
        if !is_resting(&control::reconciled_record(folder)?) {
            return Err(ApplyError::Live { run });
        }
        let job = stored_job(folder)?.resolve().map_err(OfflineError::from)?.job;
        let recorder = take_over(folder, &plan::redactor(&job, None).into())?;
        let Some(recorder) = recorder.filter(|recorder| is_resting(&recorder.so_far())) else {
            return Err(ApplyError::Live { run });
        };
        if matches!(recorder.so_far().reason, Some(Reason::Tampered | Reason::Audit)) {
            return Err(ApplyError::Tampered { run });
        }
        let warning = salvage(&job, &folder.private).map_err(|error| ApplyError::Unreadable(error.into()))?;
        let Some(change) = Change::load(&folder.private.change())? else {
            return Err(if job.is_private() || job.sandbox.read_only_workspace {
                ApplyError::Empty { run }
            } else {
                ApplyError::Direct { run }
            });
        };
        let root = destination(&job, &change).ok_or(ApplyError::NoWorkTree { run })?;
        Ok(Self { home, folder, recorder, change, root, warning })
    }

    fn delivery(&self) -> Delivery<'_> {
        Delivery { change: &self.change, root: &self.root, home: self.home, run: self.folder }
    }

    fn finish(self, result: Result<Vec<String>, DeliveryError>) -> Result<Delivered, ApplyError> {
        let recorded = record_delivery(self.home, self.folder, &self.recorder);
        let mut warnings = result?;
        warnings.extend(self.warning);
        if let Err(error) = recorded {
            warnings.push(format!("the run's record does not say so yet: {error}"));
        }
        Ok(Delivered { root: self.root, record: self.recorder.record_at_rest(), warnings })
    }
}
