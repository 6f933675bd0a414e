//! The link's way back: commands and cancels from the server.

use std::time::Duration;

use shotclock_client::control::{self, Answer, COMMAND_TIMEOUT, ControlError};
use shotclock_client::http::Client;
use shotclock_client::link::{Orders, Poll};
use shotclock_core::command::{Command, CommandError};
use shotclock_store::RunFolder;

const RETRY: Duration = Duration::from_secs(1);
/// The first cancel ends the run and the second skips the grace. More would add nothing.
const MAX_CANCELS_AT_ONCE: usize = 2;

/// Passes the server's orders to this run's own control socket, until the process exits.
pub(super) fn take_orders(client: &Client, folder: &RunFolder) {
    let mut poll = Poll::default();
    loop {
        let Ok(Orders { commands, cancels }) = client.post("/orders", &poll) else {
            std::thread::sleep(RETRY);
            continue;
        };
        for _ in 0..cancels.saturating_sub(poll.cancels).min(MAX_CANCELS_AT_ONCE) {
            _ = control::cancel(folder);
        }
        let answers = commands.into_iter().map(|(id, command)| (id, deliver(folder, &command))).collect();
        poll = Poll { answers, cancels };
    }
}

/// `None` for a command that has found the run between runners, and may be sent again.
fn deliver(folder: &RunFolder, command: &Command) -> Option<Answer> {
    match control::send_command(folder, command, COMMAND_TIMEOUT) {
        Ok(answer) => Some(answer),
        Err(ControlError::NoRunner(_)) => None,
        Err(_) => Some(Err(CommandError::DeliveryUnknown)),
    }
}
