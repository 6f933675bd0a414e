//! The hash chain. Each line of a journal holds, as `prev`, the SHA-256 of the whole line before it.

use std::fs::File;
use std::io::{self, Read, Write};

use sha2::{Digest, Sha256};

/// A SHA-256 in hexadecimal, as `sha256sum` prints it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hash([u8; 64]);

impl Hash {
    /// What the first line has as its `prev`.
    pub(crate) const START: Self = Self([b'0'; 64]);

    pub fn of(bytes: &[u8]) -> Self {
        Self::from(Sha256::new_with_prefix(bytes))
    }

    /// Of at most `bytes` of a file.
    pub fn of_file(file: File, bytes: u64) -> io::Result<Self> {
        let mut hashing = Hashing::new(io::sink());
        io::copy(&mut io::BufReader::with_capacity(64 << 10, file.take(bytes)), &mut hashing)?;
        Ok(hashing.finish())
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

impl From<Sha256> for Hash {
    fn from(hasher: Sha256) -> Self {
        let mut hex = [0; 64];
        const_hex::encode_to_slice(hasher.finalize(), &mut hex).expect("32 bytes are 64 digits");
        Self(hex)
    }
}

impl std::fmt::Display for Hash {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&String::from_utf8_lossy(&self.0))
    }
}

/// Hashes what is written through it.
pub(crate) struct Hashing<W>(W, Sha256);

impl<W> Hashing<W> {
    pub fn new(sink: W) -> Self {
        Self(sink, Sha256::new())
    }

    pub fn finish(self) -> Hash {
        self.1.into()
    }
}

impl<W: Write> Write for Hashing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect(|count| self.1.update(&bytes[..*count]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Where a journal has got to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tip {
    pub lines: u64,
    pub bytes: u64,
    pub head: Hash,
}

impl Tip {
    pub const START: Self = Self { lines: 0, bytes: 0, head: Hash::START };

    /// Begins the next line. The rest of its fields follow, each after a comma.
    pub(crate) fn open_line(&self, line: &mut Vec<u8>) {
        line.extend_from_slice(b"{\"seq\":");
        _ = serde_json::to_writer(&mut *line, &(self.lines + 1));
        line.extend_from_slice(b",\"prev\":\"");
        line.extend_from_slice(self.head.as_bytes());
        line.push(b'"');
    }

    pub fn is_followed_by(&self, line: &[u8]) -> bool {
        let mut expected = Vec::with_capacity(128);
        self.open_line(&mut expected);
        line.starts_with(&expected)
    }

    /// Moves past a whole line, its newline included.
    pub(crate) fn pass(&mut self, line: &[u8]) {
        *self = Self { lines: self.lines + 1, bytes: self.bytes + line.len() as u64, head: Hash::of(line) };
    }
}
