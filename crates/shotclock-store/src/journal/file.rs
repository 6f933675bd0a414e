//! The journal's file.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;

use rustix::fs::{FallocateFlags, fallocate, fstatvfs};
use shotclock_core::journal::{Entry, Event};

use super::line::LineWriter;
use super::write_behind::WriteBehind;
use crate::{At, Result, RunFolder, Tip};

/// Between multiples of this, the kernel caches a write in one large page, and not in a dozen small ones.
const ALIGNMENT_BYTES: u64 = 256 << 10;
/// A journal that is larger than this gets its space in such steps, which is quicker than a block at a time.
const ALLOCATION_BYTES: u64 = 16 << 20;
const PLENTY_BYTES: u64 = 1 << 30;

#[derive(Debug)]
pub(super) struct ChainedFile {
    file: io::Result<File>,
    path: PathBuf,
    reserve: PathBuf,
    pub tip: Tip,
    /// The file as the last write left it, unless it has ever been found otherwise.
    left_as: Option<Stamp>,
    write_behind: WriteBehind,
    buffer: Vec<u8>,
    /// A write has failed. From then on only what is needed to end the run is kept.
    is_full: bool,
}

/// A file's identity, size and time of last change, which no program can set.
type Stamp = (u64, u64, i64, i64);

fn stamp(found: io::Result<Metadata>) -> Option<Stamp> {
    found.ok().map(|found| (found.ino(), found.len(), found.ctime(), found.ctime_nsec()))
}

impl ChainedFile {
    pub fn new(file: io::Result<File>, folder: &RunFolder, tip: Tip) -> Self {
        Self {
            left_as: file.as_ref().ok().and_then(|file| stamp(file.metadata())),
            file,
            path: folder.journal(),
            reserve: folder.private.reserve(),
            tip,
            write_behind: WriteBehind::after(tip.bytes),
            buffer: Vec::new(),
            is_full: false,
        }
    }

    pub fn seems_untouched(&self) -> bool {
        self.left_as.is_some() && self.left_as == stamp(self.path.symlink_metadata())
    }

    /// Numbers and writes the entries. After a failure the file still ends with a whole line, and `batches`
    /// hold only those that are needed to end the run.
    pub fn append(&mut self, batches: &mut [Vec<Entry>]) -> Result<()> {
        if batches.iter().all(Vec::is_empty) {
            return Ok(());
        }
        let result = self.write(batches);
        if result.is_err() && !std::mem::replace(&mut self.is_full, true) {
            _ = fs::remove_file(&self.reserve);
            _ = self.write(batches);
        }
        result.at("write", &self.path)
    }

    fn write(&mut self, batches: &mut [Vec<Entry>]) -> io::Result<()> {
        if self.is_full {
            batches.iter_mut().for_each(|entries| entries.retain(|entry| !is_bulk(&entry.event)));
        }
        let file = self.file.as_ref().map_err(io::Error::kind)?;
        let was_untouched = self.left_as.take() == stamp(file.metadata());
        let put =
            |bytes: &[u8], at| file.write_all_at(bytes, at).inspect_err(|_| _ = file.set_len(self.tip.bytes));
        let (mut tip, mut reached, mut lines) = (self.tip, self.tip.bytes, LineWriter::default());
        self.buffer.clear();
        for entry in batches.iter_mut().flatten() {
            lines.write(entry, &mut tip, &mut self.buffer)?;
            let aligned = tip.bytes - tip.bytes % ALIGNMENT_BYTES;
            if aligned > reached {
                if aligned / ALLOCATION_BYTES > reached / ALLOCATION_BYTES {
                    allocate_from(file, reached, aligned + ALLOCATION_BYTES);
                }
                put(self.buffer.drain(..(aligned - reached) as usize).as_slice(), reached)?;
                reached = aligned;
            }
        }
        put(&self.buffer, reached)?;
        (self.tip, self.left_as) = (tip, stamp(file.metadata()).filter(|_| was_untouched));
        self.write_behind.keep_up(&self.path, tip.bytes);
        Ok(())
    }

    pub fn sync(&self) -> Result<()> {
        self.file.as_ref().map_or(Ok(()), File::sync_data).at("sync", &self.path)
    }
}

impl Drop for ChainedFile {
    /// Gives back the space past the file's end.
    fn drop(&mut self) {
        if let (Ok(file), ALLOCATION_BYTES..) = (&self.file, self.tip.bytes) {
            _ = file.metadata().and_then(|found| file.set_len(found.len()));
        }
    }
}

/// `end` is where the file ends. Near a full disk, the space is left for the agent and the run's record.
fn allocate_from(file: &File, end: u64, until: u64) {
    let has_plenty =
        fstatvfs(file).is_ok_and(|disk| disk.f_bavail.saturating_mul(disk.f_frsize) > PLENTY_BYTES);
    // One that fails keeps what it got.
    if has_plenty && fallocate(file, FallocateFlags::KEEP_SIZE, end, until - end).is_err() {
        _ = file.set_len(end);
    }
}

fn is_bulk(event: &Event) -> bool {
    matches!(
        event,
        Event::Text { .. }
            | Event::ToolStarted(_)
            | Event::ToolEnded(_)
            | Event::MessageSent { .. }
            | Event::TurnEnded { .. }
    )
}
