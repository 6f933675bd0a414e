//! Cancelling a run, live or not.

use std::io;

use shotclock_client::control::{self, ControlError};
use shotclock_core::outcome::Ending;
use shotclock_core::views::record::State;
use shotclock_store::RunFolder;

use super::error::{OfflineError, Result};
use super::takeover::{ATTEMPTS, RETRY};

/// Returns once the run has been told. It may take `limits.grace` more to end.
pub fn cancel(folder: &RunFolder) -> Result<()> {
    let run = folder.id.clone();
    for _ in 0..ATTEMPTS {
        match control::cancel(folder) {
            Ok(()) => return Ok(()),
            // The runner has the request and has not answered. A second would skip its grace.
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
            Err(_) => {}
        }
        let record = control::reconciled_record(folder)?;
        if record.state == State::Ended {
            return Err(OfflineError::NothingToCancel { run, status: record.status() });
        }
        if record.state.is_pending() && folder.end_pending(Ending::cancelled("on request"))?.is_some() {
            return Ok(());
        }
        std::thread::sleep(RETRY);
    }
    Err(ControlError::NoAnswer { run }.into())
}
