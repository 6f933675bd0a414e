//! What is measured, and the most that has been seen.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use shotclock_core::job::Limits;
use shotclock_core::journal::Event;
use shotclock_core::resources::{Offender, Peak, Reading, Resource};
use shotclock_sandbox::cgroup::Leaf;
use shotclock_store::{Home, PrivateDir};
use tokio::time::timeout;

use super::disk::{self, Area};
use super::{cgroup, trees};
use crate::blocking::{off_thread, stoppable};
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
    /// The home of a check, or that of `setup`.
    home: Option<Arc<Area>>,
    /// Counts the times that the runner has taken an area back, to fill it itself.
    resets: u64,
    peak: Peak,
    /// The process that held the most memory in the last reading before the kernel killed one.
    largest_before_kill: Option<Offender>,
    /// The ceilings that have been reported as hit.
    ceilings_hit: Vec<Resource>,
}

impl Meter {
    pub fn new(limits: &Limits, home: &Home, private: &PrivateDir, cgroup: Option<&Arc<Leaf>>) -> Self {
        Self {
            trees: Trees::new(cgroup),
            limits: Arc::new(limits.clone()),
            private: private.clone(),
            runs: home.path().into(),
            state: Arc::default(),
        }
    }

    /// Counts what is written to the agent's `tree` from `since` on.
    ///
    /// Under a limit the large files' sizes are noted first, so that an edit to one counts only as its growth.
    pub async fn count_workspace(&self, tree: &Path, start: Option<&Path>, since: SystemTime) {
        let area =
            Arc::new(Area::growing(tree, since, "the workspace", vec![self.runs.clone()]).copied_from(start));
        self.state().workspace = Some(area.clone());
        if self.limits.disk.is_some() {
            stoppable(move |stop| disk::measure(&[area], || stop.is_requested())).await;
        }
    }

    /// Counts what a check writes to its clean copy from now on, in place of the last check's.
    pub fn count_clean_copy(&self, tree: &Path, start: &Path) {
        let area =
            Area::growing(tree, SystemTime::now(), "the check's copy", Vec::new()).copied_from(Some(start));
        self.state().clean_copy = Some(Arc::new(area));
    }

    /// To be called before the runner makes a clean copy again, since that is not the check's doing.
    pub fn forget_clean_copy(&self) {
        let mut state = self.state();
        state.clean_copy = None;
        state.resets += 1;
    }

    /// Counts what is written to `folder` from now on, in place of the last such home.
    pub fn count_home(&self, folder: &Path, name: &'static str) {
        self.state().home = Some(Arc::new(Area::growing(folder, SystemTime::now(), name, Vec::new())));
    }

    /// To be called before the runner fills that home, or makes it part of the start.
    pub fn forget_home(&self) {
        let mut state = self.state();
        state.home = None;
        state.resets += 1;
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

    /// A reading for a ceiling that the kernel has held the run at, once for each. It is cheap if there is none.
    pub(super) async fn read_ceiling(&self) -> Option<Reading> {
        let leaf = self.trees.cgroup()?;
        let is_new = |resource: &Resource| !self.state().ceilings_hit.contains(resource);
        let resource = Resource::ALL
            .into_iter()
            .filter(is_new)
            .find(|resource| cgroup::has_refused(&leaf, *resource))?;
        self.state().ceilings_hit.push(resource);
        if resource == Resource::Processes {
            leaf.refuse_all_tasks();
        }

        let reapers = self.trees.reapers();
        let readings = off_thread(move || trees::glance(&reapers)).await;
        let mut reading = readings.into_iter().find(|reading| reading.resource == resource)?;
        reading.has_hit_ceiling = true;
        let mut state = self.state();
        if resource == Resource::Memory {
            state.peak.raise(resource, resource.ceiling(&self.limits).unwrap_or(0));
            let seen = reading.largest.into_iter().chain(state.largest_before_kill.take());
            reading.largest = seen.max_by_key(|offender| offender.amount);
        } else {
            state.peak.raise(resource, reading.amount);
        }
        Some(reading)
    }

    /// It blocks.
    pub(super) fn read_trees(&self) -> [Reading; 2] {
        let peak = self.state().peak.memory;
        let limit = Resource::Memory.limit(&self.limits);
        let in_cgroup = self.trees.cgroup().map(|leaf| leaf.memory_bytes());
        let readings = trees::measure(&self.trees.reapers(), peak, limit, in_cgroup);
        if self.trees.cgroup().is_some_and(|leaf| !leaf.has_refused_memory()) {
            let [memory, _] = &readings;
            self.state().largest_before_kill.clone_from(&memory.largest);
        }
        for reading in &readings {
            self.state().peak.raise(reading.resource, reading.amount);
        }
        readings
    }

    /// It blocks. `None` if the runner has filled one of the areas meanwhile.
    pub(super) fn read_disk(&self, gives_up: impl FnMut() -> bool) -> Option<Reading> {
        let mut areas = vec![Arc::new(Area::whole(self.private.path(), self.runners_own()))];
        let resets = {
            let state = self.state();
            areas.extend([&state.home, &state.clean_copy, &state.workspace].into_iter().flatten().cloned());
            state.resets
        };
        let reading = disk::measure(&areas, gives_up);

        let mut state = self.state();
        if state.resets != resets {
            return None;
        }
        state.peak.raise(Resource::Disk, reading.amount);
        Some(reading)
    }

    /// What the runner itself fills in the private folder. A program's share of that is an area of its own.
    fn runners_own(&self) -> Vec<PathBuf> {
        let private = &self.private;
        vec![
            private.workspace(),
            private.copy(),
            private.setup(),
            private.check_home(),
            private.change(),
            private.undo(),
            private.dropped(),
            private.branch(),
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
