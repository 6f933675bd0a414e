//! Taking a run from the queue for a pod, and making its Job.

use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use shotclock_client::secrets;
use shotclock_core::job::Job;
use shotclock_core::views::record::State;
use shotclock_runner::offline::{self, OfflineError};
use shotclock_store::{PodLaunch, RunFolder};
use tokio::sync::Notify;

use super::cluster::Cluster;
use super::error::{LaunchError, SetupError};
use super::manifest::{JobParams, Template};
use crate::access::SigningKey;
use crate::mirror::Mirrors;
use crate::origin;

/// How long a pod whose run is over may still wait for a server that is down.
const FINAL_UPLOAD_TIMEOUT: Duration = Duration::from_hours(1);

/// How the Kubernetes executor is set up.
pub struct Settings {
    pub pod_template: PathBuf,
    /// The default is the server's own.
    pub namespace: Option<String>,
    /// An address of the cluster's API that asks for no credentials, as `kubectl proxy` gives.
    pub api: Option<String>,
    /// The server's address as a pod sees it.
    pub link_url: Option<String>,
    /// How long a pod may take to begin reporting.
    pub start_timeout: Duration,
}

/// Makes a Job for each run.
pub(crate) struct PodExecutor {
    pub(super) cluster: Cluster,
    pub(super) start_timeout: Duration,
    /// Tells this server's Jobs from those of another in the same namespace.
    pub(super) server_id: String,
    /// Notified when a run needs its Job.
    pub(super) launched: Notify,
    template: Template,
    link_url: String,
    key: SigningKey,
}

impl PodExecutor {
    pub fn new(settings: &Settings, key: SigningKey, public_url: Option<&str>) -> Result<Self, SetupError> {
        let link_url = settings.link_url.as_deref().or(public_url).ok_or(SetupError::NoLinkUrl)?;
        let link_url = origin::parse(link_url).map_err(SetupError::LinkUrl)?;
        let template = Template::read(&settings.pod_template)
            .map_err(|cause| SetupError::Template { path: settings.pod_template.clone(), cause })?;
        Ok(Self {
            cluster: Cluster::new(settings.api.as_deref(), settings.namespace.as_deref())?,
            start_timeout: settings.start_timeout,
            server_id: key.sign(&["server"])[..12].into(),
            launched: Notify::new(),
            template,
            link_url,
            key,
        })
    }

    /// Takes a run from the queue, for the reconciler to make its Job. It blocks.
    pub fn launch(&self, mirrors: &Mirrors, folder: &RunFolder) -> Result<(), LaunchError> {
        let deadline = self.deadline(&stored_job(folder)?);
        mirrors.of(folder).with(|run| {
            let status = run.status();
            if status.state != State::Queued || status.is_live() {
                return Ok(());
            }
            let launch = PodLaunch { name: new_job_name(&folder.id), at: Timestamp::now(), is_made: false };
            let fingerprint = secrets::fingerprint(self.token(&launch).as_bytes());
            run.begin_launch(launch, fingerprint, deadline)
        })?;
        self.launched.notify_one();
        Ok(())
    }

    pub(super) fn create_job(&self, folder: &RunFolder, launch: &PodLaunch) -> Result<(), LaunchError> {
        let job = stored_job(folder)?;
        let manifest = self.template.job(&JobParams {
            server_id: &self.server_id,
            name: &launch.name,
            run: &folder.id,
            link_url: &self.link_url,
            token: &self.token(launch),
            deadline: self.deadline(&job),
            limits: &job.limits,
        });
        Ok(self.cluster.create_job(&manifest)?)
    }

    /// Longer than the run can last with every pause, so that its own clocks always come first.
    fn deadline(&self, job: &Job) -> Duration {
        self.start_timeout + job.longest() + FINAL_UPLOAD_TIMEOUT
    }

    /// A token that is good for one pod of one run.
    fn token(&self, launch: &PodLaunch) -> String {
        self.key.sign(&["link", &launch.name])
    }
}

fn stored_job(folder: &RunFolder) -> Result<Job, OfflineError> {
    Ok(offline::stored_job(folder)?.resolve()?.job)
}

/// A name that Kubernetes accepts, that no earlier pod of the run had, and that still hints at the run.
fn new_job_name(run: &str) -> String {
    let hint: String = run.to_lowercase().chars().filter(char::is_ascii_alphanumeric).take(24).collect();
    format!("shotclock-{hint}-{}", &secrets::random()[..10])
}
