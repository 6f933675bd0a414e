//! Reading the text files that people write.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// Room for the largest prompt and the job around it.
pub const MAX_JOB_BYTES: usize = 20 << 20;

/// Why bytes are not a text file. It reaches callers inside an [`io::Error`].
#[derive(Debug, thiserror::Error)]
enum TextError {
    #[error("it is larger than the limit of {} MiB", max_bytes >> 20)]
    TooLarge { max_bytes: usize },
    #[error("it is not UTF-8 text; save it as UTF-8")]
    NotText,
}

/// [`read_from`] the file at `path`.
pub fn read(path: &Path, max_bytes: usize) -> io::Result<String> {
    read_from(File::open(path)?, max_bytes)
}

/// Reads UTF-8, or UTF-16 that has a byte order mark, and turns Windows line endings into `\n`.
pub fn read_from(source: impl Read, max_bytes: usize) -> io::Result<String> {
    let mut bytes = Vec::new();
    source.take(max_bytes as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > max_bytes {
        return Err(io::Error::other(TextError::TooLarge { max_bytes }));
    }
    let (text, _encoding, had_errors) = encoding_rs::UTF_8.decode(&bytes);
    if had_errors || text.contains('\0') {
        return Err(io::Error::other(TextError::NotText));
    }
    Ok(text.replace("\r\n", "\n"))
}
