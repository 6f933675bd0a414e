//! `[checkout]`: a clone that the run has to itself.

use std::path::Path;

use shotclock_core::job::Checkout;

use crate::git::{Git, GitError, GitRunner};

/// Clones into `workspace`, which must not exist yet.
pub async fn check_out(
    runner: &impl GitRunner,
    checkout: &Checkout,
    workspace: &Path,
) -> Result<(), GitError> {
    let git = Git::as_the_user(runner, workspace.parent().unwrap_or(workspace));
    // Through a hard link the agent could write to the original's objects.
    git.text(&["clone", "--quiet", "--no-hardlinks", "--", &checkout.url, &workspace.to_string_lossy()])
        .await?;

    let Some(reference) = &checkout.reference else { return Ok(()) };
    let git = Git::as_the_user(runner, workspace);
    if git.text(&["checkout", "--quiet", reference, "--"]).await.is_err() {
        // A clone brings only branches and tags, and not a pull request's head.
        git.text(&["fetch", "--quiet", "origin", reference]).await?;
        git.text(&["checkout", "--quiet", "--detach", "FETCH_HEAD"]).await?;
    }
    Ok(())
}
