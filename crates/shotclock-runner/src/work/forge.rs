//! The forge's part in a delivery: its token, and the pull request.

use shotclock_client::forge::{Delivered, Forge, ForgeError, PullRequest};
use shotclock_core::job::Deliver;
use shotclock_core::views::pull_request;
use shotclock_core::views::record::Record;
use tokio::sync::oneshot;

use crate::plan::Plan;

/// The forge of the remote at `url`. A job with no pull request has one only if its token happens to be there.
pub(super) fn locate(deliver: &Deliver, url: &str) -> Result<Option<Forge>, ForgeError> {
    match &deliver.pull_request {
        Some(wanted) => Forge::locate(url, wanted.api_url.as_deref(), wanted.token_env.as_deref()).map(Some),
        None => Ok(Forge::locate(url, None, None).ok()),
    }
}

/// The token with which to clone `url`, if the job is to push back to there.
pub(crate) fn token_for_checkout(deliver: &Deliver, url: &str) -> Option<String> {
    deliver.push.as_ref().filter(|push| *push == "origin" || *push == url)?;
    Some(locate(deliver, url).ok()??.token().into())
}

/// Checks that the token reaches the project, and returns its default branch.
pub(super) async fn check(forge: &Forge) -> Result<String, ForgeError> {
    let forge = forge.clone();
    on_own_thread(move || forge.check()).await
}

/// Opens or updates the pull request for `branch`. `start_branch` is the one that the run started on, if the remote has it.
pub(super) async fn propose(
    forge: &Forge,
    plan: &Plan,
    record: &Record,
    branch: &str,
    start_branch: Option<&str>,
) -> Result<Delivered, ForgeError> {
    let wanted = plan.job.deliver.pull_request.clone().unwrap_or_default();
    let base = match wanted.base.as_deref().or(start_branch) {
        Some(base) => base.to_owned(),
        None => check(forge).await?,
    };
    let title = match &wanted.title {
        Some(title) => Deliver::with_run(title, &record.run),
        None => pull_request::title(record),
    };
    let redactor = plan.redactor();
    let request = PullRequest {
        branch: branch.into(),
        base,
        title: redactor.text(&title).into_owned(),
        text: redactor.text(&pull_request::text(record, &plan.job.validate)).into_owned(),
        is_draft: wanted.draft,
        labels: wanted.labels,
    };
    let forge = forge.clone();
    on_own_thread(move || forge.deliver(&request)).await
}

/// A request cannot be stopped, and the runtime would wait for one of its own threads before the runner could exit.
async fn on_own_thread<T: Send + 'static>(
    call: impl FnOnce() -> Result<T, ForgeError> + Send + 'static,
) -> Result<T, ForgeError> {
    let (sender, receiver) = oneshot::channel();
    _ = std::thread::Builder::new().spawn(move || _ = sender.send(call()));
    let lost = |_| ForgeError::Unavailable { problem: "the request's thread has failed".into(), wait: None };
    receiver.await.map_err(lost)?
}
