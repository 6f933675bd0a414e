//! The limits on memory, processes and disk before there is an agent, and so a machine.

use std::pin::pin;

use shotclock_core::outcome::Ending;
use shotclock_core::resources::Reading;

use crate::cancel::Cancels;
use crate::environment::Environment;
use crate::meter::Sampler;
use crate::recorder::Recorder;

/// Takes `steps`, each of which must yield to a cancel, since that is how a limit stops them.
pub(crate) async fn within_limits<T>(
    steps: impl Future<Output = Result<T, Ending>>,
    environment: &Environment,
    recorder: &Recorder,
    cancels: &Cancels,
) -> Result<T, Ending> {
    let Environment { meter, plan, .. } = environment;
    let mut sampler = Sampler::start(meter, plan, recorder);
    let mut steps = pin!(steps);
    let stop_at_excess = |reading: Reading| {
        let ending = reading.excess(&plan.job.limits).filter(|_| cancels.count() == 0)?;
        cancels.add(ending.clone());
        Some(ending)
    };
    let mut result = loop {
        tokio::select! {
            biased;
            result = &mut steps => break result,
            Some(reading) = sampler.next() => {
                stop_at_excess(sampler.ceiling_hit().await.unwrap_or(reading));
            }
        }
    };
    // A step may have failed only because the kernel stopped it.
    if let Some(ending) = sampler.ceiling_hit().await.and_then(stop_at_excess)
        && result.is_err()
    {
        result = Err(ending);
    }
    if result.is_err() {
        meter.finish(recorder).await;
    }
    result
}
