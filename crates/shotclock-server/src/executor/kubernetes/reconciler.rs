//! The loop that makes the cluster agree with the run folders.

use std::collections::{BTreeSet, HashMap};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;
use shotclock_client::http;
use shotclock_core::views::record::State;
use shotclock_store::{PodLaunch, RemoteRun, RunFolder};

use super::diagnosis::{self, Observation, Progress};
use super::launch::PodExecutor;
use super::manifest::{LAUNCH_LABEL, RUN_ANNOTATION, SERVER_LABEL};
use crate::blocking::blocking;
use crate::executor::runs::Runs;
use crate::index::{Location, Row};
use crate::mirror::{LinkedRun, MirrorError};

const INTERVAL: Duration = Duration::from_secs(2);

/// Makes the Jobs that runs need, ends the runs whose pods are gone, and deletes the Jobs that are done.
pub(crate) async fn reconcile(runs: Runs, executor: Arc<PodExecutor>) -> Infallible {
    let mut previous = Failures::default();
    loop {
        let reconciler = Reconciler { runs: runs.clone(), executor: executor.clone() };
        let failures = blocking(move || reconciler.run_once()).await;
        failures.log_changes_since(&previous);
        previous = failures;
        _ = tokio::time::timeout(INTERVAL, executor.launched.notified()).await;
    }
}

/// What went wrong in one round.
#[derive(Default)]
struct Failures {
    of_cluster: Option<String>,
    of_runs: BTreeSet<String>,
}

impl Failures {
    fn add(&mut self, folder: &RunFolder, error: impl std::fmt::Display) {
        self.of_runs.insert(format!("run {}: {error}", folder.id));
    }

    /// A failure that lasts is logged once, not in every round.
    fn log_changes_since(&self, previous: &Self) {
        if self.of_cluster != previous.of_cluster {
            match &self.of_cluster {
                Some(error) => tracing::warn!("Kubernetes: {error}"),
                None => tracing::info!("Kubernetes: it answers again"),
            }
        }
        for failure in self.of_runs.difference(&previous.of_runs) {
            tracing::error!("{failure}");
        }
    }
}

/// This server's objects in the cluster, by the name of their launch.
struct Snapshot {
    jobs: HashMap<String, Value>,
    pods: HashMap<String, Value>,
}

/// What one round works with.
struct Reconciler {
    runs: Runs,
    executor: Arc<PodExecutor>,
}

impl Reconciler {
    fn run_once(&self) -> Failures {
        // The runs are read before the cluster, so that a pod which has begun to report is in the snapshot.
        let is_live_pod = |row: &&Arc<Row>| row.location == Location::Pod && row.is_live;
        let rows: Vec<_> = self.runs.index.current().unended().filter(is_live_pod).cloned().collect();
        let snapshot = self.snapshot();

        let mut failures = Failures::default();
        for row in rows {
            if let Some(folder) = self.runs.home.get(&row.record.run)
                && let Err(error) = self.reconcile_run(&folder, row.record.state, &snapshot)
            {
                failures.add(&folder, error);
            }
        }
        let cleaned = snapshot.and_then(|snapshot| self.delete_finished_jobs(&snapshot, &mut failures));
        failures.of_cluster = cleaned.err().map(|error| error.to_string());
        failures
    }

    fn snapshot(&self) -> http::Result<Snapshot> {
        let cluster = &self.executor.cluster;
        let selector = format!("{SERVER_LABEL}={}", self.executor.server_id);
        Ok(Snapshot { jobs: by_launch(cluster.jobs(&selector)?), pods: by_launch(cluster.pods(&selector)?) })
    }

    fn reconcile_run(
        &self,
        folder: &RunFolder,
        state: State,
        snapshot: &http::Result<Snapshot>,
    ) -> Result<(), MirrorError> {
        let Some(launch) = latest_launch(folder)? else {
            return Ok(());
        };
        let now = Timestamp::now();
        let is_overdue = now > launch.at + self.executor.start_timeout;
        let ending = match snapshot {
            Ok(snapshot) if launch.is_made => {
                let progress = match state {
                    State::Queued if is_overdue => Progress::Overdue,
                    State::Queued => Progress::Starting,
                    _ => Progress::Reporting,
                };
                let job = snapshot.jobs.get(&launch.name);
                let pod = snapshot.pods.get(&launch.name);
                Observation { job, pod, progress }.diagnose(now)
            }
            Ok(snapshot) if snapshot.jobs.contains_key(&launch.name) => {
                return self.update(folder, &launch, LinkedRun::confirm_launch);
            }
            Ok(_) => match self.executor.create_job(folder, &launch) {
                Ok(()) => return self.update(folder, &launch, LinkedRun::confirm_launch),
                Err(error) if error.is_final() || is_overdue => Some(diagnosis::job_not_made(&error)),
                Err(_) => None,
            },
            Err(error) if !launch.is_made && is_overdue => Some(diagnosis::job_not_made(error)),
            Err(_) => None,
        };
        match ending {
            Some(ending) => self.update(folder, &launch, |run| run.end(ending)),
            None => Ok(()),
        }
    }

    /// Changes the run, unless it has moved on from `launch` meanwhile.
    fn update(
        &self,
        folder: &RunFolder,
        launch: &PodLaunch,
        change: impl FnOnce(&mut LinkedRun) -> Result<(), MirrorError>,
    ) -> Result<(), MirrorError> {
        self.runs.mirrors.of(folder).with(|run| if run.has_launch(launch) { change(run) } else { Ok(()) })
    }

    fn delete_finished_jobs(&self, snapshot: &Snapshot, failures: &mut Failures) -> http::Result<()> {
        for (name, job) in &snapshot.jobs {
            let run = job["metadata"]["annotations"][RUN_ANNOTATION].as_str();
            if let Some(folder) = run.and_then(|run| self.runs.home.get(run)) {
                match is_in_use(&folder, name, snapshot) {
                    Ok(false) => {}
                    Ok(true) => continue,
                    // The Job may be that of a live run, so it is left alone.
                    Err(error) => {
                        failures.add(&folder, error);
                        continue;
                    }
                }
            }
            self.executor.cluster.delete_job(name)?;
        }
        Ok(())
    }
}

/// Whether the run still needs the Job `name`.
fn is_in_use(folder: &RunFolder, name: &str, snapshot: &Snapshot) -> shotclock_store::Result<bool> {
    let is_latest = latest_launch(folder)?.is_some_and(|launch| launch.name == name);
    // After its run has ended, a pod may still be running `on_end`.
    let has_running_pod = snapshot.pods.get(name).is_some_and(|pod| !diagnosis::has_finished(pod));
    Ok(is_latest && (folder.is_leased() || has_running_pod))
}

fn latest_launch(folder: &RunFolder) -> shotclock_store::Result<Option<PodLaunch>> {
    Ok(RemoteRun::read(folder)?.and_then(|remote| remote.launch))
}

fn by_launch(objects: Vec<Value>) -> HashMap<String, Value> {
    let mut by_launch = HashMap::new();
    for object in objects {
        if let Some(name) = object["metadata"]["labels"][LAUNCH_LABEL].as_str() {
            by_launch.insert(name.to_owned(), object);
        }
    }
    by_launch
}
