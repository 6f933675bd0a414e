//! Every fold over a journal that its writer keeps up.

use shotclock_core::journal::Entry;
use shotclock_core::ledger::Ledger;
use shotclock_core::views::record::{Fold, Record};
use shotclock_core::views::timeline::{Timeline, TimelineFold};

use crate::error::{AuditError, Result};
use crate::files::write_atomically;
use crate::journal::{Journal, Reader, Tip, chain_tip};
use crate::json_file;
use crate::layout::RunFolder;
use crate::manifest::Manifest;

/// The timeline of a smaller journal is quicker to work out again than to keep.
const UNCACHED_TIMELINE_BYTES: u64 = 256 << 10;
/// A longer journal is read again by its writer only if the file system shows that something else wrote to it.
const ALWAYS_AUDITED_BYTES: u64 = 16 << 20;

/// What a journal's entries have added up to so far.
pub struct History {
    pub fold: Fold,
    pub timeline: TimelineFold,
    pub ledger: Ledger,
    pub manifest: Manifest,
}

impl History {
    pub fn new(folder: &RunFolder) -> Self {
        Self {
            fold: Fold::new(folder.dir.clone()),
            timeline: TimelineFold::default(),
            ledger: Ledger::default(),
            manifest: Manifest::default(),
        }
    }

    pub fn apply(&mut self, entry: &Entry) {
        self.fold.apply(entry);
        self.timeline.apply(entry, self.fold.so_far());
        self.ledger.apply(entry.time, &entry.event);
        self.manifest.apply(&entry.event);
    }

    /// Checks that a flushed journal, and the files that it vouches for, are as they were written.
    pub fn audit(&self, folder: &RunFolder, journal: &Journal) -> std::result::Result<(), AuditError> {
        let tip = journal.tip();
        let must_read = tip.bytes <= ALWAYS_AUDITED_BYTES || !journal.seems_untouched();
        if must_read && chain_tip(folder)? != tip {
            return Err(AuditError::NotAsWritten);
        }
        self.manifest.check_listed(folder)
    }

    /// For a journal that gets no more for now. Returns the record that a replay of it would give.
    pub fn rest(&mut self, folder: &RunFolder, tip: Tip) -> Record {
        self.cache_timeline(folder, tip.bytes);
        self.fold.set_chain_head(tip.head.to_string());
        self.fold.record(self.fold.last_time())
    }

    fn cache_timeline(&self, folder: &RunFolder, journal_bytes: u64) {
        if journal_bytes > UNCACHED_TIMELINE_BYTES
            && let Ok(json) = serde_json::to_vec(&(journal_bytes, self.timeline.timeline()))
        {
            _ = write_atomically(&folder.private.timeline(), &json);
        }
    }
}

/// The timeline of a run that has no runner to ask.
pub fn stored_timeline(folder: &RunFolder) -> Result<Timeline> {
    let journal_bytes = folder.journal().metadata().map_or(0, |journal| journal.len());
    // The cache has nothing that the journal lacks, so one that cannot be read is made again.
    if let Ok(Some((bytes, timeline))) = json_file::read::<(u64, Timeline)>(&folder.private.timeline())
        && bytes == journal_bytes
    {
        return Ok(timeline);
    }
    let mut history = History::new(folder);
    let mut reader = Reader::open(folder)?;
    while let Some(entry) = reader.next_entry()? {
        history.apply(&entry);
    }
    if reader.later_release().is_none() {
        history.cache_timeline(folder, journal_bytes);
    }
    Ok(history.timeline.timeline())
}
