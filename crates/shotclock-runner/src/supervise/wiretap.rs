//! Carries what the gateway sees of the model's answers over to the supervisor's thread.

use std::io::{self, Write};
use std::time::Duration;

use jiff::Timestamp;
use shotclock_agents::wiretap::{ApiError, Heard, Response};
use shotclock_gateway::Listener;
use tokio::sync::mpsc::UnboundedSender;

#[derive(Debug)]
pub(super) struct Wiretap(pub UnboundedSender<Heard>);

impl Listener for Wiretap {
    fn on_answer(&self, status: u16, retry_after: Option<Duration>) -> Box<dyn Write + Send> {
        let mut error = None;
        if status >= 400 {
            error = Some(ErrorHead { status, retry_at: retry_after.map(|wait| Timestamp::now() + wait) });
        } else {
            _ = self.0.send(Heard::Success);
        }
        Box::new(Body { error, response: Response::default(), sender: self.0.clone() })
    }
}

/// Takes a copy of one answer's body.
struct Body {
    /// The head of an error that has yet to be told, since its message is in the body.
    error: Option<ErrorHead>,
    response: Response,
    sender: UnboundedSender<Heard>,
}

struct ErrorHead {
    status: u16,
    retry_at: Option<Timestamp>,
}

impl Write for Body {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let heard = match self.error.take() {
            Some(ErrorHead { status, retry_at }) => {
                Some(Heard::Error(ApiError::new(status, bytes, retry_at)))
            }
            None => self.response.read(bytes),
        };
        if let Some(heard) = heard {
            _ = self.sender.send(heard);
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Body {
    fn drop(&mut self) {
        // An error may have had no body.
        _ = self.write(&[]);
        if let Some(heard) = self.response.finish() {
            _ = self.sender.send(heard);
        }
    }
}
