//! Work that would hold up the thread that keeps the clocks.

use shotclock_workspace::copy::{Progress, Stop};

tokio::task_local! {
    /// Where [`stoppable`] work counts what it does, if its caller shows that.
    pub(crate) static PROGRESS: Progress;
}

/// Runs file work on another thread. A panic there is a panic here.
pub(crate) async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(result) => result,
        Err(error) => std::panic::resume_unwind(error.into_panic()),
    }
}

/// As [`off_thread`], for work that can be stopped. Dropping the future stops it.
pub(crate) async fn stoppable<T: Send + 'static>(work: impl FnOnce(&Stop) -> T + Send + 'static) -> T {
    let guard = StopOnDrop(Stop::reporting_to(PROGRESS.try_get().unwrap_or_default()));
    let stop = guard.0.clone();
    off_thread(move || work(&stop)).await
}

struct StopOnDrop(Stop);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.request();
    }
}
