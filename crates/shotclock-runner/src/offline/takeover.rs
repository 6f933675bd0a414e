//! Getting hold of a run that has no runner: its job and its journal.

use std::sync::Arc;
use std::time::Duration;

use shotclock_core::job::Draft;
use shotclock_store::redact::Redactor;
use shotclock_store::{RemoteRun, RunFolder};

use super::error::{OfflineError, Result};
use crate::lifecycle::stored_job;
use crate::recorder::Recorder;

pub(super) const RETRY: Duration = Duration::from_millis(5);
pub(super) const ATTEMPTS: u32 = 100;

/// The job that a run is taken up with.
pub fn stored_job(folder: &RunFolder) -> Result<Draft> {
    if RemoteRun::read(folder)?.is_some_and(|remote| !remote.is_ours) {
        return Err(OfflineError::IsACopy { run: folder.id.clone() });
    }
    if !folder.private.job().exists() && !folder.private.staged_job().exists() {
        return Err(OfflineError::OnlyARecord { run: folder.id.clone() });
    }
    let mut draft = stored_job::read(folder)?;
    // Every later release stores a `[deliver]` table. The agent of 0.1.0 has worked in the folder itself.
    if let Ok(draft) = &mut draft
        && !draft.has("deliver")
    {
        draft.add("sandbox.workspace", "direct");
    }
    if !draft.as_ref().is_ok_and(|draft| draft.resolve().is_ok()) {
        // A stored job was valid when it was written, so it most likely has a key of a later release.
        // Taking the journal is what tells, and its error says that a newer shotclock is needed.
        Recorder::take_over(folder, Redactor::new(&[]).into())?;
    }
    Ok(draft?)
}

/// `None` if the run has a runner. It tries for a moment, since other commands hold the lock briefly to look.
pub(super) fn take_over(folder: &RunFolder, redactor: &Arc<Redactor>) -> Result<Option<Recorder>> {
    for _ in 0..ATTEMPTS {
        if let Some(recorder) = Recorder::take_over(folder, redactor.clone())? {
            return Ok(Some(recorder));
        }
        std::thread::sleep(RETRY);
    }
    Ok(None)
}
