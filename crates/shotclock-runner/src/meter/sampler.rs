//! When readings are taken. Each kind rests for a multiple of what its last one took, which bounds its share of a core.

use std::convert::Infallible;
use std::time::Duration;

use shotclock_core::resources::{Peak, Reading, Resource};
use shotclock_core::text::one_line;
use shotclock_sandbox::platform::{free_disk_bytes, thread_cpu_time};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::state::Meter;
use crate::blocking::{off_thread, stoppable};
use crate::plan::Plan;
use crate::recorder::Recorder;

/// A new tree is read after this long, and then ever more seldom, since many programs are brief.
const FIRST_INTERVAL: Duration = Duration::from_millis(20);
const MAX_NAME_BYTES: usize = 300;
const JOURNAL_INTERVAL: Duration = Duration::from_secs(10);

const TREES_UNDER_A_LIMIT: Pace = Pace { interval: Duration::from_millis(100), rest_factor: 10 };
const TREES_FOR_THE_RECORD: Pace = Pace { interval: Duration::from_secs(1), rest_factor: 100 };
const DISK_UNDER_A_LIMIT: Pace = Pace { interval: Duration::from_millis(250), rest_factor: 20 };
const DISK_FOR_THE_RECORD: Pace = Pace { interval: Duration::from_secs(5), rest_factor: 100 };
/// For a disk that has lost more space than the run has left, which another program may keep causing.
const DISK_THAT_FILLS: Pace = Pace { interval: DISK_UNDER_A_LIMIT.interval, rest_factor: 3 };

#[derive(Clone, Copy)]
struct Pace {
    interval: Duration,
    rest_factor: u32,
}

impl Pace {
    fn rest_after(self, took: Duration) -> Duration {
        self.interval.max(took * self.rest_factor)
    }
}

/// Takes readings, once a program has started, until it is dropped. Nothing waits for one that is under way then.
pub(crate) struct Sampler<'a> {
    meter: &'a Meter,
    plan: &'a Plan,
    recorder: &'a Recorder,
    readings: mpsc::Receiver<Reading>,
    journal_at: Instant,
    _tasks: JoinSet<Infallible>,
}

impl<'a> Sampler<'a> {
    pub fn start(meter: &'a Meter, plan: &'a Plan, recorder: &'a Recorder) -> Self {
        let (sender, readings) = mpsc::channel(4);
        let mut tasks = JoinSet::new();
        tasks.spawn(sample_trees(meter.clone(), sender.clone()));
        tasks.spawn(sample_disk(meter.clone(), sender));
        Self { meter, plan, recorder, readings, journal_at: Instant::now() + JOURNAL_INTERVAL, _tasks: tasks }
    }

    /// Safe to cancel. It journals the peaks now and then, for a live run's record and a lost one's.
    pub async fn next(&mut self) -> Option<Reading> {
        let reading = self.readings.recv().await?;
        if Instant::now() >= self.journal_at {
            self.journal_at = Instant::now() + JOURNAL_INTERVAL;
            self.meter.record_peak_if(self.recorder, Peak::is_well_above);
        }
        Some(self.redacted(reading))
    }

    /// The reading for a ceiling that the run has newly hit. Ask before acting on what a program has done, since
    /// the kernel may have caused that. Not safe to cancel.
    pub async fn ceiling_hit(&self) -> Option<Reading> {
        Some(self.redacted(self.meter.read_ceiling().await?))
    }

    fn redacted(&self, mut reading: Reading) -> Reading {
        if let Some(largest) = &mut reading.largest {
            // In this order, since a secret that is cut short is no longer found.
            largest.name = one_line(&self.plan.redactor().text(&largest.name), MAX_NAME_BYTES);
        }
        reading
    }
}

async fn sample_trees(meter: Meter, readings: mpsc::Sender<Reading>) -> Infallible {
    let is_limited = meter.limits.memory.is_some() || meter.limits.processes.is_some();
    let pace = if is_limited { TREES_UNDER_A_LIMIT } else { TREES_FOR_THE_RECORD };
    let mut starts = meter.trees.starts();
    _ = starts.wait_for(|list| list.has_had_one).await;
    let mut interval = FIRST_INTERVAL;
    loop {
        let reader = meter.clone();
        let (taken, took) = off_thread(move || timed(|| reader.read_trees())).await;
        for reading in taken {
            _ = readings.send(reading).await;
        }
        let has_new_tree =
            timeout(Pace { interval, ..pace }.rest_after(took), starts.changed()).await.is_ok();
        interval = if has_new_tree { FIRST_INTERVAL } else { pace.interval.min(interval * 2) };
    }
}

async fn sample_disk(meter: Meter, readings: mpsc::Sender<Reading>) -> Infallible {
    _ = meter.trees.starts().wait_for(|list| list.has_had_one).await;
    let limit = Resource::Disk.limit(&meter.limits);
    sleep(if limit.is_some() { DISK_UNDER_A_LIMIT } else { DISK_FOR_THE_RECORD }.interval).await;
    let mut added = 0;
    loop {
        let free = free_disk_bytes(meter.private.path());
        let reader = meter.clone();
        let (reading, took) = stoppable(move |stop| timed(|| reader.read_disk(|| stop.is_requested()))).await;
        if let Some(reading) = reading {
            added = reading.amount;
            _ = readings.send(reading).await;
        }
        let Some(limit) = limit else {
            sleep(DISK_FOR_THE_RECORD.rest_after(took)).await;
            continue;
        };
        let free_at_limit = free.map(|free| free.saturating_sub(limit.saturating_sub(added)));
        let filling = async {
            sleep(DISK_THAT_FILLS.rest_after(took)).await;
            while free_disk_bytes(meter.private.path()) >= free_at_limit {
                sleep(DISK_THAT_FILLS.interval).await;
            }
        };
        _ = timeout(DISK_UNDER_A_LIMIT.rest_after(took), filling).await;
    }
}

/// The result of `work`, and the processor time that it took. A busy machine must not stretch the rests.
fn timed<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let before = thread_cpu_time();
    let result = work();
    (result, thread_cpu_time().saturating_sub(before))
}
