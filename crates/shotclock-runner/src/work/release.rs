//! Freeing the copy of a run that has come to rest.

use shotclock_store::remove_tree;
use shotclock_workspace::delivery::acknowledge;

use super::delivery::apply;
use super::error::{Result, on_the_clock};
use super::private::PrivateWork;
use crate::blocking::{off_thread, stoppable};
use crate::cancel::Cancels;
use crate::environment::Environment;

impl PrivateWork {
    /// Puts what a run that has succeeded leaves behind where its record says that it is.
    pub async fn leave_results(&self, environment: &Environment, cancels: &Cancels) -> Result<()> {
        let Some(kept) = self.kept.borrow().clone().map(|kept| kept.fixed) else { return Ok(()) };
        let change = &kept.change;
        if environment.plan.job.checkout.is_some() && !change.is_empty() && !self.private.undo().exists() {
            // The clone is the run's own, and is where its record says that it worked.
            if let Err(error) = apply(change, &change.root, environment, cancels).await {
                tracing::warn!("the run's clone lacks the change: {error}");
            }
            acknowledge(&environment.home, &environment.folder);
            remove_tree(&self.private.undo())?;
        }
        if change.files.is_empty() && !kept.dropped.is_empty() {
            let (copy, folder) = (self.copy.clone(), self.private.dropped());
            off_thread(move || copy.keep_dropped(&kept.dropped, &folder)).await?;
        }
        Ok(())
    }

    /// Frees the copy or, with `may_resume`, what a later runner can do without. What there is no time for waits
    /// for `rm` or `prune`.
    pub async fn release(
        &self,
        may_resume: bool,
        environment: &Environment,
        cancels: &Cancels,
    ) -> Result<()> {
        let (copy, home) = (self.copy.clone(), environment.home.clone());
        let freeing = async {
            Ok(stoppable(move |stop| if may_resume { copy.put_away() } else { copy.release(&home, stop) })
                .await?)
        };
        on_the_clock(environment, cancels, cancels.count(), freeing).await
    }
}
