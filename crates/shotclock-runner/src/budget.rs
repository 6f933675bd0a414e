//! A run's part in keeping its batch's cap.
//!
//! The run reports its cost as that grows, and each request to its model waits for an answer that takes in all of that
//! cost. So once the runs together have reached the cap, only the requests that were under way can add to it.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use shotclock_core::batch::Balance;
use shotclock_core::outcome::{Ending, Outcome, Reason};
use tokio::sync::{oneshot, watch};

/// How soon a run that is spending nothing hears that others have reached the cap.
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// How long a run waits for a server that is restarting.
const MAX_OUTAGE: Duration = Duration::from_mins(5);

/// Tells the batch all that the run has cost.
pub(crate) type Report = Box<dyn FnMut(f64) -> Result<Balance, String> + Send>;

/// Whose supervisor a cost is from.
#[derive(Clone, Copy)]
enum Side {
    Author,
    /// It counts from what the author had reported when the review began.
    Reviewer,
}

enum Message {
    Cost(Side, f64),
    ReviewBegins,
    MaySpend(oneshot::Sender<bool>),
}

/// The way to the thread that reports. That ends with the last of these.
#[derive(Clone)]
pub(crate) struct SharedBudget {
    side: Side,
    messages: mpsc::Sender<Message>,
    stop: watch::Receiver<Option<Ending>>,
}

impl SharedBudget {
    /// `cost_usd` is what the run has cost under earlier runners.
    pub fn start(report: Report, cost_usd: f64) -> Self {
        let (messages, received) = mpsc::channel();
        let (stopper, stop) = watch::channel(None);
        let reporter = Reporter { report, stopper, author: cost_usd, before_review: 0.0, with_review: 0.0 };
        std::thread::spawn(move || reporter.run(&received));
        Self { side: Side::Author, messages, stop }
    }

    pub fn for_a_review(&self) -> Self {
        _ = self.messages.send(Message::ReviewBegins);
        Self { side: Side::Reviewer, ..self.clone() }
    }

    pub fn report(&self, cost_usd: f64) {
        _ = self.messages.send(Message::Cost(self.side, cost_usd));
    }

    /// `answer` gets whether the batch has anything left, with all that has been reported by now.
    pub fn ask(&self, answer: oneshot::Sender<bool>) {
        _ = self.messages.send(Message::MaySpend(answer));
    }

    /// The run's ending, if its batch has nothing left now.
    pub async fn check(&self) -> Option<Ending> {
        let (answer, answered) = oneshot::channel();
        self.ask(answer);
        _ = answered.await;
        self.stop.borrow().clone()
    }

    /// Waits until the batch has nothing left. Safe to cancel.
    pub async fn stopped(&mut self) -> Option<Ending> {
        self.stop.wait_for(Option::is_some).await.ok()?.clone()
    }
}

struct Reporter {
    report: Report,
    stopper: watch::Sender<Option<Ending>>,
    /// The author hears of a reviewer's cost a moment after the reviewer does, so the larger of these two counts.
    author: f64,
    with_review: f64,
    before_review: f64,
}

impl Reporter {
    fn run(mut self, messages: &mpsc::Receiver<Message>) {
        loop {
            let first = match messages.recv_timeout(POLL_INTERVAL) {
                Err(RecvTimeoutError::Disconnected) => return,
                first => first.ok(),
            };
            let mut waiting = Vec::new();
            for message in first.into_iter().chain(messages.try_iter()) {
                match message {
                    Message::Cost(Side::Author, cost) => self.author = cost,
                    Message::Cost(Side::Reviewer, cost) => self.with_review = self.before_review + cost,
                    Message::ReviewBegins => self.before_review = self.author,
                    Message::MaySpend(answer) => waiting.push(answer),
                }
            }
            // The supervisor must know of a stop before the agent's request is refused for it.
            if let Some(ending) = self.send_report() {
                self.stopper.send_replace(Some(ending));
            }
            for answer in waiting {
                _ = answer.send(self.stopper.borrow().is_none());
            }
        }
    }

    fn send_report(&mut self) -> Option<Ending> {
        let first_try = Instant::now();
        loop {
            match (self.report)(self.author.max(self.with_review)) {
                Ok(balance) => return balance.ending(),
                Err(error) if first_try.elapsed() >= MAX_OUTAGE => {
                    let message = format!("its batch's budget could not be read for five minutes: {error}");
                    return Some(Ending::at_limit(Outcome::TimedOut, Reason::Transport, message));
                }
                Err(_) => std::thread::sleep(POLL_INTERVAL),
            }
        }
    }
}
