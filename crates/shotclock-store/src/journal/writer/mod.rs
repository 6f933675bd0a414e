//! A runner's journal: `push`, `flush` and `sync`.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use rustix::fs::{FallocateFlags, fallocate};
use shotclock_core::journal::{Entry, Event};

use super::access::WriteAccess;
use super::batch::{Batch, lock};
use super::file::ChainedFile;
use super::head::Tip;
use super::writer_thread::{Appended, MAX_BATCHES, WriterThread, append};
use crate::error::{At, Result};
use crate::layout::{Claim, RunFolder};
use crate::redact::{EventRedactor, Redactor};

/// Text is merged into one entry up to this size.
const MERGED_TEXT_BYTES: usize = 32 << 10;
const RESERVE_BYTES: u64 = 256 << 10;
/// With more entries than this at once, or a full one of text, the agent is flooding.
const FLOOD_ENTRIES: usize = 32;
/// JSON writes a control character as `\u0000`.
const MAX_ESCAPED_BYTES: usize = 6;

/// Sees entries once they are in the file.
type Show<'a> = &'a mut dyn FnMut(&[Entry]);

/// An append-only journal. Entries are pushed, and then redacted, chained and flushed together.
#[derive(Debug)]
pub struct Journal {
    file: Arc<Mutex<ChainedFile>>,
    speech: Arc<Mutex<EventRedactor>>,
    path: PathBuf,
    reserve: PathBuf,
    /// The end of what has been written and shown.
    tip: Tip,
    pending: Vec<Entry>,
    needs_sync: bool,
    /// Linux drops the pages of a sync that failed, and reports it once. A later sync proves nothing.
    failed_sync: Option<Arc<io::Error>>,
    /// Started by the first flood.
    writer_thread: Option<WriterThread>,
}

impl Claim {
    /// Makes the run's folder. It appears whole and on the disk: with its job, and with a locked journal that
    /// holds what `begin` flushed.
    pub fn create(
        self,
        job: &str,
        redactor: &Arc<Redactor>,
        begin: impl FnOnce(&mut Journal) -> Result<()>,
    ) -> Result<Journal> {
        let folder = self.folder.clone();
        self.publish(&redactor.text(job), |draft| {
            let path = draft.journal();
            let file = File::create_new(&path).at("create", &path)?;
            file.lock().at("lock", &path)?;
            let mut journal = Journal::new(WriteAccess { file, tip: Tip::START }, &folder, redactor.clone());
            begin(&mut journal)?;
            journal.sync()?;
            Ok(journal)
        })
    }
}

impl Journal {
    /// Locks the journal of a run that has no runner, and shows each entry to `visit`. `None` if it has one.
    /// It refuses a journal that has been changed, or that a later release has written to.
    pub fn take_over(
        folder: &RunFolder,
        redactor: Arc<Redactor>,
        visit: impl FnMut(&Entry),
    ) -> Result<Option<Self>> {
        match WriteAccess::lock(folder, visit)? {
            Some(access) if !folder.is_leased() => Ok(Some(Self::new(access, folder, redactor))),
            _ => Ok(None),
        }
    }

    /// For adding events that hold nothing of the agent's.
    pub(crate) fn without_secrets(access: WriteAccess, folder: &RunFolder) -> Self {
        Self::new(access, folder, Redactor::new(&[]).into())
    }

    fn new(WriteAccess { file, tip }: WriteAccess, folder: &RunFolder, redactor: Arc<Redactor>) -> Self {
        Self {
            file: Arc::new(ChainedFile::new(file, folder, tip).into()),
            speech: Arc::new(EventRedactor::new(redactor).into()),
            path: folder.journal(),
            reserve: folder.private.reserve(),
            tip,
            pending: Vec::new(),
            needs_sync: false,
            failed_sync: None,
            writer_thread: None,
        }
    }

    /// How far [`Self::tip`] may lag, for a caller that flushes after each read of at most `read_bytes`.
    pub const fn max_unwritten_bytes(read_bytes: usize) -> u64 {
        // Beside the thread's batches there is the pending one, and the next read.
        ((MAX_BATCHES + 2) * read_bytes * MAX_ESCAPED_BYTES) as u64
    }

    /// Sets space aside for the run's last events. Not every file system can.
    pub fn reserve_space(&self) {
        if let Ok(reserve) = File::create(&self.reserve) {
            _ = fallocate(&reserve, FallocateFlags::empty(), 0, RESERVE_BYTES);
        }
    }

    pub fn release_space(&self) {
        _ = fs::remove_file(&self.reserve);
    }

    pub fn redact_with(&self, redactor: Arc<Redactor>) {
        lock(&self.speech).redactor = redactor;
    }

    pub fn tip(&self) -> Tip {
        self.tip
    }

    /// Whether the file system says that nothing else has ever written to the file, or replaced it.
    pub fn seems_untouched(&self) -> bool {
        lock(&self.file).seems_untouched()
    }

    pub fn push(&mut self, time: Timestamp, event: Event) {
        if self.merge(&event) {
            return;
        }
        self.needs_sync |= event.is_decision();
        self.pending.push(Entry { seq: 0, time, event });
    }

    /// Adds words to the last pending entry, if that has the same kind and speaker and room for more.
    fn merge(&mut self, event: &Event) -> bool {
        let Some(last) = self.pending.last_mut().filter(|last| has_room_for_words(last)) else {
            return false;
        };
        match (&mut last.event, event) {
            (Event::Text { text, parent }, Event::Text { text: more, parent: speaker })
            | (Event::Reasoning { text, parent }, Event::Reasoning { text: more, parent: speaker })
                if parent == speaker =>
            {
                text.push_str(more);
                true
            }
            _ => false,
        }
    }

    /// Writes the pending entries, and then shows them.
    ///
    /// After a failure only the entries that are needed to end the run are kept. They are still shown, and
    /// each later flush tries to write them.
    pub fn flush(&mut self, show: Show<'_>) -> Result<()> {
        let mut appended = match &mut self.writer_thread {
            Some(thread) => thread.finish(),
            None => Vec::new(),
        };
        let batch = self.take_batch();
        appended.push(append(&self.file, [batch]));
        self.show(appended, show)
    }

    /// As [`Self::flush`], but keeps back text that more may join and, if it `may_lag`, does not wait for
    /// the last of a flood to be written. Returns since when either has waited.
    pub fn flush_finished(&mut self, may_lag: bool, show: Show<'_>) -> Result<Option<Timestamp>> {
        let open_text =
            if self.pending.last().is_some_and(has_room_for_words) { self.pending.pop() } else { None };
        let flushed = if may_lag { self.flush_lagging(show) } else { self.flush(show) };
        self.pending.extend(open_text);
        flushed?;
        let in_flight = self.writer_thread.as_ref().and_then(WriterThread::busy_since);
        Ok(in_flight.or(self.pending.first().map(|entry| entry.time)))
    }

    /// Leaves a flood to the writer thread, and writes anything else at once.
    fn flush_lagging(&mut self, show: Show<'_>) -> Result<()> {
        let Some(since) = self.pending.first().map(|entry| entry.time) else { return Ok(()) };
        if self.needs_sync || !self.is_flooded() {
            return self.flush(show);
        }
        let Some(mut thread) = self.writer_thread.take().or_else(|| WriterThread::start(&self.file)) else {
            return self.flush(show);
        };
        let appended = thread.hand_over(since, self.take_batch());
        self.writer_thread = Some(thread);
        self.show(appended, show)
    }

    fn is_flooded(&self) -> bool {
        self.pending.len() > FLOOD_ENTRIES || self.pending.iter().any(is_full_text)
    }

    fn take_batch(&mut self) -> Arc<Batch> {
        let next = Vec::with_capacity(self.pending.len());
        Arc::new(Batch::new(std::mem::replace(&mut self.pending, next), &self.speech))
    }

    /// Shows every batch, and returns the first failure.
    fn show(&mut self, appended: Vec<Appended>, show: Show<'_>) -> Result<()> {
        let mut outcome = Ok(());
        for Appended { batches, tip, result } in appended {
            for entries in batches {
                if !entries.is_empty() {
                    show(&entries);
                }
            }
            self.tip = tip;
            outcome = outcome.and(result);
        }
        outcome
    }

    pub fn needs_sync(&self) -> bool {
        self.needs_sync
    }

    /// Waits for the disk, if a decision has been written since the last time. Once it has failed, it always
    /// does.
    pub fn sync(&mut self) -> Result<()> {
        if self.needs_sync && self.failed_sync.is_none() {
            let file = lock(&self.file);
            self.failed_sync = file.sync().err().map(Arc::new);
            self.needs_sync =
                file.has_backlog() || self.pending.iter().any(|entry| entry.event.is_decision());
        }
        match &self.failed_sync {
            Some(cause) => Err(io::Error::new(cause.kind(), cause.clone())).at("sync", &self.path),
            None => Ok(()),
        }
    }

    /// Whether every entry that has been shown is in the file, and every decision on the disk.
    pub fn is_stored(&self) -> bool {
        !self.needs_sync && self.failed_sync.is_none() && !lock(&self.file).has_backlog()
    }

    /// Writes and syncs one decision, and returns it as it was stored.
    pub(crate) fn append_durably(&mut self, time: Timestamp, decision: Event) -> Result<Entry> {
        let mut stored = None;
        self.push(time, decision);
        let flushed = self.flush(&mut |entries| stored = entries.last().cloned());
        self.sync()?;
        // A write that a full disk refused is tried again in the reserve, and may have got through.
        if !self.is_stored() {
            flushed?;
        }
        stored.ok_or(io::ErrorKind::WriteZero).at("write", &self.path)
    }
}

fn is_full_text(entry: &Entry) -> bool {
    matches!(&entry.event, Event::Text { text, .. } | Event::Reasoning { text, .. } if text.len() >= MERGED_TEXT_BYTES)
}

fn has_room_for_words(entry: &Entry) -> bool {
    matches!(&entry.event, Event::Text { text, .. } | Event::Reasoning { text, .. } if text.len() < MERGED_TEXT_BYTES)
}

#[cfg(test)]
mod tests;
