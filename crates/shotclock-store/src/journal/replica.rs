//! The journal of a run that is going on elsewhere. Its lines arrive chained, and are kept byte for byte.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use shotclock_core::journal::{Entry, Event};

use crate::journal::take_file;
use crate::{At, Error, Journal, Result, RunFolder, Tip, lines_of, seq_of, stays_inside};

/// Holds the journal's lock, as a runner would.
#[derive(Debug)]
pub struct Replica {
    file: File,
    folder: RunFolder,
    tip: Tip,
}

impl Replica {
    /// Shows each entry to `visit`. `None` if something else holds the journal.
    pub fn open(folder: &RunFolder, visit: impl FnMut(&Entry)) -> Result<Option<Self>> {
        Ok(take_file(folder, visit)?.map(|(file, tip)| Self { file, folder: folder.clone(), tip }))
    }

    pub fn tip(&self) -> Tip {
        self.tip
    }

    /// Puts those of `lines` that are new on the disk, and returns their entries. If one does not follow
    /// from the one before it, none is added.
    pub fn append(&mut self, lines: &[u8]) -> Result<Vec<Entry>> {
        let known = lines_of(lines).take_while(|line| seq_of(line).is_some_and(|seq| seq <= self.tip.lines));
        let lines = &lines[known.map(<[u8]>::len).sum()..];
        let (mut tip, mut entries) = (self.tip, Vec::new());
        for line in lines_of(lines) {
            let entry = serde_json::from_slice(line)
                .ok()
                .filter(|entry| tip.is_followed_by(line) && speaks_for_this_run(entry));
            entries.push(entry.ok_or(Error::Diverged { line: tip.lines + 1 })?);
            tip.pass(line);
        }
        if tip != self.tip {
            self.folder.forget_result()?;
            let whole = &lines[..(tip.bytes - self.tip.bytes) as usize];
            let written = self.file.write_all_at(whole, self.tip.bytes).and_then(|()| self.file.sync_data());
            written
                .inspect_err(|_| _ = self.file.set_len(self.tip.bytes))
                .at("write", &self.folder.journal())?;
            self.tip = tip;
        }
        Ok(entries)
    }

    /// Adds an event of our own, after which the original's lines no longer follow.
    pub fn note(&mut self, time: jiff::Timestamp, event: Event) -> Result<Entry> {
        let (mut journal, mut noted) = (Journal::reopen(&self.folder, self.tip), None);
        journal.push(time, event);
        journal.flush(&mut |entries| noted = entries.last().cloned())?;
        journal.sync()?;
        self.tip = journal.tip();
        noted.ok_or(io::ErrorKind::WriteZero).at("write", &self.folder.journal())
    }
}

fn speaks_for_this_run(entry: &Entry) -> bool {
    match &entry.event {
        Event::RunStarted(_) => false,
        Event::Files { under, files } => {
            under.iter().chain(files.keys()).all(|name| stays_inside(name.as_ref()))
        }
        _ => true,
    }
}
