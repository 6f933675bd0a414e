//! Writing `events.jsonl`.

mod batch;
pub(crate) mod chain;
mod file;
mod helper;
mod line;
pub(crate) mod reader;
pub(crate) mod replica;
pub(crate) mod tail;
mod write_behind;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{io, iter};

use jiff::Timestamp;
use rustix::fs::{FallocateFlags, fallocate};
use shotclock_core::journal::{Entry, Event};

use self::batch::Batch;
use self::file::ChainedFile;
use self::helper::Helper;
pub use self::helper::MOST_BATCHES;
use crate::redact::{Redactor, Speech};
use crate::{At, Result, RunFolder, Tip, audit};

/// Text is merged into one entry up to this size.
const MERGED_TEXT_BYTES: usize = 32 << 10;
const RESERVE_BYTES: u64 = 256 << 10;
/// With more entries than this at once, or a full one of text, the agent is flooding.
const FLOOD_ENTRIES: usize = 32;

/// Sees entries once they are in the file.
type Written<'a> = &'a mut dyn FnMut(&[Entry]);

/// An append-only journal. Entries are pushed, and then redacted, chained and flushed together.
#[derive(Debug)]
pub struct Journal {
    file: Arc<Mutex<ChainedFile>>,
    speech: Arc<Mutex<Speech>>,
    reserve: PathBuf,
    /// Up to what has been shown.
    tip: Tip,
    pending: Vec<Entry>,
    /// A flood's last batches, freed an entry for each push, since `malloc` is quick only with few free blocks.
    shown: Vec<Entry>,
    needs_sync: bool,
    helper: Option<Helper>,
}

/// Batches as they were written, where the file then ended, and how the write went.
type Appended = (Vec<Vec<Entry>>, Tip, Result<()>);

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

fn append(file: &Mutex<ChainedFile>, batches: impl Iterator<Item = Arc<Batch>>) -> Appended {
    let (mut batches, mut file) = (Vec::from_iter(batches.map(|batch| batch.take_redacted())), lock(file));
    let result = file.append(&mut batches);
    (batches, file.tip, result)
}

/// Locks a journal that nothing holds, checks its chain, and drops a torn line from its end.
pub(crate) fn take_file(folder: &RunFolder, mut visit: impl FnMut(&Entry)) -> Result<Option<(File, Tip)>> {
    let path = folder.journal();
    let file = File::options().write(true).open(&path).at("open", &path)?;
    if file.try_lock().is_err() {
        return Ok(None);
    }
    let tip = audit::follow_chain(folder, |line| serde_json::from_slice(line).iter().for_each(&mut visit));
    let tip = tip.and_then(|tip| {
        folder
            .may_end_in(&tip.head.to_string())
            .then_some(tip)
            .ok_or("it has been cut short or added to".into())
    });
    let tip = tip.map_err(io::Error::other).at("trust", &path)?;
    file.set_len(tip.bytes).at("write", &path).map(|()| Some((file, tip)))
}

impl Journal {
    /// Creates the file at `path`, from where it will be moved into `folder`, and locks it.
    pub(crate) fn create(path: &Path, folder: &RunFolder, redactor: Arc<Redactor>) -> Result<Self> {
        let file = File::create_new(path).at("create", path)?;
        file.lock().at("lock", path)?;
        Ok(Self::new(Ok(file), folder, Tip::START, redactor))
    }

    /// Locks the journal of a run that has no runner, and shows each entry to `visit`. `None` if it has one.
    pub fn take_over(
        folder: &RunFolder,
        redactor: Arc<Redactor>,
        visit: impl FnMut(&Entry),
    ) -> Result<Option<Self>> {
        let taken = take_file(folder, visit)?.filter(|_| !folder.is_leased());
        Ok(taken.map(|(file, tip)| Self::new(Ok(file), folder, tip, redactor)))
    }

    /// Carries on from `tip`, dropping a torn line after it.
    pub(crate) fn reopen(folder: &RunFolder, tip: Tip) -> Self {
        let file = File::options().write(true).open(folder.journal());
        Self::new(
            file.and_then(|file| file.set_len(tip.bytes).map(|()| file)),
            folder,
            tip,
            Redactor::new(&[]).into(),
        )
    }

    fn new(file: io::Result<File>, folder: &RunFolder, tip: Tip, redactor: Arc<Redactor>) -> Self {
        Self {
            file: Arc::new(ChainedFile::new(file, folder, tip).into()),
            speech: Arc::new(Speech::new(redactor).into()),
            reserve: folder.private.reserve(),
            tip,
            pending: Vec::new(),
            shown: Vec::new(),
            needs_sync: false,
            helper: None,
        }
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
        if let (Some((text, parent)), Event::Text { text: more, parent: speaker }) =
            (self.open_text(), &event)
            && parent == speaker
        {
            return text.push_str(more);
        }
        self.shown.pop();
        self.needs_sync |= event.is_decision();
        self.pending.push(Entry { seq: 0, time, event });
    }

    /// The last pending entry, if it is text with room for more.
    fn open_text(&mut self) -> Option<(&mut String, &Option<String>)> {
        match &mut self.pending.last_mut()?.event {
            Event::Text { text, parent } if text.len() < MERGED_TEXT_BYTES => Some((text, parent)),
            _ => None,
        }
    }

    /// As [`Self::flush`], but keeps back text that more may join and, if it `may_lag`, does not wait for
    /// the last of a flood to be written. Returns since when either has waited.
    pub fn flush_finished(&mut self, may_lag: bool, written: Written<'_>) -> Result<Option<Timestamp>> {
        let open = if self.open_text().is_some() { self.pending.pop() } else { None };
        let is_full_text = |entry: &Entry| matches!(&entry.event, Event::Text { text, .. } if text.len() >= MERGED_TEXT_BYTES);
        let is_flood = self.pending.len() > FLOOD_ENTRIES || self.pending.iter().any(is_full_text);
        let with_help = may_lag && is_flood && !self.needs_sync;
        let flushed =
            if may_lag && self.pending.is_empty() { Ok(()) } else { self.write(with_help, written) };
        self.pending.extend(open);
        let unseen = self.helper.as_ref().and_then(Helper::busy_since);
        flushed.map(|()| unseen.or(self.pending.first().map(|entry| entry.time)))
    }

    /// Writes the pending entries, and then shows them to `written`.
    ///
    /// After a failure `written` still sees the entries that are needed to end the run.
    pub fn flush(&mut self, written: Written<'_>) -> Result<()> {
        self.write(false, written)
    }

    fn write(&mut self, with_help: bool, written: Written<'_>) -> Result<()> {
        let room = Vec::with_capacity(self.pending.len());
        let since = self.pending.first().map(|entry| entry.time);
        let batch = Arc::new(Batch::new(std::mem::replace(&mut self.pending, room), &self.speech));
        if with_help && self.helper.is_none() {
            self.helper = Helper::start(&self.file);
        }
        let appended = match (&mut self.helper, since) {
            (Some(helper), Some(since)) if with_help => helper.hand_over(since, batch),
            (helper, _) => {
                let mut appended = helper.as_mut().map(Helper::finish).unwrap_or_default();
                appended.extend(since.map(|_| append(&self.file, iter::once(batch))));
                appended
            }
        };
        let mut outcome = Ok(());
        if !appended.is_empty() {
            self.shown = Vec::new();
        }
        for (batches, tip, result) in appended {
            for entries in batches {
                written(&entries);
                if with_help {
                    self.shown.extend(entries);
                }
            }
            (self.tip, outcome) = (tip, outcome.and(result));
        }
        outcome
    }

    pub fn needs_sync(&self) -> bool {
        self.needs_sync
    }

    /// Waits for the disk, if a decision has been written since the last time.
    pub fn sync(&mut self) -> Result<()> {
        if std::mem::take(&mut self.needs_sync) { lock(&self.file).sync() } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests;
