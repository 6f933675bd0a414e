//! The workspace as host scripts see it.

use std::path::PathBuf;

use shotclock_store::create_private_dir;
use shotclock_workspace::change::Change;
use shotclock_workspace::history::Purpose;

use super::Work;
use super::error::{Result, on_the_clock};
use super::private::PrivateWork;
use crate::blocking::stoppable;
use crate::cancel::Cancels;
use crate::environment::{Environment, Sandbox, ScriptView, TimedGit};

/// Which scripts a preview is for. `on_approval` may run at the same time as `validate.script`.
#[derive(Clone, Copy, Debug)]
pub(crate) enum ScriptUse {
    Approval,
    Verdict,
}

impl Work {
    /// For a script that runs while the agent is up, and has no change of its own to show.
    pub async fn view_now(
        &self,
        usage: ScriptUse,
        sandbox: &Sandbox<'_>,
        cancels: &Cancels,
    ) -> Result<ScriptView> {
        let environment = sandbox.environment();
        match self {
            Self::Direct(direct) => {
                let view = ScriptView {
                    patch: patch_for(usage, environment)?,
                    ..ScriptView::of_the_users(environment)
                };
                direct.write_patch(&view.patch, sandbox, cancels).await;
                Ok(view)
            }
            Self::Private(work) => {
                let candidate = on_the_clock(environment, cancels, 0, work.fix(sandbox, cancels)).await?;
                work.view_of(&candidate.fixed.change, usage, environment, cancels).await
            }
        }
    }

    /// For a script that runs after the agent, and after any delivery.
    pub async fn view_at_end(
        &self,
        is_applied: bool,
        environment: &Environment,
        cancels: &Cancels,
    ) -> Result<ScriptView> {
        let mut view = ScriptView::of_the_users(environment);
        if let Self::Private(work) = self
            && !is_applied
        {
            let change = work
                .kept
                .borrow()
                .as_ref()
                .map_or_else(|| work.no_change(), |kept| kept.fixed.change.clone());
            view.workspace = work.preview(&change, ScriptUse::Verdict, environment, cancels).await?;
        }
        Ok(view)
    }
}

impl PrivateWork {
    /// A preview of `change`, with a patch of its own.
    pub async fn view_of(
        &self,
        change: &Change,
        usage: ScriptUse,
        environment: &Environment,
        cancels: &Cancels,
    ) -> Result<ScriptView> {
        let workspace = self.preview(change, usage, environment, cancels).await?;
        let patch = patch_for(usage, environment)?;
        self.write_patch(change, &patch, environment, cancels).await;
        Ok(ScriptView { workspace, patch })
    }

    /// Makes a folder with the start's sources, `change` and the agent's commits. Returns the workspace in it.
    async fn preview(
        &self,
        change: &Change,
        usage: ScriptUse,
        environment: &Environment,
        cancels: &Cancels,
    ) -> Result<PathBuf> {
        let tree = self.private.preview().join(usage.name());
        let filling = async {
            let copy = self.copy.clone();
            let (owned_tree, owned_change) = (tree.clone(), change.clone());
            stoppable(move |stop| copy.fill_preview(&owned_tree, &owned_change, stop)).await?;
            self.install_git(tree.clone(), Purpose::Host).await?;
            Ok(self
                .history
                .add_commits(&TimedGit::after_the_agent(environment, cancels), &tree, change)
                .await?)
        };
        on_the_clock(environment, cancels, cancels.count(), filling).await?;
        Ok(self.copy.origin().workspace_in(&tree))
    }
}

impl ScriptUse {
    fn name(self) -> &'static str {
        match self {
            Self::Approval => "approval",
            Self::Verdict => "workspace",
        }
    }
}

fn patch_for(usage: ScriptUse, environment: &Environment) -> Result<PathBuf> {
    let folder = environment.folder.private.preview();
    create_private_dir(&folder)?;
    Ok(folder.join(usage.name()).with_extension("patch"))
}
