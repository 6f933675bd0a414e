//! Writing `events.jsonl`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rustix::fs::{Advice, FallocateFlags, fadvise, fallocate};
use shotclock_core::event::{Entry, Event};

use crate::{At, Reader, Result, RunFolder};

/// Text is merged into one entry up to this size.
const MERGED_TEXT_BYTES: usize = 32 << 10;
const RESERVE_BYTES: u64 = 256 << 10;
/// The disk is kept this close behind, so that a sync never has much to wait for.
const WRITE_BEHIND_BYTES: u64 = 8 << 20;

/// An append-only journal. Entries are pushed, and then flushed together.
#[derive(Debug)]
pub struct Journal {
    file: io::Result<File>,
    path: PathBuf,
    reserve: PathBuf,
    /// What is in the file.
    bytes: u64,
    seq: u64,
    written_behind: u64,
    pending: Vec<Entry>,
    buffer: Vec<u8>,
    needs_sync: bool,
    /// A write has failed. From then on only what is needed to end the run is kept.
    is_full: bool,
}

impl Journal {
    /// Creates the file at `path`, from where it will be moved into `folder`, and locks it.
    pub(crate) fn create(path: &Path, folder: &RunFolder) -> Result<Self> {
        let file = File::create_new(path).at("create", path)?;
        file.lock().at("lock", path)?;
        Ok(Self::new(Ok(file), folder, 0, 0))
    }

    /// Carries on after the last whole line that `reader` has read.
    pub(crate) fn reopen(folder: &RunFolder, reader: &Reader) -> Self {
        let file = File::options().write(true).open(folder.journal());
        Self::new(
            file.and_then(|file| file.set_len(reader.bytes()).map(|()| file)),
            folder,
            reader.bytes(),
            reader.lines(),
        )
    }

    fn new(file: io::Result<File>, folder: &RunFolder, bytes: u64, seq: u64) -> Self {
        let (path, reserve, pending, buffer) = (folder.journal(), folder.reserve(), Vec::new(), Vec::new());
        Self {
            file,
            path,
            reserve,
            bytes,
            seq,
            written_behind: bytes,
            pending,
            buffer,
            needs_sync: false,
            is_full: false,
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

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn push(&mut self, time: Timestamp, event: Event) {
        if let (Some((text, parent)), Event::Text { text: more, parent: speaker }) =
            (self.open_text(), &event)
            && parent == speaker
        {
            return text.push_str(more);
        }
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

    /// As [`Self::flush`], but keeps back text that more may join. Returns since when it has waited.
    pub fn flush_finished(&mut self, written: &mut dyn FnMut(&[Entry])) -> Result<Option<Timestamp>> {
        let open = if self.open_text().is_some() { self.pending.pop() } else { None };
        let flushed = self.flush(written);
        self.pending.extend(open);
        flushed.map(|()| self.pending.first().map(|entry| entry.time))
    }

    /// Writes the pending entries, and then shows them to `written`.
    ///
    /// After a failure the file still ends with a whole line, and `written` still sees the entries that
    /// are needed to end the run.
    pub fn flush(&mut self, written: &mut dyn FnMut(&[Entry])) -> Result<()> {
        if self.pending.is_empty() {
            return Ok(());
        }
        let result = self.write_pending();
        if result.is_err() && !std::mem::replace(&mut self.is_full, true) {
            self.release_space();
            _ = self.write_pending();
        }
        written(&self.pending);
        self.pending.clear();
        result.at("write", &self.path)
    }

    fn write_pending(&mut self) -> io::Result<()> {
        if self.is_full {
            self.pending.retain(|entry| !is_bulk(&entry.event));
        }
        self.buffer.clear();
        let mut stamp = (None, String::new());
        for (entry, seq) in self.pending.iter_mut().zip(self.seq + 1..) {
            entry.seq = seq;
            if stamp.0.replace(entry.time) != Some(entry.time) {
                stamp.1 = format!(",\"time\":\"{:.3}\"", entry.time);
            }
            write!(self.buffer, "{{\"seq\":{seq}")?;
            self.buffer.extend_from_slice(stamp.1.as_bytes());
            // The event's own opening brace becomes the comma that joins it on.
            let joint = self.buffer.len();
            serde_json::to_writer(&mut self.buffer, &entry.event)?;
            self.buffer[joint] = b',';
            self.buffer.push(b'\n');
        }
        let file = self.file.as_ref().map_err(io::Error::kind)?;
        file.write_all_at(&self.buffer, self.bytes).inspect_err(|_| _ = file.set_len(self.bytes))?;
        self.bytes += self.buffer.len() as u64;
        self.seq += self.pending.len() as u64;
        if self.bytes - self.written_behind >= WRITE_BEHIND_BYTES {
            // Starts the write-back of dirty pages without waiting for it.
            _ = fadvise(
                file,
                std::mem::replace(&mut self.written_behind, self.bytes),
                None,
                Advice::DontNeed,
            );
        }
        Ok(())
    }

    /// Waits for the disk, if a decision has been written since the last time.
    pub fn sync(&mut self) -> Result<()> {
        match &self.file {
            Ok(file) if std::mem::take(&mut self.needs_sync) => file.sync_data().at("sync", &self.path),
            _ => Ok(()),
        }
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
