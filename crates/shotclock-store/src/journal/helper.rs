//! A thread that redacts and writes a flood while more of it is being parsed. Few runs ever start it.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, mpsc};
use std::thread;

use jiff::Timestamp;
use shotclock_core::event::Entry;

use super::{Appended, ChainedFile, append};

/// With fewer, each thread often sleeps until the other wakes it. More only fall out of the CPU's cache.
pub(super) const MOST_BATCHES: usize = 4;

#[derive(Debug)]
pub(super) struct Helper {
    batches: mpsc::Sender<Vec<Entry>>,
    done: mpsc::Receiver<Appended>,
    /// The time of the first entry in each batch that has not been collected.
    handed_over: VecDeque<Timestamp>,
}

impl Helper {
    pub fn start(file: &Arc<Mutex<ChainedFile>>) -> Option<Self> {
        let (file, (batches, to_write), (finished, done)) =
            (Arc::downgrade(file), mpsc::channel(), mpsc::channel());
        let work = move || {
            to_write.iter().try_for_each(|batch| finished.send(append(&*file.upgrade()?, batch)).ok())
        };
        thread::Builder::new().name("journal".into()).spawn(work).ok()?;
        Some(Self { batches, done, handed_over: VecDeque::new() })
    }

    pub fn busy_since(&self) -> Option<Timestamp> {
        self.handed_over.front().copied()
    }

    /// Returns the batches that have been written meanwhile. It waits only if too many have not.
    pub fn hand_over(&mut self, batch: Vec<Entry>) -> Vec<Appended> {
        if let Some(first) = batch.first() {
            self.handed_over.push_back(first.time);
            self.batches.send(batch).expect("the thread lasts as long as its helper");
        }
        self.collect(MOST_BATCHES)
    }

    /// Waits for every batch.
    pub fn finish(&mut self) -> Vec<Appended> {
        self.collect(0)
    }

    fn collect(&mut self, most_left: usize) -> Vec<Appended> {
        let overdue = self.done.iter().take(self.handed_over.len().saturating_sub(most_left));
        let appended: Vec<_> = overdue.chain(self.done.try_iter()).collect();
        self.handed_over.drain(..appended.len());
        appended
    }
}
