//! Running a contestant on a trial, with a limit on how long that may take.

use std::sync::mpsc;
use std::thread;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};

use super::contestants::{Contestant, Delivery};
use super::processes;
use super::trial::Trial;

/// A contestant that takes longer than this has hung.
const TIMEOUT: Duration = Duration::from_secs(120);

impl Trial {
    pub fn run(&self, contestant: &dyn Contestant) -> Result<Delivery> {
        self.watch(contestant, |_| Ok(()))?.0
    }

    /// Runs the contestant while `observer` looks on. The observer can ask whether the run is over.
    pub fn watch<T>(
        &self,
        contestant: &dyn Contestant,
        observer: impl FnOnce(&dyn Fn() -> bool) -> Result<T>,
    ) -> Result<(Result<Delivery>, T)> {
        thread::scope(|scope| {
            let (done, result) = mpsc::channel();
            let run = scope.spawn(move || done.send(contestant.run(self)));
            let give_up_at = SystemTime::now() + TIMEOUT;
            let observed = observer(&|| run.is_finished() || SystemTime::now() > give_up_at);
            let timeout = if observed.is_ok() { TIMEOUT } else { Duration::ZERO };
            let ending = result.recv_timeout(timeout);
            // This also frees the thread of a contestant that hangs.
            processes::kill_descendants()?;
            match (observed, ending) {
                (Ok(seen), ending) => {
                    Ok((self.scratch.explain(ending.context("the run did not end").flatten()), seen))
                }
                // A run that failed early is why there was nothing to observe.
                (Err(_), Ok(Err(cause))) | (Err(cause), _) => self.scratch.explain(Err(cause)),
            }
        })
    }
}
