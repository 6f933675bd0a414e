//! A thread that redacts and writes a flood while more of it is being parsed. Few runs ever start it.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, Weak, mpsc};
use std::{iter, thread};

use jiff::Timestamp;
use shotclock_core::journal::Entry;

use super::batch::{Batch, lock};
use super::file::ChainedFile;
use super::head::Tip;
use crate::error::Result;

/// How many flushes the file may be behind a flood. With fewer, each thread often sleeps until the other
/// wakes it.
pub(super) const MAX_BATCHES: usize = 3 * WRITTEN_TOGETHER;
/// How many batches go into one append. Only the last of them ends in a write that is not aligned.
const WRITTEN_TOGETHER: usize = 4;

/// What came of appending some batches.
#[derive(Debug)]
pub(super) struct Appended {
    /// The batches, redacted and numbered.
    pub batches: Vec<Vec<Entry>>,
    /// Where the file then ended.
    pub tip: Tip,
    pub result: Result<()>,
}

/// Redacts and writes batches, on whichever thread calls it.
pub(super) fn append(file: &Mutex<ChainedFile>, batches: impl IntoIterator<Item = Arc<Batch>>) -> Appended {
    let mut batches: Vec<_> = batches.into_iter().map(|batch| batch.take_redacted()).collect();
    let mut file = lock(file);
    let result = file.append(&mut batches);
    Appended { batches, tip: file.tip(), result }
}

/// The handle of the thread, which ends when this is dropped.
#[derive(Debug)]
pub(super) struct WriterThread {
    batches: mpsc::Sender<Arc<Batch>>,
    results: mpsc::Receiver<Appended>,
    in_flight: VecDeque<InFlight>,
}

/// A batch that has been handed over, and not collected yet.
#[derive(Debug)]
struct InFlight {
    /// The time of its first entry.
    since: Timestamp,
    batch: Arc<Batch>,
}

impl WriterThread {
    pub fn start(file: &Arc<Mutex<ChainedFile>>) -> Option<Self> {
        // The thread must not keep the file's lock once the journal is dropped.
        let file = Arc::downgrade(file);
        let (batches, batch_receiver) = mpsc::channel();
        let (result_sender, results) = mpsc::channel();
        let work = move || write_batches(&file, &batch_receiver, &result_sender);
        thread::Builder::new().name("journal".into()).spawn(work).ok()?;
        Some(Self { batches, results, in_flight: VecDeque::new() })
    }

    pub fn busy_since(&self) -> Option<Timestamp> {
        self.in_flight.front().map(|oldest| oldest.since)
    }

    /// Returns the batches that have been written meanwhile. It waits only if too many have not.
    pub fn hand_over(&mut self, since: Timestamp, batch: Arc<Batch>) -> Vec<Appended> {
        self.in_flight.push_back(InFlight { since, batch: batch.clone() });
        self.batches.send(batch).expect("the thread lasts as long as its handle");
        let mut appended = self.collect(usize::MAX);
        if self.in_flight.len() > MAX_BATCHES {
            // The writer thread is the slower one, so the caller takes on some of its work.
            for InFlight { batch, .. } in &self.in_flight {
                batch.redact();
            }
            // The caller then sleeps once for several batches, since each waking may take the writer's core.
            appended.extend(self.collect(MAX_BATCHES - WRITTEN_TOGETHER));
        }
        appended
    }

    /// Waits for every batch.
    pub fn finish(&mut self) -> Vec<Appended> {
        self.collect(0)
    }

    /// Takes what has been written, and waits until at most `max_left` batches are in flight.
    fn collect(&mut self, max_left: usize) -> Vec<Appended> {
        let mut collected = Vec::new();
        loop {
            let must_wait = self.in_flight.len() > max_left;
            let next = if must_wait { self.results.recv().ok() } else { self.results.try_recv().ok() };
            let Some(appended) = next else { return collected };
            self.in_flight.drain(..appended.batches.len());
            collected.push(appended);
        }
    }
}

fn write_batches(
    file: &Weak<Mutex<ChainedFile>>,
    batches: &mpsc::Receiver<Arc<Batch>>,
    results: &mpsc::Sender<Appended>,
) {
    for first in batches {
        let Some(file) = file.upgrade() else { return };
        let waiting = iter::once(first).chain(batches.try_iter()).take(WRITTEN_TOGETHER);
        let appended = append(&file, waiting);
        // The journal may be dropped as soon as it has the result, and must then be the file's last owner.
        drop(file);
        if results.send(appended).is_err() {
            return;
        }
    }
}
