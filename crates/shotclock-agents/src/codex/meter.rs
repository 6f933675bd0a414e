//! Usage, which Codex gives as a running total for each thread.

use shotclock_core::usage::Usage;

use super::wire::TokenUsage;
use crate::tables::Recent;

/// The totals that the session's thread and its subagents have stated so far.
#[derive(Debug, Default)]
pub(super) struct Meter {
    totals: Recent<Usage>,
}

impl Meter {
    /// Notes a thread's total, and returns how much of it is new.
    pub fn growth(&mut self, thread: &str, usage: &TokenUsage) -> Usage {
        let total = usage.total.usage();
        let before = match self.totals.get(thread) {
            Some(known) => *known,
            // The thread may have been dropped from the table, so only its latest request is surely new.
            None if self.totals.is_full() => total.since(usage.last.usage()),
            None => Usage::default(),
        };
        self.totals.set(thread, before.max(total));
        total.since(before)
    }
}
