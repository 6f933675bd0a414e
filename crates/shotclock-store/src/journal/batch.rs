//! Entries on their way to the file, which can be had only once they are redacted.

use std::sync::{Arc, Mutex};

use shotclock_core::journal::Entry;

use super::lock;
use crate::redact::Speech;

/// Any thread may redact a batch, as long as each goes through the batches in order.
#[derive(Debug)]
pub(super) struct Batch {
    speech: Arc<Mutex<Speech>>,
    entries: Mutex<Entries>,
}

#[derive(Debug, Default)]
struct Entries {
    raw: Vec<Entry>,
    redacted: Vec<Entry>,
}

impl Batch {
    pub fn new(raw: Vec<Entry>, speech: &Arc<Mutex<Speech>>) -> Self {
        Self { speech: speech.clone(), entries: Entries { raw, redacted: Vec::new() }.into() }
    }

    /// If another thread is at it, this waits for that one.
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
