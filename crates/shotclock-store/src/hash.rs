//! The hashes of lines and of files.

use std::fs::File;
use std::io::{self, Read, Write};

use sha2::{Digest, Sha256};

/// A SHA-256 in hexadecimal, as `sha256sum` prints it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hash([u8; 64]);

impl Hash {
    /// What a journal's first line has as its `prev`.
    pub(crate) const START: Self = Self([b'0'; 64]);

    pub fn of(bytes: &[u8]) -> Self {
        Self::from(Sha256::new_with_prefix(bytes))
    }

    /// Hashes at most `max_bytes` of a file.
    pub fn of_file(file: File, max_bytes: u64) -> io::Result<Self> {
        let mut hashing = Hashing::new(io::sink());
        io::copy(&mut io::BufReader::with_capacity(64 << 10, file.take(max_bytes)), &mut hashing)?;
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
pub(crate) struct Hashing<W> {
    sink: W,
    hasher: Sha256,
}

impl<W> Hashing<W> {
    pub fn new(sink: W) -> Self {
        Self { sink, hasher: Sha256::new() }
    }

    pub fn finish(self) -> Hash {
        self.hasher.into()
    }
}

impl<W: Write> Write for Hashing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.sink.write(bytes)?;
        self.hasher.update(&bytes[..count]);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.sink.flush()
    }
}
