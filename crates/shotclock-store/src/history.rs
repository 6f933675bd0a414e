//! Every fold over a journal that its writer keeps up.

use crate::audit::Manifest;
use crate::{Reader, RunFolder, Tip, write_atomically};
use shotclock_core::journal::Entry;
use shotclock_core::ledger::Ledger;
use shotclock_core::views::record::{Fold, Record};
use shotclock_core::views::timeline::{Timeline, TimelineFold};

use crate::json_file;

/// The timeline of a smaller journal is quicker to work out again than to keep.
const QUICK_BYTES: u64 = 256 << 10;

pub struct History {
    pub fold: Fold,
    pub charting: TimelineFold,
    pub ledger: Ledger,
    pub manifest: Manifest,
}

impl History {
    pub fn new(folder: &RunFolder) -> Self {
        let (charting, ledger, manifest) = Default::default();
        Self { fold: Fold::new(folder.dir.clone()), charting, ledger, manifest }
    }

    pub fn apply(&mut self, entry: &Entry) {
        self.fold.apply(entry);
        self.charting.apply(entry, self.fold.so_far());
        self.ledger.apply(entry, self.fold.so_far());
        self.manifest.apply(&entry.event);
    }

    /// For a journal that gets no more for now. Returns the record that a replay of it would give.
    pub fn rest(&mut self, folder: &RunFolder, tip: Tip) -> Record {
        self.keep_timeline(folder, tip.bytes);
        self.fold.set_chain_head(tip.head.to_string());
        self.fold.record(self.fold.last_time())
    }

    fn keep_timeline(&self, folder: &RunFolder, bytes: u64) {
        if bytes > QUICK_BYTES {
            let kept = serde_json::to_vec(&(bytes, self.charting.timeline()));
            _ = write_atomically(&folder.private.timeline(), &kept.unwrap_or_default());
        }
    }
}

pub fn stored_timeline(folder: &RunFolder) -> crate::Result<Timeline> {
    let bytes = folder.journal().metadata().map_or(0, |journal| journal.len());
    if let Some((_, timeline)) = json_file::read(&folder.private.timeline())
        .ok()
        .flatten()
        .filter(|(size, _): &(u64, _)| *size == bytes)
    {
        return Ok(timeline);
    }
    let (mut history, mut reader) = (History::new(folder), Reader::open(folder)?);
    while let Some(entry) = reader.next_entry()? {
        history.apply(&entry);
    }
    history.keep_timeline(folder, bytes);
    Ok(history.charting.timeline())
}
