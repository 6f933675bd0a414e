//! Every fold over a journal that its writer keeps up.

use std::path::PathBuf;

use shotclock_core::event::Entry;
use shotclock_core::past::Past;
use shotclock_core::record::{Fold, Record};
use shotclock_core::timeline::{Charting, Timeline};
use shotclock_store::audit::Manifest;
use shotclock_store::{Reader, RunFolder, Tip, write_atomically};

use crate::json_file;

/// The timeline of a smaller journal is quicker to work out again than to keep.
const QUICK_BYTES: u64 = 256 << 10;

pub struct History {
    pub fold: Fold,
    pub charting: Charting,
    pub(crate) past: Past,
    pub manifest: Manifest,
}

impl History {
    pub fn new(folder: &RunFolder) -> Self {
        let (charting, past, manifest) = Default::default();
        Self { fold: Fold::new(folder.dir.clone()), charting, past, manifest }
    }

    pub fn apply(&mut self, entry: &Entry) {
        self.fold.apply(entry);
        self.charting.apply(entry, self.fold.so_far());
        self.past.apply(entry, self.fold.so_far());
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
            _ = write_atomically(&timeline_file(folder), &kept.unwrap_or_default());
        }
    }
}

/// Holds the size of the journal, and its timeline at that size.
fn timeline_file(folder: &RunFolder) -> PathBuf {
    folder.private.join("timeline.json")
}

pub(crate) fn stored_timeline(folder: &RunFolder) -> shotclock_store::Result<Timeline> {
    let bytes = folder.journal().metadata().map_or(0, |journal| journal.len());
    if let Some((_, timeline)) =
        json_file::read(&timeline_file(folder)).filter(|(size, _): &(u64, _)| *size == bytes)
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
