//! Carries what the gateway hears of the model over to the agent's side of the run.

use std::io::{self, Write};
use std::time::Duration;

use jiff::Timestamp;
use shotclock_agents::wiretap::{ApiError, Heard, Response};
use shotclock_gateway::Listener;
use tokio::sync::mpsc::UnboundedSender;

#[derive(Debug)]
pub(crate) struct Wiretap(pub UnboundedSender<Heard>);

struct Body {
    /// The status of an error that has yet to be told, and when it says to try again.
    error: Option<(u16, Option<Timestamp>)>,
    response: Response,
    sender: UnboundedSender<Heard>,
}

impl Listener for Wiretap {
    fn on_answer(&self, status: u16, retry_after: Option<Duration>) -> Box<dyn Write + Send> {
        let error = (status >= 400).then(|| (status, retry_after.map(|wait| Timestamp::now() + wait)));
        if error.is_none() {
            _ = self.0.send(Heard::Success);
        }
        Box::new(Body { error, response: Response::default(), sender: self.0.clone() })
    }
}

impl Write for Body {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let error =
            self.error.take().map(|(status, retry_at)| Heard::Error(ApiError::new(status, bytes, retry_at)));
        error.or_else(|| self.response.read(bytes)).into_iter().for_each(|heard| _ = self.sender.send(heard));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Body {
    fn drop(&mut self) {
        _ = self.write(&[]);
        self.response.finish().into_iter().for_each(|heard| _ = self.sender.send(heard));
    }
}
