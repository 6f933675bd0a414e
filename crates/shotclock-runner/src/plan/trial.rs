//! A job as `shotclock doctor` tries it.

use shotclock_core::job::{Apply, BaselineCheck, Hooks, Isolation};

use super::checked::Plan;
use super::isolation::writable_part_of_the_workspace;

impl Plan {
    /// Takes out whatever could change the user's folder, or tell anyone of an ending.
    pub(crate) fn for_a_trial(mut self) -> Self {
        let job = &mut self.job;
        job.hooks = Hooks { before: job.hooks.before.take(), timeout: job.hooks.timeout, ..Hooks::default() };
        job.notify = None;
        job.deliver.apply = Some(Apply::Never);
        // The trial runs the check itself, and goes on whether or not it passes.
        job.validate.baseline = BaselineCheck::Off;
        while let Some(path) = writable_part_of_the_workspace(job).cloned() {
            job.sandbox.write.retain(|other| *other != path);
        }
        job.sandbox.workspace = Some(Isolation::Private);
        self
    }
}
