//! Looking for changes to what the agent must leave alone.

use std::sync::Arc;

use shotclock_workspace::{GitGuard, GuardReport, GuardedPaths};

use crate::blocking::off_thread;

/// What was noted before the agent started. Each comparison reads files, so it runs off the main thread.
#[derive(Clone, Default)]
pub(crate) struct Guards {
    pub paths: Arc<GuardedPaths>,
    pub git: Option<Arc<GitGuard>>,
}

impl Guards {
    /// Names the job's own files that have changed, if any has.
    pub async fn tampering(&self) -> Option<String> {
        self.compare(|paths| paths.fixed.changes()).await
    }

    /// Names the paths of `validate.protect` that have changed, if any has.
    pub async fn protected_changes(&self) -> Option<String> {
        self.compare(|paths| paths.protected.changes()).await
    }

    /// Mends git's settings and hooks, so that a program on the host can run git.
    pub async fn mend_git(&self) -> GuardReport {
        let Some(guard) = self.git.clone() else { return GuardReport::default() };
        off_thread(move || guard.check()).await
    }

    async fn compare(&self, changes: fn(&GuardedPaths) -> Option<String>) -> Option<String> {
        if self.paths.is_empty() {
            return None;
        }
        let paths = self.paths.clone();
        off_thread(move || changes(&paths)).await
    }
}
