//! A thread that redacts and writes a flood while more of it is being parsed. Few runs ever start it.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, mpsc};
use std::{iter, thread};

use jiff::Timestamp;

use super::{Appended, Batch, ChainedFile, append};

/// How many flushes the file may be behind a flood. With fewer, each thread often sleeps until the other
/// wakes it.
pub const MOST_BATCHES: usize = 3 * WRITTEN_TOGETHER;
/// Only the last of these ends in a write that is not aligned.
const WRITTEN_TOGETHER: usize = 4;

#[derive(Debug)]
pub(super) struct Helper {
    batches: mpsc::Sender<Arc<Batch>>,
    done: mpsc::Receiver<Appended>,
    /// Each batch that has not been collected, with the time of its first entry.
    handed_over: VecDeque<(Timestamp, Arc<Batch>)>,
}

impl Helper {
    pub fn start(file: &Arc<Mutex<ChainedFile>>) -> Option<Self> {
        let (file, (batches, to_write), (finished, done)) =
            (Arc::downgrade(file), mpsc::channel::<Arc<Batch>>(), mpsc::channel());
        let work = move || {
            to_write.iter().try_for_each(|first| {
                let waiting = iter::once(first).chain(to_write.try_iter()).take(WRITTEN_TOGETHER);
                finished.send(append(&*file.upgrade()?, waiting)).ok()
            })
        };
        thread::Builder::new().name("journal".into()).spawn(work).ok()?;
        Some(Self { batches, done, handed_over: VecDeque::new() })
    }

    pub fn busy_since(&self) -> Option<Timestamp> {
        self.handed_over.front().map(|(since, _)| *since)
    }

    /// Returns the batches that have been written meanwhile. It waits only if too many have not.
    pub fn hand_over(&mut self, since: Timestamp, batch: Arc<Batch>) -> Vec<Appended> {
        self.handed_over.push_back((since, batch.clone()));
        self.batches.send(batch).expect("the thread lasts as long as its helper");
        let mut appended = self.collect(usize::MAX);
        if self.handed_over.len() > MOST_BATCHES {
            // The helper is the slower one, so the caller takes on some of its work.
            self.handed_over.iter().for_each(|(_, batch)| batch.redact());
            // Then it sleeps once for several batches, since each waking may take the helper's core.
            appended.extend(self.collect(MOST_BATCHES - WRITTEN_TOGETHER));
        }
        appended
    }

    /// Waits for every batch.
    pub fn finish(&mut self) -> Vec<Appended> {
        self.collect(0)
    }

    fn collect(&mut self, most_left: usize) -> Vec<Appended> {
        let next = || {
            let must_wait = self.handed_over.len() > most_left;
            let appended = if must_wait { self.done.recv().ok() } else { self.done.try_recv().ok() }?;
            self.handed_over.drain(..appended.0.len());
            Some(appended)
        };
        iter::from_fn(next).collect()
    }
}
