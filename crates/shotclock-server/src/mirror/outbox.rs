//! Commands and cancels that wait for a remote run to fetch them.

use std::time::Duration;

use shotclock_client::control::Answer;
use shotclock_client::link::Orders;
use shotclock_core::command::{Command, CommandError};
use shotclock_core::remote::RemoteStatus;
use tokio::sync::{oneshot, watch};
use tokio::time::timeout;

/// How long a command waits for the run's answer.
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(10);

/// One run's waiting commands. Polls wait on its channel for a change.
#[derive(Default)]
pub(super) struct Outbox(watch::Sender<Contents>);

/// What an [`Outbox`] holds.
#[derive(Default)]
struct Contents {
    commands: Vec<PendingCommand>,
    /// How often the run has been cancelled. A poll says how many of those it knows of.
    cancels: usize,
}

/// A command that the run has not answered yet.
struct PendingCommand {
    id: String,
    command: Command,
    reply: oneshot::Sender<Answer>,
    was_fetched: bool,
}

impl Contents {
    fn remove(&mut self, id: &str) -> Option<PendingCommand> {
        let position = self.commands.iter().position(|pending| pending.id == id)?;
        Some(self.commands.remove(position))
    }
}

impl Outbox {
    /// Waits for the run's answer to `command`. `None` if the run came to rest without taking it.
    pub async fn send(&self, command: Command) -> Option<Answer> {
        let id = uuid::Uuid::new_v4().to_string();
        let (reply, answer) = oneshot::channel();
        let pending = PendingCommand { id: id.clone(), command, reply, was_fetched: false };
        self.0.send_modify(|contents| contents.commands.push(pending));
        if let Ok(answer) = timeout(DELIVERY_TIMEOUT, answer).await {
            return answer.ok();
        }

        let mut error = CommandError::NotDelivered;
        self.0.send_modify(|contents| {
            if contents.remove(&id).is_some_and(|pending| pending.was_fetched) {
                error = CommandError::DeliveryUnknown;
            }
        });
        Some(Err(error))
    }

    /// Passes the run's answer to whoever sent the command `id`.
    pub fn resolve(&self, id: &str, answer: Option<Answer>) {
        self.0.send_modify(|contents| {
            if let Some(pending) = contents.remove(id)
                && let Some(answer) = answer
            {
                _ = pending.reply.send(answer);
            }
        });
    }

    /// Waits up to `hold` for a command, or for a count of cancels other than `known_cancels`.
    pub async fn fetch(&self, known_cancels: usize, hold: Duration) -> Orders {
        let has_news =
            |contents: &Contents| !contents.commands.is_empty() || contents.cancels != known_cancels;
        let mut receiver = self.0.subscribe();
        _ = timeout(hold, receiver.wait_for(has_news)).await;

        let mut orders = Orders::default();
        self.0.send_if_modified(|contents| {
            for pending in &mut contents.commands {
                pending.was_fetched = true;
                orders.commands.push((pending.id.clone(), pending.command.clone()));
            }
            orders.cancels = contents.cancels;
            // Nothing has changed that another poll waits for.
            false
        });
        orders
    }

    /// Follows a change in the run.
    pub fn update(&self, status: RemoteStatus) {
        self.0.send_if_modified(|contents| {
            let previous_cancels = contents.cancels;
            if status.is_live() {
                contents.cancels = status.cancels;
            } else {
                contents.cancels = 0;
                // The senders of the dropped commands look again, and find a run at rest.
                contents.commands.retain(|pending| pending.was_fetched);
            }
            contents.cancels != previous_cancels
        });
    }
}
