//! The errors of the Kubernetes executor.

use std::path::PathBuf;

use shotclock_client::http;
use shotclock_runner::offline::OfflineError;

use crate::mirror::MirrorError;
use crate::origin::NotAnOrigin;

/// Why the executor cannot be set up, with what to do about it.
#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error("give --link-url, the address at which pods reach this server")]
    NoLinkUrl,
    #[error("--link-url: {0}")]
    LinkUrl(NotAnOrigin),
    #[error("cannot use the pod template {}: {cause}", path.display())]
    Template { path: PathBuf, cause: TemplateError },
    #[error("this is not a pod; run `kubectl proxy` and pass its address as --kube-api")]
    NotInCluster,
    #[error(transparent)]
    Client(#[from] http::SetupError),
}

/// What is wrong with a pod template.
#[derive(Debug, thiserror::Error)]
pub enum TemplateError {
    #[error(transparent)]
    Read(#[from] std::io::Error),
    #[error(transparent)]
    Yaml(Box<serde_saphyr::Error>),
    #[error("it has no spec.containers[0].image; give a PodTemplate, or a Pod")]
    NoImage,
}

/// Why a run has no Job.
#[derive(Debug, thiserror::Error)]
pub(crate) enum LaunchError {
    #[error(transparent)]
    Job(#[from] OfflineError),
    #[error(transparent)]
    Mirror(#[from] MirrorError),
    #[error(transparent)]
    Cluster(#[from] http::Error),
}

impl LaunchError {
    /// Whether trying again would fail in the same way.
    pub(super) fn is_final(&self) -> bool {
        match self {
            Self::Job(_) => true,
            Self::Mirror(_) => false,
            // A conflict is a Job that exists already, which the next snapshot shows, or a lost race over a quota.
            Self::Cluster(error) => error.is_final() && error.status() != Some(409),
        }
    }
}
