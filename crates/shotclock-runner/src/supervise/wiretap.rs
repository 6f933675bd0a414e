//! Carries what the gateway sees of the model's answers over to the supervisor's thread.

use std::io::{self, Write};
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use shotclock_agents::wiretap::{AnswerReader, ApiEvent, Billing};
use shotclock_core::job::Limits;
use shotclock_gateway::ResponseObserver;
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::oneshot;

/// An answer's content is told of this often at most, so that a fast model cannot flood the supervisor.
const CONTENT_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Debug)]
pub(super) struct Wiretap {
    sender: UnboundedSender<Vec<ApiEvent>>,
    /// Takes each request to the run's batch, if that has a cap.
    requests: Option<UnboundedSender<oneshot::Sender<bool>>>,
    has_a_cap: bool,
    is_closed: AtomicBool,
}

impl Wiretap {
    pub fn new(
        sender: UnboundedSender<Vec<ApiEvent>>,
        requests: Option<UnboundedSender<oneshot::Sender<bool>>>,
        limits: &Limits,
    ) -> Self {
        Self { sender, requests, has_a_cap: limits.caps_spending(), is_closed: AtomicBool::new(false) }
    }

    /// Has the gateway refuse every later request for the model.
    pub fn close_the_route(&self) {
        self.is_closed.store(true, Ordering::Relaxed);
    }

    async fn may_spend(&self) -> bool {
        if let Some(requests) = &self.requests {
            let (answer, answered) = oneshot::channel();
            _ = requests.send(answer);
            if answered.await != Ok(true) {
                return false;
            }
        }
        !self.is_closed.load(Ordering::Relaxed)
    }
}

impl ResponseObserver for Wiretap {
    fn objection_to<'a>(
        &'a self,
        path: &'a str,
    ) -> Pin<Box<dyn Future<Output = Option<&'static str>> + Send + 'a>> {
        Box::pin(async move {
            if !self.may_spend().await {
                Some("the run has reached one of its caps, so the model gets no more requests")
            } else if self.has_a_cap && Billing::of(path) == Billing::Batch {
                Some(
                    "a batch cannot be counted toward the run's cap on cost or tokens; send its requests one by one",
                )
            } else {
                None
            }
        })
    }

    fn on_answer(&self, path: &str, status: u16, retry_after: Option<Duration>) -> Box<dyn Write + Send> {
        let mut outlet = Outlet { sender: self.sender.clone(), last_content: None };
        let now = Timestamp::now();
        let retry_at = retry_after.map(|wait| now + wait);
        let reader = outlet.send(|emit| AnswerReader::start(Billing::of(path), status, now, retry_at, emit));
        Box::new(Body { reader, outlet })
    }
}

/// Takes a copy of one answer's body.
struct Body {
    reader: AnswerReader,
    outlet: Outlet,
}

impl Write for Body {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.outlet.send(|emit| self.reader.read(bytes, emit));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Body {
    fn drop(&mut self) {
        self.outlet.send(|emit| self.reader.finish(emit));
    }
}

/// Where the events of one answer go.
struct Outlet {
    sender: UnboundedSender<Vec<ApiEvent>>,
    last_content: Option<Instant>,
}

impl Outlet {
    /// Sends all that `read` emits as one message. An estimate is taken back just before its tokens are counted, and a
    /// run that ended between the two would have neither.
    fn send<T>(&mut self, read: impl FnOnce(&mut dyn FnMut(ApiEvent)) -> T) -> T {
        let mut events = Vec::new();
        let result = read(&mut |event| {
            if event == ApiEvent::Content {
                if self.last_content.is_some_and(|last| last.elapsed() < CONTENT_INTERVAL) {
                    return;
                }
                self.last_content = Some(Instant::now());
            }
            events.push(event);
        });
        if !events.is_empty() {
            _ = self.sender.send(events);
        }
        result
    }
}
