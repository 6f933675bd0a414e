//! Counting the workspace's growth toward `limits.disk`.

use std::time::{Duration, SystemTime};

use jiff::Timestamp;

use super::Work;
use crate::cancel::Cancels;
use crate::environment::Environment;
use crate::recorder::Recorder;

impl Work {
    /// A copy counts from its start. The user's own folder counts from now, since they may have filled it while the
    /// run was at rest.
    pub async fn count_growth(&self, environment: &Environment, recorder: &Recorder, cancels: &Cancels) {
        let (tree, since) = match self {
            Self::Direct(_) if environment.plan.job.sandbox.read_only_workspace => return,
            Self::Direct(_) => (environment.workspace.clone(), None),
            Self::Private(private) => (private.copy.work(), recorder.ledger().start_taken),
        };
        let since = match since
            .and_then(|time| Duration::try_from(time.duration_since(Timestamp::UNIX_EPOCH)).ok())
        {
            Some(since_1970) => SystemTime::UNIX_EPOCH + since_1970,
            None => SystemTime::now(),
        };
        let start = self.private().map(|private| private.start_tree());
        tokio::select! {
            biased;
            () = environment.meter.count_workspace(&tree, start.as_deref(), since) => {}
            () = cancels.beyond(0) => {}
        }
    }
}
