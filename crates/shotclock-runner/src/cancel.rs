//! Requests to cancel a run.
//!
//! They are counted, since a second request means more than the first: it skips the grace, and stops
//! what runs after a cancel, such as `on_end`.

use shotclock_core::outcome::Ending;
use tokio::sync::watch;

/// The requests to cancel so far. Clones share them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Cancels(watch::Sender<Vec<Ending>>);

impl Cancels {
    pub fn add(&self, ending: Ending) {
        tracing::info!("asked to end: {}", ending.message);
        self.0.send_modify(|cancels| cancels.push(ending));
    }

    pub fn count(&self) -> usize {
        self.0.borrow().len()
    }

    /// The ending that the first request asks for.
    pub fn ending(&self) -> Option<Ending> {
        self.0.borrow().first().cloned()
    }

    /// Resolves once there are more than `seen` requests.
    pub async fn beyond(&self, seen: usize) {
        _ = self.0.subscribe().wait_for(|cancels| cancels.len() > seen).await;
    }
}
