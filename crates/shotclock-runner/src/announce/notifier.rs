//! Posting a run's notifications within their time.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use shotclock_client::approval_link::ApprovalSigner;
use shotclock_client::webhook::{PostError, Webhook};
use shotclock_core::job::{Job, Occasion};
use shotclock_core::views::notification::Notification;
use shotclock_core::views::record::Record;
use shotclock_store::audit::NOTIFY_WARNING;
use shotclock_store::{Home, RunFolder};
use tokio::sync::oneshot;

use crate::cancel::Cancels;
use crate::plan::webhook;

/// A job's `[notify]`, with its variables filled in.
#[derive(Serialize, Deserialize)]
pub(crate) struct Notifier {
    webhook: Webhook,
    on: Vec<Occasion>,
    timeout: Duration,
}

impl Notifier {
    /// For a job that has passed its checks in this process.
    pub fn of(job: &Job) -> Option<Self> {
        let notify = job.notify.as_ref()?;
        Some(Self {
            webhook: webhook::resolve(notify).ok()?,
            on: notify.on.clone(),
            timeout: notify.timeout.0,
        })
    }

    /// Returns a warning. A cancelled run is announced too, so only a further cancel stops this.
    pub async fn post_ending(&self, record: &Record, cancels: &Cancels) -> Option<String> {
        let notification = Notification::of_ending(record).filter(|_| self.on.contains(&Occasion::Ended))?;
        let problem = tokio::select! {
            posted = self.post(&notification) => posted.err()?.to_string(),
            () = cancels.beyond(cancels.count()) => "the post was cancelled".into(),
        };
        Some(format!("{NOTIFY_WARNING}: {problem}"))
    }

    /// Posts the request `id`, unless it has been decided. Returns a warning.
    pub async fn post_request(
        &self,
        home: &Home,
        folder: &RunFolder,
        record: &Record,
        id: &str,
    ) -> Option<String> {
        if !self.on.contains(&Occasion::Approval) {
            return None;
        }
        let request = record.approvals.iter().find(|request| request.id == id)?;
        let (link, warning) = match ApprovalSigner::find(home, folder, record) {
            Ok(signer) => (signer.map(|signer| signer.url(&record.run, id)), None),
            Err(error) => (None, Some(format!("notify.url gets no link for request {id}: {error}"))),
        };
        match self.post(&Notification::of_request(record, request, link, Timestamp::now())).await {
            Ok(()) => warning,
            Err(error) => Some(format!("notify.url was not told of request {id}: {error}")),
        }
    }

    async fn post(&self, notification: &Notification<'_>) -> Result<(), PostError> {
        let body =
            serde_json::to_vec(notification).map_err(|error| PostError::Unreachable(error.to_string()))?;
        let (webhook, id, timeout) = (self.webhook.clone(), notification.id(), self.timeout);
        let (sender, posted) = oneshot::channel();
        // The runtime would wait for a blocking task of its own, however long a lookup hangs.
        std::thread::spawn(move || _ = sender.send(webhook.post(&id, &body, timeout)));
        match tokio::time::timeout(timeout, posted).await {
            Ok(Ok(result)) => result,
            Ok(Err(_)) | Err(_) => Err(PostError::TimedOut),
        }
    }
}
