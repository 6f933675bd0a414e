//! Looking at a batch, whether or not it has a driver.

use shotclock_client::control;
use shotclock_core::batch::{Phase, Progress};
use shotclock_core::views::record::Record;
use shotclock_store::{BatchFolder, Home, json_file};

use super::error::{BatchError, Result};
use super::history::History;
use super::round::Round;

pub fn find(home: &Home, id: &str) -> Result<BatchFolder> {
    let batch = home.batch(id).ok().filter(|batch| batch.settings_file().exists());
    batch.ok_or_else(|| BatchError::NoSuchBatch(id.into()))
}

/// What the batch's driver has last written, which takes no look at its runs.
pub fn last_progress(batch: &BatchFolder) -> Option<Progress> {
    let mut progress: Progress =
        json_file::read(&batch.round(batch.settings().ok()??.round).progress()).ok()??;
    if progress.state == Phase::Running && !batch.is_live() {
        progress.state = Phase::Interrupted;
    }
    Some(progress)
}

/// What the batch's driver has last written. Without a driver it is worked out anew, since a run may have been resumed.
pub fn progress(home: &Home, batch: &BatchFolder) -> Result<Progress> {
    let is_live = batch.is_live();
    if is_live && let Some(progress) = last_progress(batch) {
        return Ok(progress);
    }
    let mut progress = Round::load(batch, &History::read(home, batch)?)?.progress(batch.balance()?);
    progress.live.clear();
    if !is_live && progress.state == Phase::Running {
        progress.state = Phase::Interrupted;
    }
    Ok(progress)
}

/// Calls `visit` with the record of each item's run, in the order of the items. A run that was removed has none.
pub fn each_record<E: From<BatchError>>(
    home: &Home,
    batch: &BatchFolder,
    mut visit: impl FnMut(Record) -> std::result::Result<(), E>,
) -> std::result::Result<(), E> {
    let history = History::read(home, batch).map_err(BatchError::from)?;
    let runs = Round::load(batch, &history)?.runs();
    drop(history);
    for folder in runs.into_iter().filter_map(|key| home.get(&key.id_in(&batch.id))) {
        visit(control::reconciled_record(&folder).map_err(BatchError::from)?)?;
    }
    Ok(())
}
