//! Carries what the gateway hears of the model over to the agent's side of the run.

use std::io::{self, Write};

use shotclock_agents::wiretap::{Heard, Response};
use shotclock_sandbox::gateway::Listener;
use tokio::sync::mpsc::UnboundedSender;

#[derive(Debug)]
pub(crate) struct Wiretap(pub UnboundedSender<Heard>);

struct Body {
    response: Response,
    sender: UnboundedSender<Heard>,
}

impl Listener for Wiretap {
    fn on_answer(&self, status: u16) -> Box<dyn Write + Send> {
        _ = self.0.send(Heard::Status(status));
        Box::new(Body { response: Response::default(), sender: self.0.clone() })
    }
}

impl Write for Body {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.response.read(bytes).into_iter().for_each(|heard| _ = self.sender.send(heard));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Body {
    /// An answer that is not streamed has no newline at its end.
    fn drop(&mut self) {
        _ = self.write(b"\n");
    }
}
