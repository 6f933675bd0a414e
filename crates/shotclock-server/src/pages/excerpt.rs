//! As much of one of a run's files as a page shows.

use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use shotclock_core::job::{Draft, Job};
use shotclock_core::text::inert;
use shotclock_store::{RunFolder, text_file};

const MAX_BYTES: u64 = 256 << 10;
const MAX_END_BYTES: u64 = 32 << 10;

pub(super) struct Excerpt {
    pub name: String,
    /// The file has more than the excerpt.
    pub is_cut: bool,
    pub text: String,
}

impl Excerpt {
    /// `None` if the file is missing or empty.
    pub fn start_of(folder: &RunFolder, path: &Path) -> Option<Self> {
        Self::read(folder, path, |_| 0)
    }

    /// A program says last why it has failed.
    pub fn end_of(folder: &RunFolder, path: &Path) -> Option<Self> {
        Self::read(folder, path, |length| length.saturating_sub(MAX_END_BYTES))
    }

    fn read(folder: &RunFolder, path: &Path, offset_in: fn(u64) -> u64) -> Option<Self> {
        let name = folder.name_of(path);
        let mut file = folder.open_file(&name).ok()?;
        let length = file.metadata().ok()?.len();
        file.seek(SeekFrom::Start(offset_in(length))).ok()?;
        let mut bytes = Vec::new();
        file.take(MAX_BYTES).read_to_end(&mut bytes).ok()?;
        let text = inert(String::from_utf8_lossy(&bytes).trim_end());
        (!text.is_empty()).then_some(Self { name, is_cut: (bytes.len() as u64) < length, text })
    }
}

/// The run's redacted job. `None` if it is too large to read for a page, or is a later release's.
pub(super) fn job_of(folder: &RunFolder) -> Option<Job> {
    let text = text_file::read(&folder.job(), text_file::MAX_JOB_BYTES).ok()?;
    Some(Draft::from_file(&folder.job(), text).ok()?.resolve().ok()?.job)
}
