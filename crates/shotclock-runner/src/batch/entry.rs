//! The stored job of each item. They are read one at a time, so a batch's memory does not grow with them.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};

use serde::{Deserialize, Serialize};
use shotclock_core::batch::{Item, Lane};
use shotclock_core::job::Draft;
use shotclock_store::{At, Result, RoundFolder};

use crate::offline::queue::SentFile;

/// One line of a round's `items.jsonl`.
#[derive(Serialize, Deserialize)]
pub(super) struct Entry {
    pub head: Head,
    pub item: Item,
    pub draft: Draft,
    /// Those of its files that the other items lack.
    pub files: Vec<SentFile>,
}

/// What the batch's machine needs of an item.
#[derive(Serialize, Deserialize)]
pub(super) struct Head {
    pub number: u32,
    /// The number of its last run before this round, or 0.
    pub earlier_runs: u32,
    pub lane: Lane,
}

/// Calls `visit` with each item's head, and the offset of its line.
pub(super) fn each_head(round: &RoundFolder, mut visit: impl FnMut(Head, u64)) -> Result<()> {
    #[derive(Deserialize)]
    struct OnlyTheHead {
        head: Head,
    }

    let path = round.items();
    let mut offset = 0;
    for line in BufReader::new(File::open(&path).at("read", &path)?).split(b'\n') {
        let line = line.at("read", &path)?;
        let OnlyTheHead { head } = serde_json::from_slice(&line).at("read", &path)?;
        visit(head, offset);
        offset += line.len() as u64 + 1;
    }
    Ok(())
}

pub(super) fn read_at(round: &RoundFolder, offset: u64) -> Result<Entry> {
    let path = round.items();
    let mut file = File::open(&path).at("read", &path)?;
    file.seek(SeekFrom::Start(offset)).at("read", &path)?;
    let mut line = Vec::new();
    BufReader::new(file).read_until(b'\n', &mut line).at("read", &path)?;
    serde_json::from_slice(&line).at("read", &path)
}

/// An item's own files, and those of all items that it has none in the place of.
pub(super) fn with_shared(own: &[SentFile], shared: &[SentFile]) -> Vec<SentFile> {
    let kept = shared.iter().filter(|file| own.iter().all(|own| own.path != file.path));
    own.iter().chain(kept).cloned().collect()
}
