//! Reading `events.jsonl`, also while it grows and after a crash has torn its last line.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::PathBuf;

use shotclock_core::journal::Entry;

use crate::{At, Hash, Result, RunFolder, Tip};

#[derive(Debug)]
pub struct Reader {
    file: BufReader<File>,
    path: PathBuf,
    line: Vec<u8>,
    /// The last line that was whole.
    last: Vec<u8>,
    bytes: u64,
    lines: u64,
}

impl Reader {
    pub fn open(folder: &RunFolder) -> Result<Self> {
        let path = folder.journal();
        let file = BufReader::with_capacity(128 << 10, File::open(&path).at("open", &path)?);
        Ok(Self { file, path, line: Vec::new(), last: Vec::new(), bytes: 0, lines: 0 })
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

    /// The next entry. A damaged line is passed over, so that the rest of the run still opens.
    pub fn next_entry(&mut self) -> Result<Option<Entry>> {
        while let Some(line) = self.next_line()? {
            if let Ok(entry) = serde_json::from_slice(line) {
                return Ok(Some(entry));
            }
        }
        Ok(None)
    }

    /// How far this has read.
    pub(crate) fn tip(&self) -> Tip {
        Tip { lines: self.lines, bytes: self.bytes, head: Hash::of(&self.last) }
    }
}
