//! A thread that reads the journal as it grows. However slow it is, it holds up nothing but the exit.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

/// What the runner and a follower tell each other.
#[derive(Debug, Default)]
pub(super) struct Progress {
    journal_is_complete: AtomicBool,
    failure: Mutex<Option<String>>,
}

impl Progress {
    /// Whether the journal has all that it will get from this runner.
    pub fn journal_is_complete(&self) -> bool {
        self.journal_is_complete.load(Ordering::Acquire)
    }

    /// Lets events gather for `interval`, and then waits until there are some.
    pub fn wait_for_more(&self, interval: Duration, has_more: impl Fn() -> bool) {
        self.sleep(interval);
        while !self.journal_is_complete() && !has_more() {
            thread::park();
        }
    }

    /// The run's end cuts one sleep short. Later ones take their full time.
    pub fn sleep(&self, duration: Duration) {
        let until = Instant::now() + duration;
        let was_complete = self.journal_is_complete();
        while self.journal_is_complete() == was_complete
            && let Some(left) = until.checked_duration_since(Instant::now())
        {
            thread::park_timeout(left);
        }
    }

    /// Notes what to warn of if the follower gets no further.
    pub fn fail(&self, error: impl ToString) {
        let message = error.to_string();
        tracing::debug!("an export has failed: {message}");
        self.replace_failure(Some(message));
    }

    pub fn recover(&self) {
        self.replace_failure(None);
    }

    fn replace_failure(&self, failure: Option<String>) -> Option<String> {
        std::mem::replace(&mut self.failure.lock().unwrap_or_else(PoisonError::into_inner), failure)
    }
}

pub(super) struct Follower {
    thread: Thread,
    progress: Arc<Progress>,
    done: oneshot::Receiver<()>,
    /// What is lost if the follower fails.
    loss: &'static str,
    /// How long it gets to catch up after the run's end.
    timeout: Duration,
}

impl Follower {
    pub fn start(
        loss: &'static str,
        timeout: Duration,
        work: impl FnOnce(&Progress) + Send + 'static,
    ) -> Self {
        let progress = Arc::new(Progress::default());
        let (finished, done) = oneshot::channel();
        let shared = progress.clone();
        let handle = thread::spawn(move || {
            work(&shared);
            _ = finished.send(());
        });
        Self { thread: handle.thread().clone(), progress, done, loss, timeout }
    }

    /// The thread, which is to be unparked whenever the journal grows.
    pub fn thread(&self) -> Thread {
        self.thread.clone()
    }

    /// Gives the follower a last while to catch up. Returns a warning if it has not.
    pub async fn finish(self, interrupt: impl Future<Output = ()>) -> Option<String> {
        self.progress.journal_is_complete.store(true, Ordering::Release);
        self.thread.unpark();
        let is_done = tokio::select! {
            done = tokio::time::timeout(self.timeout, self.done) => matches!(done, Ok(Ok(()))),
            () = interrupt => false,
        };
        match self.progress.replace_failure(None) {
            Some(failure) => Some(format!("{}: {failure}", self.loss)),
            None if is_done => None,
            None => Some(format!("{}: there was no answer in time", self.loss)),
        }
    }
}
