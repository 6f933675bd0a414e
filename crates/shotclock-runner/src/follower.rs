//! A thread that reads the journal as it grows. However slow it is, it holds up nothing but the exit.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

/// What the runner and a follower tell each other.
#[derive(Debug, Default)]
pub(crate) struct Cue {
    is_last: AtomicBool,
    trouble: Mutex<Option<String>>,
}

impl Cue {
    /// Whether the journal has all that it will get from this runner.
    pub fn is_last(&self) -> bool {
        self.is_last.load(Ordering::Acquire)
    }

    /// Lets events gather for `pause`, and then waits until there are some.
    pub fn await_more(&self, pause: Duration, has_more: impl Fn() -> bool) {
        self.pause(pause);
        while !self.is_last() && !has_more() {
            thread::park();
        }
    }

    /// The run's end cuts it short, once.
    pub fn pause(&self, pause: Duration) {
        let (until, was_last) = (Instant::now() + pause, self.is_last());
        while let Some(left) =
            until.checked_duration_since(Instant::now()).filter(|_| self.is_last() == was_last)
        {
            thread::park_timeout(left);
        }
    }

    /// What to warn of if the follower gets no further.
    pub fn set_trouble(&self, trouble: Option<String>) {
        *self.trouble.lock().unwrap_or_else(PoisonError::into_inner) = trouble;
    }
}

pub(crate) struct Follower {
    pub thread: Thread,
    cue: Arc<Cue>,
    done: oneshot::Receiver<()>,
    /// What is lost if it fails.
    loss: &'static str,
    patience: Duration,
}

impl Follower {
    pub fn start(loss: &'static str, patience: Duration, work: impl FnOnce(&Cue) + Send + 'static) -> Self {
        let (cue, (finished, done)) = (Arc::new(Cue::default()), oneshot::channel());
        let theirs = cue.clone();
        let thread = thread::spawn(move || {
            work(&theirs);
            _ = finished.send(());
        });
        Self { thread: thread.thread().clone(), cue, done, loss, patience }
    }

    /// Gives it a last while to catch up. Returns a warning if it has not.
    pub async fn finish(self, interrupt: impl Future<Output = ()>) -> Option<String> {
        self.cue.is_last.store(true, Ordering::Release);
        self.thread.unpark();
        let is_done = tokio::select! {
            done = tokio::time::timeout(self.patience, self.done) => matches!(done, Ok(Ok(()))),
            () = interrupt => false,
        };
        let trouble = self.cue.trouble.lock().unwrap_or_else(PoisonError::into_inner).take();
        let trouble = trouble.or((!is_done).then(|| "there was no answer in time".into()))?;
        Some(format!("{}: {trouble}", self.loss))
    }
}
