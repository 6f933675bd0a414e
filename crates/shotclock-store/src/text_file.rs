//! Reading the text files that people write.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// Room for the largest prompt and the job around it.
pub const JOB_BYTES: usize = 20 << 20;

pub fn read(path: &Path, most: usize) -> io::Result<String> {
    read_from(File::open(path)?, most)
}

pub fn read_from(source: impl Read, most: usize) -> io::Result<String> {
    let mut bytes = Vec::new();
    if source.take(most as u64 + 1).read_to_end(&mut bytes)? > most {
        return Err(io::Error::other(format!("it is larger than the limit of {} MiB", most >> 20)));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) if !text.contains('\0') => Ok(text.replace("\r\n", "\n")),
        _ => Err(io::Error::other("it is not UTF-8 text; save it as UTF-8")),
    }
}
