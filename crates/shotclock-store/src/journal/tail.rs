//! Reading a journal from any entry on, in time that does not depend on its size.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use memchr::{memchr, memrchr};

use super::head::{LineHead, seq_of};
use crate::error::{At, Result};
use crate::layout::RunFolder;

const PROBE_BYTES: u64 = 4096;

/// A place between two lines. It holds no buffer, so thousands can wait at once.
#[derive(Debug)]
pub struct Tail {
    file: File,
    path: PathBuf,
    offset: u64,
    /// Where the line ends that [`Self::read_in_pieces`] is in the middle of.
    long_line_end: u64,
}

impl Tail {
    /// Just after the entry numbered `seq`, or after the last whole one if there are not that many.
    pub fn after(folder: &RunFolder, seq: u64) -> Result<Self> {
        let path = folder.journal();
        let mut tail = Self { file: File::open(&path).at("open", &path)?, path, offset: 0, long_line_end: 0 };
        // A torn line is no part of the search.
        let mut end = tail.start_of_line_at(tail.file.metadata().at("read", &tail.path)?.len())?;
        while tail.offset < end {
            let start = tail.start_of_line_at(tail.offset.midpoint(end))?;
            if seq_of(&tail.bytes(start, LineHead::MAX_BYTES)?).is_some_and(|found| found > seq) {
                end = start;
            } else {
                tail.offset = tail.end_of_line_at(start)?.unwrap_or(end);
            }
        }
        Ok(tail)
    }

    /// The next whole lines: about `max_bytes` bytes of them, but at least one if there is one.
    pub fn read(&mut self, max_bytes: u64) -> Result<Vec<u8>> {
        let lines = self.lines_from(self.offset, max_bytes)?;
        self.offset += lines.len() as u64;
        Ok(lines)
    }

    /// At most `max_bytes` bytes: whole lines, or else a piece of a longer line that is known to be whole.
    pub fn read_in_pieces(&mut self, max_bytes: u64) -> Result<Vec<u8>> {
        let mut bytes = self.bytes(self.offset, max_bytes)?;
        if self.offset >= self.long_line_end {
            self.long_line_end = match memrchr(b'\n', &bytes) {
                Some(newline) => self.offset + newline as u64 + 1,
                None if (bytes.len() as u64) < max_bytes => self.offset,
                None => self.end_of_line_at(self.offset + bytes.len() as u64)?.unwrap_or(self.offset),
            };
        }
        bytes.truncate((self.long_line_end - self.offset) as usize);
        self.offset += bytes.len() as u64;
        Ok(bytes)
    }

    fn end_of_line_at(&self, mut offset: u64) -> Result<Option<u64>> {
        loop {
            let bytes = self.bytes(offset, 4 * PROBE_BYTES)?;
            match memchr(b'\n', &bytes) {
                None if !bytes.is_empty() => offset += bytes.len() as u64,
                newline => return Ok(newline.map(|newline| offset + newline as u64 + 1)),
            }
        }
    }

    /// Whether the file has grown past this place.
    pub fn has_more(&self) -> bool {
        self.file.metadata().is_ok_and(|found| found.len() > self.offset)
    }

    /// About `max_bytes` bytes of the lines before this place, and at least one if there is one.
    pub fn look_back(&self, max_bytes: u64) -> Result<Vec<u8>> {
        let start = self.start_of_line_at(self.offset.saturating_sub(max_bytes.max(1)))?;
        self.bytes(start, self.offset - start)
    }

    /// The first `max_bytes` bytes of the line before this place.
    pub fn head_of_last_line(&self, max_bytes: u64) -> Result<Vec<u8>> {
        let start = self.start_of_line_at(self.offset.saturating_sub(1))?;
        self.bytes(start, max_bytes.min(self.offset - start))
    }

    fn lines_from(&self, start: u64, max_bytes: u64) -> Result<Vec<u8>> {
        let mut size = max_bytes.max(PROBE_BYTES);
        loop {
            let mut bytes = self.bytes(start, size)?;
            let within = bytes.len().min(max_bytes as usize);
            let end = memrchr(b'\n', &bytes[..within]).or_else(|| memchr(b'\n', &bytes));
            if end.is_some() || (bytes.len() as u64) < size {
                bytes.truncate(end.map_or(0, |end| end + 1));
                return Ok(bytes);
            }
            size *= 2;
        }
    }

    fn start_of_line_at(&self, mut offset: u64) -> Result<u64> {
        while offset > 0 {
            let from = offset.saturating_sub(4 * PROBE_BYTES);
            if let Some(newline) = memrchr(b'\n', &self.bytes(from, offset - from)?) {
                return Ok(from + newline as u64 + 1);
            }
            offset = from;
        }
        Ok(0)
    }

    /// Reads `count` bytes, or fewer at the file's end.
    fn bytes(&self, start: u64, count: u64) -> Result<Vec<u8>> {
        let available = self.file.metadata().at("read", &self.path)?.len().saturating_sub(start);
        let mut bytes = vec![0; count.min(available) as usize];
        let read = self.file.read_at(&mut bytes, start).at("read", &self.path)?;
        bytes.truncate(read);
        Ok(bytes)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// All that `read` gives before it first gives nothing.
    fn drain(mut read: impl FnMut() -> Result<Vec<u8>>) -> Vec<Vec<u8>> {
        let mut pieces = Vec::new();
        loop {
            let piece = read().unwrap();
            if piece.is_empty() {
                return pieces;
            }
            pieces.push(piece);
        }
    }

    #[test]
    fn a_short_line_is_never_read_in_pieces_while_it_is_being_written() {
        let dir = tempfile::tempdir().unwrap();
        let folder = RunFolder { id: "a".into(), dir: dir.path().into(), private: Default::default() };
        let mut file = File::create(folder.journal()).unwrap();
        let mut tail = Tail::after(&folder, 0).unwrap();
        let writer = std::thread::spawn(move || {
            for byte in b"ab\n".repeat(50_000) {
                file.write_all(&[byte]).unwrap();
            }
        });
        while !writer.is_finished() {
            let piece = tail.read_in_pieces(100).unwrap();
            assert!(piece.is_empty() || piece.ends_with(b"\n"), "{piece:?}");
        }
        writer.join().unwrap();
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(7), ..ProptestConfig::default() })]

        #[test]
        fn any_place_is_found_and_a_torn_line_is_never_read(
            sizes in prop::collection::vec(prop_oneof![0..50_usize, 4000..40_000_usize], 0..12),
            seq in 0..14_usize,
            max_bytes in 0..50_000_u64,
        ) {
            let dir = tempfile::tempdir().unwrap();
            let folder = RunFolder { id: "a".into(), dir: dir.path().into(), private: Default::default() };
            let line = |(size, seq): (&usize, u64)| format!("{{\"seq\":{seq},\"text\":\"{}\"}}\n", "x".repeat(*size));
            let lines: Vec<_> = sizes.iter().zip(1..).map(line).collect();
            std::fs::write(folder.journal(), lines.concat() + "{\"seq\":1,\"torn").unwrap();

            let mut tail = Tail::after(&folder, seq as u64).unwrap();
            let seq = seq.min(lines.len());
            prop_assert_eq!(seq_of(&tail.head_of_last_line(32).unwrap()).unwrap_or(0), seq as u64);
            let mut piecewise = Tail::after(&folder, seq as u64).unwrap();
            let pieces = drain(|| piecewise.read_in_pieces(max_bytes + 100));
            prop_assert!(pieces.concat() == lines[seq..].concat().as_bytes());
            prop_assert!(pieces.iter().all(|piece| piece.len() as u64 <= max_bytes + 100));
            prop_assert_eq!(tail.look_back(u64::MAX).unwrap(), lines[..seq].concat().into_bytes());
            let rest = drain(|| tail.read(max_bytes));
            prop_assert_eq!(rest.concat(), lines[seq..].concat().into_bytes());
        }
    }
}
