//! The limits on memory, processes and disk before there is an agent, and so a machine.

use std::pin::pin;

use shotclock_core::outcome::Ending;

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
    let result = loop {
        tokio::select! {
            biased;
            result = &mut steps => break result,
            Some(reading) = sampler.next() => {
                if let Some(ending) = reading.excess(&plan.job.limits)
                    && cancels.count() == 0
                {
                    cancels.add(ending);
                }
            }
        }
    };
    if result.is_err() {
        meter.finish(recorder).await;
    }
    result
}
