//! One Kubernetes Job for each run. Kubernetes does the scheduling.
//!
//! A launch is noted in the run's folder before its Job is made, and a loop makes the cluster agree with
//! the folders. So a server that is killed at any point is simply carried on by the next.

mod cluster;
mod diagnosis;
mod error;
mod launch;
mod manifest;
mod reconciler;
mod resources;

pub(crate) use self::error::LaunchError;
pub use self::error::SetupError;
pub(crate) use self::launch::PodExecutor;
pub use self::launch::Settings;
pub(crate) use self::reconciler::reconcile;
