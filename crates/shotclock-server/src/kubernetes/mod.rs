//! One Kubernetes Job for each run. Kubernetes does the scheduling.
//!
//! A launch is noted in the run's folder before its Job is made, and a loop makes the cluster agree with
//! the folders. So a server that is killed at any point is simply carried on by the next.

mod cluster;
mod diagnosis;
mod manifest;

use std::collections::HashMap;
use std::convert::Infallible;
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;
use shotclock_client::{http, secrets};
use shotclock_core::job::Job;
use shotclock_core::outcome::{Ending, Reason};
use shotclock_core::views::record::State;
use shotclock_runner::offline;
use shotclock_store::RunFolder;
use shotclock_store::{PodLaunch, RemoteRun};
use tokio::sync::Notify;

use self::cluster::Cluster;
use self::diagnosis::{Sighting, diagnose, has_finished};
use self::manifest::{LAUNCH_LABEL, Particulars, RUN_ANNOTATION, SERVER_LABEL, Template};
use crate::access::Access;
use crate::index::Place;
use crate::mirror::Copy;
use crate::problem::{Problem, Result};
use crate::{App, Shared, blocking, log};

const INTERVAL: Duration = Duration::from_secs(2);
/// How long a pod whose run is over may still wait for a server that is down.
const CATCHING_UP: Duration = Duration::from_hours(1);

pub struct Settings {
    pub pod_template: PathBuf,
    pub namespace: Option<String>,
    pub api: Option<String>,
    /// The server's address as a pod sees it.
    pub link_url: Option<String>,
    pub start_timeout: Duration,
}

pub(crate) struct Executor {
    cluster: Cluster,
    template: Template,
    link_url: String,
    start_timeout: Duration,
    /// Tells this server's Jobs from those of another in the same namespace.
    server: String,
    launched: Notify,
}

impl Executor {
    pub fn new(
        settings: Settings,
        access: &Access,
        public_url: Option<&str>,
    ) -> std::result::Result<Self, String> {
        let link_url = settings
            .link_url
            .as_deref()
            .or(public_url)
            .ok_or("give --link-url, the address at which pods reach this server")?;
        Ok(Self {
            link_url: crate::origin("--link-url", link_url)?,
            template: Template::read(&settings.pod_template)?,
            cluster: Cluster::new(settings.api.as_deref(), settings.namespace)?,
            start_timeout: settings.start_timeout,
            server: access.sign(&["server"])[..12].into(),
            launched: Notify::new(),
        })
    }

    /// Longer than the run can last with every pause, so that its own clocks always come first.
    fn deadline(&self, job: &Job) -> Duration {
        self.start_timeout + job.longest() + CATCHING_UP
    }
}

fn job_of(folder: &RunFolder) -> Result<Job> {
    Ok(offline::stored_job(folder)?.settle().map_err(offline::OfflineError::from)?.0)
}

/// Good for one pod of one run.
fn token(app: &App, launch: &PodLaunch) -> String {
    app.access.sign(&["link", &launch.name])
}

/// Takes a run from the queue, for [`reconcile`] to make its Job.
pub(crate) fn launch(app: &App, folder: &RunFolder) -> Result<()> {
    let executor = app.executor.as_ref().ok_or_else(|| Problem::conflict("this server makes no pods"))?;
    let deadline = executor.deadline(&job_of(folder)?);
    app.mirrors.of(folder).with(|copy| {
        if copy.record().state != State::Queued || copy.is_live() {
            return Ok(());
        }
        let readable: String =
            folder.id.to_lowercase().chars().filter(char::is_ascii_alphanumeric).take(24).collect();
        let launch = PodLaunch {
            name: format!("shotclock-{readable}-{}", &secrets::random()[..10]),
            at: Timestamp::now(),
            is_made: false,
        };
        (copy.tether.fingerprint, copy.tether.launch) =
            (Some(secrets::fingerprint(token(app, &launch).as_bytes())), Some(launch));
        copy.save_tether()?;
        folder.forget_result()?;
        Ok(folder.lease_for(deadline)?)
    })?;
    executor.launched.notify_one();
    Ok(())
}

pub(crate) async fn reconcile(app: &Shared) -> Infallible {
    let Some(executor) = &app.executor else { return std::future::pending().await };
    let mut last_trouble = None;
    loop {
        let theirs = app.clone();
        let round =
            blocking(move || theirs.executor.iter().try_for_each(|executor| round(&theirs, executor))).await;
        let trouble = round.err().map(|error| error.to_string());
        if std::mem::replace(&mut last_trouble, trouble) != last_trouble {
            log(format!("Kubernetes: {}", last_trouble.as_deref().unwrap_or("it answers again")));
        }
        _ = tokio::time::timeout(INTERVAL, executor.launched.notified()).await;
    }
}

fn by_launch(objects: &[Value]) -> HashMap<&str, &Value> {
    objects
        .iter()
        .filter_map(|object| Some((object["metadata"]["labels"][LAUNCH_LABEL].as_str()?, object)))
        .collect()
}

fn round(app: &App, executor: &Executor) -> http::Result<()> {
    // The runs before the cluster, so that a pod which has begun to report is among those that are listed.
    let rows: Vec<_> =
        app.index.current().unended().filter(|row| row.place == Place::Pod && row.is_live).cloned().collect();
    let (cluster, selector) = (&executor.cluster, format!("{SERVER_LABEL}={}", executor.server));
    let listed = cluster.jobs(&selector).and_then(|jobs| Ok((jobs, cluster.pods(&selector)?)));
    let seen = listed.as_ref().map(|(jobs, pods)| (by_launch(jobs), by_launch(pods)));
    for row in rows {
        let Some(folder) = app.home.get(&row.record.run) else { continue };
        let Some(launch) = RemoteRun::read(&folder).ok().flatten().and_then(|tether| tether.launch) else {
            continue;
        };
        let (now, has_started) = (Timestamp::now(), row.record.state != State::Queued);
        let is_late_to_start = now > launch.at + executor.start_timeout;
        let ending = match &seen {
            Ok((jobs, pods)) if launch.is_made => {
                let (job, pod) = (jobs.get(&*launch.name).copied(), pods.get(&*launch.name).copied());
                diagnose(&Sighting { job, pod, has_started, is_late_to_start }, now)
            }
            Err(_) if launch.is_made => None,
            _ => match seen
                .as_ref()
                .map_err(ToString::to_string)
                .map(|_| make(app, executor, &folder, &launch))
            {
                Ok(Err(error)) if error.is_final() || is_late_to_start => Some(error.to_string()),
                Err(error) if is_late_to_start => Some(error),
                _ => None,
            }
            .map(|error| {
                Ending::runner_error(Reason::Spawn, format!("the run's Job could not be made: {error}"))
            }),
        };
        if let Some(ending) = ending {
            amend(app, &folder, &launch, |copy| copy.end(ending));
        }
    }
    if let Ok((jobs, pods)) = &seen {
        for (name, job) in jobs {
            let folder =
                job["metadata"]["annotations"][RUN_ANNOTATION].as_str().and_then(|run| app.home.get(run));
            let is_current = |folder: &RunFolder| {
                RemoteRun::read(folder)
                    .ok()
                    .flatten()
                    .and_then(|tether| tether.launch)
                    .is_some_and(|launch| launch.name == *name)
            };
            // After its run has ended, a pod may still be running `on_end`.
            let is_at_work = |folder: &RunFolder| {
                folder.is_leased() || pods.get(name).is_some_and(|pod| !has_finished(pod))
            };
            if !folder.is_some_and(|folder| is_current(&folder) && is_at_work(&folder)) {
                cluster.delete(name)?;
            }
        }
    }
    listed.map(drop)
}

fn make(app: &App, executor: &Executor, folder: &RunFolder, launch: &PodLaunch) -> http::Result<()> {
    let job =
        job_of(folder).map_err(|problem| http::Error::Refused { status: 422, detail: problem.detail })?;
    executor.cluster.create(&executor.template.job(&Particulars {
        server: &executor.server,
        launch: &launch.name,
        run: &folder.id,
        link_url: &executor.link_url,
        token: &token(app, launch),
        deadline: executor.deadline(&job),
        grace: job.limits.grace.0,
    }))?;
    amend(app, folder, launch, |copy| {
        copy.tether.launch = Some(PodLaunch { is_made: true, ..launch.clone() });
        copy.save_tether()
    });
    Ok(())
}

/// Changes the copy, unless the run has moved on from `launch` meanwhile.
fn amend(app: &App, folder: &RunFolder, launch: &PodLaunch, change: impl FnOnce(&mut Copy) -> Result<()>) {
    let is_current =
        |copy: &Copy| copy.tether.launch.as_ref().is_some_and(|current| current.name == launch.name);
    let changed = app.mirrors.of(folder).with(|copy| if is_current(copy) { change(copy) } else { Ok(()) });
    _ = changed.inspect_err(|problem| log(format!("run {}: {}", folder.id, problem.detail)));
}
