//! Whether the agent works in a private copy or in the workspace itself, and which keys need which.

use super::error::KeyError;
use super::sections::deliver::Apply;
use super::sections::job::Job;
use super::sections::sandbox::{Isolation, Mode};

/// Fills in `sandbox.workspace`, and refuses what cannot be honoured with it.
///
/// A `sandbox.write` that overlaps the workspace also means `direct`, but only the file system can tell that.
pub(super) fn settle(job: &mut Job) -> Result<(), KeyError> {
    if job.agent.url.is_some() && job.sandbox.workspace == Some(Isolation::Private) {
        let problem = "a remote agent cannot work in a private copy; remove this or `agent.url`";
        return Err(KeyError::new("sandbox.workspace", problem));
    }
    job.sandbox.workspace = Some(job.sandbox.workspace.unwrap_or_else(|| default_for(job)));

    if job.sandbox.read_only_workspace && job.validate.require_change {
        let problem =
            "nothing can change in a read-only workspace; remove this or `sandbox.read_only_workspace`";
        return Err(KeyError::new("validate.require_change", problem));
    }
    if !job.is_private()
        && let Some(key) = job.key_that_needs_a_copy()
    {
        let remedy = if job.sandbox.read_only_workspace {
            "remove this or `sandbox.read_only_workspace`"
        } else if job.agent.url.is_some() {
            "remove this or `agent.url`"
        } else {
            "remove this, or set `sandbox.workspace` to \"private\""
        };
        return Err(KeyError::new(key, format!("this takes a private copy of the workspace; {remedy}")));
    }
    Ok(())
}

fn default_for(job: &Job) -> Isolation {
    let wants_a_copy = job.sandbox.mode == Mode::Full
        || job.checkout.is_some()
        || job.validate.hidden.is_some()
        || job.deliver.branch.is_some()
        || job.review.is_some();
    if wants_a_copy && job.agent.url.is_none() { Isolation::Private } else { Isolation::Direct }
}

impl Job {
    /// Whether the agent works in a copy of the workspace. A read-only workspace needs none.
    pub fn is_private(&self) -> bool {
        self.sandbox.workspace == Some(Isolation::Private) && !self.sandbox.read_only_workspace
    }

    /// When the runner applies the change. A run with no private copy has nothing to apply.
    pub fn applies(&self) -> Apply {
        match self.deliver.apply {
            _ if !self.is_private() => Apply::Never,
            Some(apply) => apply,
            None if self.checkout.is_some() || self.deliver.branch.is_some() => Apply::Never,
            None => Apply::Success,
        }
    }

    /// The first key that cannot be honoured without a private copy.
    pub fn key_that_needs_a_copy(&self) -> Option<&'static str> {
        let without_a_copy = if self.sandbox.read_only_workspace { Apply::Never } else { Apply::Always };
        if self.validate.hidden.is_some() {
            Some("validate.hidden")
        } else if self.deliver.branch.is_some() {
            Some("deliver.branch")
        } else if self.review.is_some() {
            Some("review")
        } else if !self.deliver.include.is_empty() {
            Some("deliver.include")
        } else if self.deliver.apply.is_some_and(|apply| apply != without_a_copy) {
            Some("deliver.apply")
        } else {
            None
        }
    }
}
