//! What is measured, and the most that has been seen.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use shotclock_core::job::Limits;
use shotclock_core::journal::Event;
use shotclock_core::resources::{Peak, Reading, Resource};
use shotclock_store::{Home, PrivateDir};
use tokio::time::timeout;

use super::disk::{self, Area};
use super::trees;
use crate::blocking::stoppable;
use crate::process::Trees;
use crate::recorder::Recorder;

/// How many entries are read by the walk that holds up a verdict, and by the one that holds up an ending.
const WALK_BEFORE_VERDICT: usize = 100_000;
const WALK_FOR_THE_RECORD: usize = 1000;
/// On a slow disk either gives up after this long. One that is stuck in the kernel is left behind after twice that.
const WALK_TIMEOUT: Duration = Duration::from_secs(1);

/// Clones share one state.
#[derive(Clone)]
pub(crate) struct Meter {
    pub trees: Trees,
    pub(super) limits: Arc<Limits>,
    pub(super) private: PrivateDir,
    runs: PathBuf,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    workspace: Option<Arc<Area>>,
    clean_copy: Option<Arc<Area>>,
    peak: Peak,
}

impl Meter {
    pub fn new(limits: &Limits, home: &Home, private: &PrivateDir) -> Self {
        Self {
            trees: Trees::default(),
            limits: Arc::new(limits.clone()),
            private: private.clone(),
            runs: home.path().into(),
            state: Arc::default(),
        }
    }

    /// Counts what is written to the agent's `tree` from `since` on.
    ///
    /// Under a limit the large files' sizes are noted first, so that an edit to one counts only as its growth.
    pub async fn count_workspace(&self, tree: &Path, since: SystemTime) {
        let area = Arc::new(Area::growing(tree, since, "the workspace", vec![self.runs.clone()]));
        self.state().workspace = Some(area.clone());
        if self.limits.disk.is_some() {
            stoppable(move |stop| disk::measure(&[area], || stop.is_requested())).await;
        }
    }

    /// Counts what a check writes to its clean copy from now on, in place of the last check's.
    pub fn count_clean_copy(&self, tree: &Path) {
        let area = Area::growing(tree, SystemTime::now(), "the check's copy", Vec::new());
        self.state().clean_copy = Some(Arc::new(area));
    }

    /// To be called before the runner makes a clean copy again, since that is not the check's doing.
    pub fn forget_clean_copy(&self) {
        self.state().clean_copy = None;
    }

    /// Measures the disk once more, so that a program which writes quickly and exits does not pass.
    pub async fn disk_before_verdict(&self) -> Option<Reading> {
        self.limits.disk?;
        self.read_disk_within(WALK_BEFORE_VERDICT).await
    }

    /// Journals the peaks, after a last look at the disk. It does nothing if no program has run.
    pub async fn finish(&self, recorder: &Recorder) {
        if !self.trees.has_had_one() {
            return;
        }
        self.read_disk_within(WALK_FOR_THE_RECORD).await;
        self.record_peak_if(recorder, |peak, recorded| peak != recorded);
    }

    pub(super) fn record_peak_if(&self, recorder: &Recorder, is_due: fn(Peak, Peak) -> bool) {
        let recorded = recorder.so_far().peak.unwrap_or_default();
        let mut peak = self.state().peak;
        // A program may have exited before the first reading.
        peak.raise(Resource::Processes, 1);
        for resource in Resource::ALL {
            peak.raise(resource, recorded.of(resource));
        }
        if is_due(peak, recorded) {
            recorder.note(Event::Peak(peak));
        }
    }

    /// What a walk finds in its first `max_entries`.
    async fn read_disk_within(&self, max_entries: usize) -> Option<Reading> {
        let meter = self.clone();
        let walking = stoppable(move |stop| {
            let until = Instant::now() + WALK_TIMEOUT;
            let mut entries = 0;
            meter.read_disk(|| {
                entries += 1;
                entries > max_entries || stop.is_requested() || Instant::now() > until
            })
        });
        timeout(2 * WALK_TIMEOUT, walking).await.ok()?
    }

    /// It blocks.
    pub(super) fn read_trees(&self) -> [Reading; 2] {
        let peak = self.state().peak.memory;
        let readings = trees::measure(&self.trees.reapers(), peak, Resource::Memory.limit(&self.limits));
        for reading in &readings {
            self.state().peak.raise(reading.resource, reading.amount);
        }
        readings
    }

    /// It blocks. `None` if the clean copy was made again meanwhile.
    pub(super) fn read_disk(&self, gives_up: impl FnMut() -> bool) -> Option<Reading> {
        let mut areas = vec![Arc::new(Area::whole(self.private.path(), self.runners_own()))];
        let clean_copy = self.state().clean_copy.clone();
        areas.extend(clean_copy.clone());
        areas.extend(self.state().workspace.clone());
        let reading = disk::measure(&areas, gives_up);

        let mut state = self.state();
        if let Some(walked) = &clean_copy
            && !state.clean_copy.as_ref().is_some_and(|current| Arc::ptr_eq(walked, current))
        {
            return None;
        }
        state.peak.raise(Resource::Disk, reading.amount);
        Some(reading)
    }

    /// What is large in the private folder through no doing of the run's programs.
    fn runners_own(&self) -> Vec<PathBuf> {
        let private = &self.private;
        vec![
            private.workspace(),
            private.copy(),
            private.change(),
            private.undo(),
            private.dropped(),
            private.preview(),
            private.git(),
            private.sent(),
            private.reserve(),
            private.runner_log(),
        ]
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
