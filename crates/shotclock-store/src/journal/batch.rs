//! Entries on their way to the file, which can be had only once they are redacted.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use shotclock_core::journal::Entry;

use crate::redact::EventRedactor;

pub(super) fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Any thread may redact a batch, as long as each goes through the batches in order.
#[derive(Debug)]
pub(super) struct Batch {
    speech: Arc<Mutex<EventRedactor>>,
    entries: Mutex<Entries>,
}

/// A batch is all in `raw`, and then all in `redacted`.
#[derive(Debug, Default)]
struct Entries {
    raw: Vec<Entry>,
    redacted: Vec<Entry>,
}

impl Batch {
    pub fn new(raw: Vec<Entry>, speech: &Arc<Mutex<EventRedactor>>) -> Self {
        Self { speech: speech.clone(), entries: Entries { raw, redacted: Vec::new() }.into() }
    }

    /// Redacts the batch, or waits for the thread that is doing so.
    pub fn redact(&self) {
        let Entries { raw, redacted } = &mut *lock(&self.entries);
        if !raw.is_empty() {
            let mut speech = lock(&self.speech);
            redacted.reserve(raw.len());
            for Entry { seq, time, event } in std::mem::take(raw) {
                speech.redact(event, |event| redacted.push(Entry { seq, time, event }));
            }
        }
    }

    pub fn take_redacted(&self) -> Vec<Entry> {
        self.redact();
        std::mem::take(&mut lock(&self.entries).redacted)
    }
}
