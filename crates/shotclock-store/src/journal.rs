//! Writing `events.jsonl`.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use rustix::fs::{Advice, FallocateFlags, fadvise, fallocate};
use shotclock_core::event::{Entry, Event};

use crate::redact::{Redactor, Speech};
use crate::{At, Result, RunFolder, Tip};

/// Text is merged into one entry up to this size.
const MERGED_TEXT_BYTES: usize = 32 << 10;
const RESERVE_BYTES: u64 = 256 << 10;
/// The disk is kept this close behind, so that a sync never has much to wait for.
const WRITE_BEHIND_BYTES: u64 = 8 << 20;

/// An append-only journal. Entries are pushed, and then redacted, chained and flushed together.
#[derive(Debug)]
pub struct Journal {
    file: io::Result<File>,
    path: PathBuf,
    reserve: PathBuf,
    redactor: Arc<Redactor>,
    speech: Speech,
    /// What is in the file.
    tip: Tip,
    /// The file as the last write left it, unless it has ever been found otherwise.
    left_as: Option<Stamp>,
    written_behind: u64,
    pending: Vec<Entry>,
    redacted: Vec<Entry>,
    buffer: Vec<u8>,
    needs_sync: bool,
    /// A write has failed. From then on only what is needed to end the run is kept.
    is_full: bool,
}

/// A file's identity, size and time of last change, which no program can set.
type Stamp = (u64, u64, i64, i64);

fn stamp(found: io::Result<Metadata>) -> Option<Stamp> {
    found.ok().map(|found| (found.ino(), found.len(), found.ctime(), found.ctime_nsec()))
}

impl Journal {
    /// Creates the file at `path`, from where it will be moved into `folder`, and locks it.
    pub(crate) fn create(path: &Path, folder: &RunFolder, redactor: Arc<Redactor>) -> Result<Self> {
        let file = File::create_new(path).at("create", path)?;
        file.lock().at("lock", path)?;
        Ok(Self { left_as: stamp(file.metadata()), ..Self::new(Ok(file), folder, Tip::START, redactor) })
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
            file,
            path: folder.journal(),
            reserve: folder.reserve(),
            redactor,
            speech: Speech::default(),
            tip,
            left_as: None,
            written_behind: tip.bytes,
            pending: Vec::new(),
            redacted: Vec::new(),
            buffer: Vec::new(),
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

    pub fn tip(&self) -> Tip {
        self.tip
    }

    /// Whether the file system says that nothing else has ever written to the file, or replaced it.
    pub fn seems_untouched(&self) -> bool {
        self.left_as.is_some() && self.left_as == stamp(self.path.symlink_metadata())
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
        for Entry { seq, time, event } in self.pending.drain(..) {
            self.speech.redact(&self.redactor, event, |event| self.redacted.push(Entry { seq, time, event }));
        }
        let result = self.write_redacted();
        if result.is_err() && !std::mem::replace(&mut self.is_full, true) {
            self.release_space();
            _ = self.write_redacted();
        }
        written(&self.redacted);
        self.redacted.clear();
        result.at("write", &self.path)
    }

    fn write_redacted(&mut self) -> io::Result<()> {
        if self.is_full {
            self.redacted.retain(|entry| !is_bulk(&entry.event));
        }
        self.buffer.clear();
        let (mut tip, mut time) = (self.tip, (None, String::new()));
        for entry in &mut self.redacted {
            if time.0.replace(entry.time) != Some(entry.time) {
                time.1 = format!(",\"time\":\"{:.3}\"", entry.time);
            }
            let start = self.buffer.len();
            tip.open_line(&mut self.buffer);
            self.buffer.extend_from_slice(time.1.as_bytes());
            // The event's own opening brace becomes the comma that joins it on.
            let joint = self.buffer.len();
            serde_json::to_writer(&mut self.buffer, &entry.event)?;
            self.buffer[joint] = b',';
            self.buffer.push(b'\n');
            tip.pass(&self.buffer[start..]);
            entry.seq = tip.lines;
        }
        let file = self.file.as_ref().map_err(io::Error::kind)?;
        let was_untouched = self.left_as.take() == stamp(file.metadata());
        file.write_all_at(&self.buffer, self.tip.bytes).inspect_err(|_| _ = file.set_len(self.tip.bytes))?;
        (self.tip, self.left_as) = (tip, stamp(file.metadata()).filter(|_| was_untouched));
        if tip.bytes - self.written_behind >= WRITE_BEHIND_BYTES {
            // Starts the write-back of dirty pages without waiting for it.
            _ = fadvise(file, std::mem::replace(&mut self.written_behind, tip.bytes), None, Advice::DontNeed);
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
