//! Starting and finishing the exports that a run has.

use shotclock_core::job::Job;
use shotclock_store::RunFolder;

use super::follower::Follower;
use super::link::Link;
use super::trace;
use crate::cancel::Cancels;
use crate::recorder::Observer;

pub(crate) struct Exports(Vec<Follower>);

impl Exports {
    /// Starts the exports of a run whose journal has `entries` so far. Returns warnings about those that
    /// could not start.
    pub fn start(folder: &RunFolder, job: &Job, entries: u64) -> (Self, Vec<String>) {
        let mut followers = Vec::new();
        let mut warnings = Vec::new();
        match trace::start(folder, job, entries) {
            Ok(follower) => followers.extend(follower),
            Err(error) => warnings.push(format!("the run is not traced: {error}")),
        }
        match Link::of(folder, job.longest()) {
            Ok(link) => followers.extend(link.map(Link::start)),
            Err(error) => warnings.push(format!("the run is not reported: {error}")),
        }
        (Self(followers), warnings)
    }

    /// An observer that wakes the exports, and then calls `observer`.
    pub fn waking(&self, mut observer: Observer) -> Observer {
        let threads: Vec<_> = self.0.iter().map(Follower::thread).collect();
        Box::new(move |entries, record| {
            for thread in &threads {
                thread.unpark();
            }
            observer(entries, record);
        })
    }

    /// Gives each export a last while to catch up, unless a further cancel comes. Returns warnings.
    pub async fn finish(self, cancels: &Cancels, cancels_seen: usize) -> Vec<String> {
        let mut warnings = Vec::new();
        for follower in self.0 {
            if let Some(warning) = follower.finish(cancels.beyond(cancels_seen)).await {
                tracing::warn!("{warning}");
                warnings.push(warning);
            }
        }
        warnings
    }
}
