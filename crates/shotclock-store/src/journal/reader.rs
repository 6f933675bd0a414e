//! Reading `events.jsonl`, also while it grows and after a crash has torn its last line.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use shotclock_core::journal::{Entry, Event};

use super::head::{Tip, seq_of};
use super::release::later_release;
use crate::error::{At, AuditError, LaterRelease, Result};
use crate::hash::Hash;
use crate::layout::RunFolder;

/// Reads a journal from its first line on.
#[derive(Debug)]
pub struct Reader {
    file: BufReader<File>,
    path: PathBuf,
    line: Vec<u8>,
    /// The last line that was whole.
    last: Vec<u8>,
    bytes: u64,
    lines: u64,
    later_release: Option<LaterRelease>,
    has_unknown_since_rest: bool,
}

impl Reader {
    pub fn open(folder: &RunFolder) -> Result<Self> {
        let path = folder.journal();
        let file = BufReader::with_capacity(128 << 10, File::open(&path).at("open", &path)?);
        Ok(Self {
            file,
            path,
            line: Vec::new(),
            last: Vec::new(),
            bytes: 0,
            lines: 0,
            later_release: None,
            has_unknown_since_rest: false,
        })
    }

    /// The next whole line, with its newline. After `None`, a later call sees what has been added.
    pub fn next_line(&mut self) -> Result<Option<&[u8]>> {
        self.line.clear();
        self.file.read_until(b'\n', &mut self.line).at("read", &self.path)?;
        if !self.line.ends_with(b"\n") {
            // A torn line may be finished, or replaced.
            self.file.seek(SeekFrom::Start(self.bytes)).at("read", &self.path)?;
            return Ok(None);
        }
        self.bytes += self.line.len() as u64;
        self.lines += 1;
        std::mem::swap(&mut self.line, &mut self.last);
        Ok(Some(&self.last))
    }

    /// The next entry. A damaged line is an error that names it.
    pub fn next_entry(&mut self) -> Result<Option<Entry>> {
        if self.next_line()?.is_none() {
            return Ok(None);
        }
        self.parse_last().map(Some)
    }

    /// [`Self::next_entry`], which also checks that the line follows from the one before it.
    pub(crate) fn next_chained_entry(&mut self) -> std::result::Result<Option<Entry>, AuditError> {
        if !self.advance_along_chain()? {
            return Ok(None);
        }
        Ok(Some(self.parse_last()?))
    }

    /// Returns whether there was another line.
    fn advance_along_chain(&mut self) -> std::result::Result<bool, AuditError> {
        let tip = self.tip();
        match self.next_line()? {
            Some(line) if tip.is_followed_by(line) => Ok(true),
            Some(_) => Err(AuditError::BrokenChain { line: tip.lines + 1 }),
            None => Ok(false),
        }
    }

    fn parse_last(&mut self) -> Result<Entry> {
        let entry = parse(&self.last, self.lines, &self.path)?;
        if self.later_release.is_none() {
            self.later_release = later_release(&entry, &self.last);
        }
        if entry.event.brings_to_rest() {
            self.has_unknown_since_rest = false;
        } else if matches!(entry.event, Event::Unknown) {
            self.has_unknown_since_rest = true;
        }
        Ok(entry)
    }

    /// Reads to the end, also past damaged lines. Returns whether the journal has one, or lacks its start.
    pub(crate) fn scan_for_damage(&mut self) -> Result<bool> {
        let mut is_damaged = false;
        while self.next_line()?.is_some() {
            is_damaged |= match self.parse_last() {
                Ok(entry) => self.lines == 1 && !matches!(entry.event, Event::RunStarted(_) | Event::Unknown),
                Err(_) => true,
            };
        }
        Ok(is_damaged || self.lines == 0)
    }

    /// Whether an unknown event follows the last one that ended, parked or queued the run.
    pub(crate) fn has_unknown_since_rest(&self) -> bool {
        self.has_unknown_since_rest
    }

    pub(crate) fn last_line(&self) -> &[u8] {
        &self.last
    }

    /// What has shown, in the entries so far, that a later release wrote to this journal.
    pub(crate) fn later_release(&self) -> Option<&LaterRelease> {
        self.later_release.as_ref()
    }

    /// How far this has read.
    pub(crate) fn tip(&self) -> Tip {
        if self.lines == 0 {
            return Tip::START;
        }
        Tip { lines: self.lines, bytes: self.bytes, head: Hash::of(&self.last) }
    }
}

/// Follows the chain over every whole line, and parses none.
pub(crate) fn chain_tip(folder: &RunFolder) -> std::result::Result<Tip, AuditError> {
    let mut reader = Reader::open(folder)?;
    while reader.advance_along_chain()? {}
    Ok(reader.tip())
}

/// Each of several whole lines, with its newline.
pub fn lines_of(lines: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    memchr::memchr_iter(b'\n', lines).map(move |end| {
        let line = &lines[start..=end];
        start = end + 1;
        line
    })
}

/// The entry of each of several whole lines. A damaged line is an error that names it.
pub fn entries_of(lines: &[u8]) -> impl Iterator<Item = Result<Entry>> {
    // A damaged line may have lost its own number, so numbers are counted from the first line that has one.
    let first = lines_of(lines).zip(0..).find_map(|(line, index)| seq_of(line)?.checked_sub(index));
    lines_of(lines).zip(0..).map(move |(line, index)| {
        parse(line, first.unwrap_or(1).saturating_add(index), Path::new(RunFolder::JOURNAL))
    })
}

/// A line that no release would write.
#[derive(Debug, thiserror::Error)]
#[error("line {number} is damaged")]
struct DamagedLine {
    number: u64,
    #[source]
    cause: serde_json::Error,
}

fn parse(line: &[u8], number: u64, path: &Path) -> Result<Entry> {
    let damaged = |cause| io::Error::new(io::ErrorKind::InvalidData, DamagedLine { number, cause });
    Entry::parse(line).map_err(damaged).at("read", path)
}
