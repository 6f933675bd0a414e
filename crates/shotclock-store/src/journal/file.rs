//! The journal's file.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;

use rustix::fs::{FallocateFlags, fallocate, fstatvfs};
use shotclock_core::journal::{Entry, Event};

use super::head::Tip;
use super::line::LineWriter;
use super::write_behind::WriteBehind;
use crate::error::{At, Result};
use crate::layout::RunFolder;

/// Between multiples of this, the kernel caches a write in one large page, and not in a dozen small ones.
const ALIGNMENT_BYTES: u64 = 256 << 10;
/// A journal that is larger than this gets its space in such steps, which is quicker than a block at a time.
const ALLOCATION_BYTES: u64 = 16 << 20;
/// With less free space than this, none is allocated ahead.
const PLENTY_BYTES: u64 = 1 << 30;

/// Appends entries as chained lines, and always ends in a whole one.
#[derive(Debug)]
pub(super) struct ChainedFile {
    file: File,
    path: PathBuf,
    reserve: PathBuf,
    tip: Tip,
    /// The file as the last write left it, unless it has ever been found otherwise.
    left_as: Option<Stamp>,
    write_behind: WriteBehind,
    buffer: Vec<u8>,
    /// A write has failed. From then on only what is needed to end the run is kept.
    is_full: bool,
    /// The entries that were kept and could not be written. They go ahead of the next ones, so that a record
    /// which was folded from all that was shown agrees with a journal that has its last line.
    backlog: Vec<Entry>,
}

/// A file's identity, size and time of last change, which no program can set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Stamp {
    inode: u64,
    bytes: u64,
    seconds: i64,
    nanoseconds: i64,
}

impl Stamp {
    fn of(found: io::Result<Metadata>) -> Option<Self> {
        let found = found.ok()?;
        Some(Self {
            inode: found.ino(),
            bytes: found.len(),
            seconds: found.ctime(),
            nanoseconds: found.ctime_nsec(),
        })
    }
}

impl ChainedFile {
    pub fn new(file: File, folder: &RunFolder, tip: Tip) -> Self {
        Self {
            left_as: Stamp::of(file.metadata()),
            file,
            path: folder.journal(),
            reserve: folder.private.reserve(),
            tip,
            write_behind: WriteBehind::after(tip.bytes),
            buffer: Vec::new(),
            is_full: false,
            backlog: Vec::new(),
        }
    }

    pub fn tip(&self) -> Tip {
        self.tip
    }

    pub fn has_backlog(&self) -> bool {
        !self.backlog.is_empty()
    }

    pub fn seems_untouched(&self) -> bool {
        self.left_as.is_some() && self.left_as == Stamp::of(self.path.symlink_metadata())
    }

    /// Numbers and writes the entries. After a failure the file still ends with a whole line, and `batches`
    /// hold only those that are needed to end the run.
    pub fn append(&mut self, batches: &mut [Vec<Entry>]) -> Result<()> {
        if batches.iter().all(Vec::is_empty) && !self.has_backlog() {
            return Ok(());
        }
        let Err(error) = self.write(batches) else { return Ok(()) };
        let mut is_written = false;
        if !self.is_full {
            self.is_full = true;
            _ = fs::remove_file(&self.reserve);
            is_written = self.write(batches).is_ok();
        }
        if !is_written {
            self.backlog.extend(batches.iter().flatten().cloned());
        }
        Err(error).at("write", &self.path)
    }

    fn write(&mut self, batches: &mut [Vec<Entry>]) -> io::Result<()> {
        if self.is_full {
            for entries in batches.iter_mut() {
                entries.retain(|entry| !is_bulk(&entry.event));
            }
        }
        let was_untouched = self.left_as.take() == Stamp::of(self.file.metadata());
        match self.write_lines(batches) {
            Ok(tip) => self.tip = tip,
            Err(error) => {
                _ = self.file.set_len(self.tip.bytes);
                return Err(error);
            }
        }
        self.backlog.clear();
        if was_untouched {
            self.left_as = Stamp::of(self.file.metadata());
        }
        self.write_behind.keep_up(&self.path, self.tip.bytes);
        Ok(())
    }

    /// Returns where the file then ends.
    fn write_lines(&mut self, batches: &mut [Vec<Entry>]) -> io::Result<Tip> {
        let mut tip = self.tip;
        let mut written = self.tip.bytes;
        let mut lines = LineWriter::default();
        self.buffer.clear();
        for entry in self.backlog.iter_mut().chain(batches.iter_mut().flatten()) {
            lines.write(entry, &mut tip, &mut self.buffer)?;
            let aligned = tip.bytes - tip.bytes % ALIGNMENT_BYTES;
            if aligned > written {
                if aligned / ALLOCATION_BYTES > written / ALLOCATION_BYTES {
                    allocate_from(&self.file, written, aligned + ALLOCATION_BYTES);
                }
                let piece = self.buffer.drain(..(aligned - written) as usize);
                self.file.write_all_at(piece.as_slice(), written)?;
                written = aligned;
            }
        }
        self.file.write_all_at(&self.buffer, written)?;
        Ok(tip)
    }

    pub fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }
}

impl Drop for ChainedFile {
    /// Gives back the space past the file's end.
    fn drop(&mut self) {
        if self.tip.bytes >= ALLOCATION_BYTES
            && let Ok(found) = self.file.metadata()
        {
            _ = self.file.set_len(found.len());
        }
    }
}

/// Allocates from `end`, where the file ends. Near a full disk, the space is left for the agent and the run's record.
fn allocate_from(file: &File, end: u64, until: u64) {
    let has_plenty =
        fstatvfs(file).is_ok_and(|disk| disk.f_bavail.saturating_mul(disk.f_frsize) > PLENTY_BYTES);
    // An allocation that fails keeps the blocks that it got.
    if has_plenty && fallocate(file, FallocateFlags::KEEP_SIZE, end, until - end).is_err() {
        _ = file.set_len(end);
    }
}

/// Whether a run can end without this event.
fn is_bulk(event: &Event) -> bool {
    matches!(
        event,
        Event::Text { .. }
            | Event::Reasoning { .. }
            | Event::ToolStarted(_)
            | Event::ToolEnded(_)
            | Event::MessageSent { .. }
            | Event::TurnEnded { .. }
    )
}
