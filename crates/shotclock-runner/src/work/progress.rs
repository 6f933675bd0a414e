//! Telling of the runner's own file work, once it takes long enough for somebody to wonder.

use std::pin::pin;
use std::time::Duration;

use shotclock_core::journal::{Event, FileWork};
use shotclock_workspace::copy::Progress;
use tokio::time::timeout;

use crate::blocking::PROGRESS;
use crate::recorder::Recorder;

/// The wait before the first report. Each later one is twice as long, up to the longest.
const FIRST_WAIT: Duration = Duration::from_secs(2);
const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// Awaits `work`, and journals now and then how far it has got. `task` completes "working to".
pub(crate) async fn with_progress<T>(recorder: &Recorder, task: &str, work: impl Future<Output = T>) -> T {
    let progress = Progress::default();
    let mut work = pin!(PROGRESS.scope(progress.clone(), work));
    let mut wait = FIRST_WAIT;
    loop {
        if let Ok(result) = timeout(wait, &mut work).await {
            return result;
        }
        recorder.note(Event::FileWork(FileWork {
            task: task.into(),
            listed_files: progress.listed_files(),
            copied_bytes: progress.copied_bytes(),
        }));
        wait = LONGEST_WAIT.min(wait * 2);
    }
}
