//! Carries what the gateway sees of the model's answers over to the supervisor's thread.

use std::io::{self, Write};
use std::time::Duration;

use jiff::Timestamp;
use shotclock_agents::wiretap::{ApiError, ApiEvent, UsageReader};
use shotclock_gateway::ResponseObserver;
use tokio::sync::mpsc::UnboundedSender;

#[derive(Debug)]
pub(super) struct Wiretap(pub UnboundedSender<ApiEvent>);

impl ResponseObserver for Wiretap {
    fn on_answer(&self, status: u16, retry_after: Option<Duration>) -> Box<dyn Write + Send> {
        let mut error = None;
        if status >= 400 {
            error = Some(ErrorHead { status, retry_at: retry_after.map(|wait| Timestamp::now() + wait) });
        } else {
            _ = self.0.send(ApiEvent::Success);
        }
        Box::new(Body { error, usage: UsageReader::default(), sender: self.0.clone() })
    }
}

/// Takes a copy of one answer's body.
struct Body {
    /// The head of an error that has yet to be told, since its message is in the body.
    error: Option<ErrorHead>,
    usage: UsageReader,
    sender: UnboundedSender<ApiEvent>,
}

struct ErrorHead {
    status: u16,
    retry_at: Option<Timestamp>,
}

impl Write for Body {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let api_event = match self.error.take() {
            Some(ErrorHead { status, retry_at }) => {
                Some(ApiEvent::Error(ApiError::new(status, bytes, retry_at)))
            }
            None => self.usage.read(bytes),
        };
        if let Some(api_event) = api_event {
            _ = self.sender.send(api_event);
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
        if let Some(api_event) = self.usage.finish() {
            _ = self.sender.send(api_event);
        }
    }
}
