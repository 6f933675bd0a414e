//! Freeing the copy of a run that has come to rest.

use std::fs;

use shotclock_store::At;
use shotclock_workspace::delivery::acknowledge;

use super::delivery::apply;
use super::error::{Result, on_the_clock};
use super::private::PrivateWork;
use crate::blocking::{off_thread, stoppable};
use crate::cancel::Cancels;
use crate::environment::Environment;

/// How much of its copy a run at rest still needs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kept {
    /// The agent may go on in it.
    All,
    /// A follow-up would start from that plus the change.
    Start,
    Nothing,
}

impl PrivateWork {
    /// Puts what a run that has succeeded leaves behind where its record says that it is.
    pub async fn leave_results(&self, environment: &Environment, cancels: &Cancels) -> Result<()> {
        let Some(kept) = self.kept.borrow().clone().map(|kept| kept.fixed) else { return Ok(()) };
        let change = &kept.change;
        let (undo, of_the_clone) = (self.private.undo(), self.private.applied_to_clone());
        let has_work = !change.is_empty() || of_the_clone.exists();
        if environment.plan.job.checkout.is_some() && has_work && !undo.exists() {
            // A follow-up's change is merged from the one that the clone has.
            if of_the_clone.exists() {
                fs::rename(&of_the_clone, &undo).at("write", &undo)?;
            }
            // The clone is the run's own, and is where its record says that it worked.
            if let Err(error) = apply(change, &change.root, environment, cancels).await {
                tracing::warn!("the run's clone lacks the change: {error}");
            }
            acknowledge(&environment.home, &environment.folder);
            if undo.exists() {
                fs::rename(&undo, &of_the_clone).at("write", &of_the_clone)?;
            }
        }
        if change.files.is_empty() && !kept.dropped.is_empty() {
            let (copy, folder) = (self.copy.clone(), self.private.dropped());
            off_thread(move || copy.keep_dropped(&kept.dropped, &folder)).await?;
        }
        Ok(())
    }

    /// Frees what is not `kept` of the copy. What there is no time for waits for `rm` or `prune`.
    pub async fn release(&self, kept: Kept, environment: &Environment, cancels: &Cancels) -> Result<()> {
        let (copy, home) = (self.copy.clone(), environment.home.clone());
        let freeing = async {
            Ok(stoppable(move |stop| match kept {
                Kept::All => copy.put_away(),
                Kept::Start => copy.keep_only_start(&home, stop),
                Kept::Nothing => copy.release(&home, stop),
            })
            .await?)
        };
        on_the_clock(environment, cancels, cancels.count(), freeing).await
    }
}
