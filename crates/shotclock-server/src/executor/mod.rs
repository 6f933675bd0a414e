//! Starting queued runs: as processes on this machine, or as Jobs on Kubernetes.

pub(crate) mod batches;
mod dispatch;
pub(crate) mod kubernetes;
mod local;
mod runs;

use std::convert::Infallible;
use std::sync::Arc;

use self::dispatch::Dispatcher;
use self::kubernetes::PodExecutor;
pub use self::local::START_QUEUED;
pub(crate) use self::runs::Runs;

/// Keeps up to `max_runs` runs going. With `pods`, it also keeps the cluster in step with the runs.
pub(crate) async fn run(runs: Runs, pods: Option<PodExecutor>, max_runs: usize) -> Infallible {
    let pods = pods.map(Arc::new);
    let dispatching = Dispatcher::new(runs.clone(), pods.clone(), max_runs).run();
    let Some(pods) = pods else {
        return dispatching.await;
    };
    tokio::select! {
        never = dispatching => never,
        never = kubernetes::reconcile(runs, pods) => never,
    }
}
