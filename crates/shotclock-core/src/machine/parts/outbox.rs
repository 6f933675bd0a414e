//! Messages that the agent cannot take yet.

use std::collections::VecDeque;

use crate::journal::Purpose;

/// The order in which waiting messages are to be sent.
#[derive(Debug)]
pub struct Outbox {
    queue: VecDeque<Queued>,
}

/// A message that waits.
#[derive(Clone, Debug)]
pub enum Queued {
    /// A person's message, whose text is the oldest that the ledger holds.
    Steer,
    /// A message of the runner's. A later runner writes its own, so the ledger does not keep it.
    Notice { purpose: Purpose, text: String },
}

impl Outbox {
    /// An outbox for a ledger that holds this many messages from people.
    pub fn holding(messages: usize) -> Self {
        Self { queue: vec![Queued::Steer; messages].into() }
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub fn push(&mut self, message: Queued) {
        self.queue.push_back(message);
    }

    pub fn pop(&mut self) -> Option<Queued> {
        self.queue.pop_front()
    }
}
