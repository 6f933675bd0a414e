//! The journal of a run that is going on elsewhere. Its lines arrive chained, and are kept byte for byte.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use jiff::Timestamp;
use shotclock_core::journal::{Entry, Event};

use super::access::WriteAccess;
use super::head::{Tip, seq_of};
use super::reader::lines_of;
use super::release::later_release;
use super::writer::Journal;
use crate::error::{At, Error, Result};
use crate::files::{stays_inside, write_durably};
use crate::layout::{Claim, RunFolder};

/// The writer of a copy's journal. It holds the lock, as a runner would.
#[derive(Debug)]
pub struct Replica {
    file: File,
    folder: RunFolder,
    tip: Tip,
}

impl Claim {
    /// Makes the folder for the copy of a run that is going on elsewhere.
    pub fn create_copy(self, job: &str, first_line: &str) -> Result<()> {
        parse_next(&self.folder, Tip::START, first_line.as_bytes())?;
        self.publish(job, |draft| write_durably(&draft.journal(), first_line.as_bytes()))
    }
}

impl Replica {
    /// Shows each entry to `visit`. `None` if something else holds the journal.
    pub fn open(folder: &RunFolder, visit: impl FnMut(&Entry)) -> Result<Option<Self>> {
        let Some(WriteAccess { file, tip }) = WriteAccess::lock(folder, visit)? else { return Ok(None) };
        Ok(Some(Self { file, folder: folder.clone(), tip }))
    }

    pub fn tip(&self) -> Tip {
        self.tip
    }

    /// Puts those of `lines` that are new on the disk, and returns their entries. If one does not follow
    /// from the one before it, none is added.
    pub fn append(&mut self, lines: &[u8]) -> Result<Vec<Entry>> {
        let known = lines_of(lines).take_while(|line| seq_of(line).is_some_and(|seq| seq <= self.tip.lines));
        let lines = &lines[known.map(<[u8]>::len).sum()..];
        let mut tip = self.tip;
        let mut entries = Vec::new();
        for line in lines_of(lines) {
            let entry = parse_next(&self.folder, tip, line)?;
            if !speaks_for_this_run(&entry.event) {
                return Err(Error::Diverged { line: entry.seq });
            }
            entries.push(entry);
            tip.pass(line);
        }
        if tip != self.tip {
            self.folder.forget_result()?;
            self.write(&lines[..(tip.bytes - self.tip.bytes) as usize])
                .at("write", &self.folder.journal())?;
            self.tip = tip;
        }
        Ok(entries)
    }

    fn write(&self, lines: &[u8]) -> io::Result<()> {
        let written = self.file.write_all_at(lines, self.tip.bytes).and_then(|()| self.file.sync_data());
        if written.is_err() {
            _ = self.file.set_len(self.tip.bytes);
        }
        written
    }

    /// Adds an event of the server's own, after which the original's lines no longer follow.
    pub fn note(&mut self, time: Timestamp, event: Event) -> Result<Entry> {
        let path = self.folder.journal();
        let access = WriteAccess { file: self.file.try_clone().at("open", &path)?, tip: self.tip };
        let mut journal = Journal::without_secrets(access, &self.folder);
        let entry = journal.append_durably(time, event)?;
        self.tip = journal.tip();
        Ok(entry)
    }
}

/// Parses a line that must follow `tip`, and that this release must understand in full.
fn parse_next(folder: &RunFolder, tip: Tip, line: &[u8]) -> Result<Entry> {
    let entry = match Entry::parse(line) {
        Ok(entry) if tip.is_followed_by(line) => entry,
        _ => return Err(Error::Diverged { line: tip.lines + 1 }),
    };
    match later_release(&entry, line) {
        Some(sign) => Err(Error::LaterRelease { run: folder.id.clone(), sign }),
        None => Ok(entry),
    }
}

/// A second start would make the copy pass for another run, and a file's name could lead out of its folder.
fn speaks_for_this_run(event: &Event) -> bool {
    match event {
        Event::RunStarted(_) => false,
        Event::Files { under, files } => {
            under.iter().chain(files.keys()).all(|name| stays_inside(name.as_ref()))
        }
        _ => true,
    }
}
