//! A service's latest output, in a file of bounded size that the agent may read.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use shotclock_core::text::GAP;
use shotclock_store::open_regular;

/// A file that would grow past this loses its older half.
const MAX_BYTES: usize = 1 << 20;

pub(super) struct Log {
    file: File,
    failure: PathBuf,
}

impl Log {
    pub fn create(folder: &Path, service: &str) -> io::Result<Self> {
        let path = path_of(folder, service);
        let file = File::options().read(true).append(true).create_new(true).open(path)?;
        Ok(Self { file, failure: failure_path(folder, service) })
    }

    /// Output that cannot be written is lost, since the service must not wait for its log.
    pub fn write(&self, bytes: &[u8]) {
        _ = self.make_room_for(bytes.len()).and_then(|()| (&self.file).write_all(bytes));
    }

    /// Adds words of the runner's.
    pub fn note(&self, text: &str) {
        self.write(format!("[shotclock] {}\n", text.trim_end()).as_bytes());
    }

    /// Tells the runner that the service has failed while its program was running.
    pub fn note_failure(&self, how: &str) {
        _ = std::fs::write(&self.failure, how);
    }

    fn make_room_for(&self, count: usize) -> io::Result<()> {
        let size = self.file.metadata()?.len();
        if size + count as u64 <= MAX_BYTES as u64 {
            return Ok(());
        }
        let mut newer = vec![0; MAX_BYTES / 2];
        let read = self.file.read_at(&mut newer, size.saturating_sub(MAX_BYTES as u64 / 2))?;
        self.file.set_len(0)?;
        // The cut may leave half of a secret, which redaction knows only after this mark.
        (&self.file).write_all(&[GAP.as_bytes(), &newer[start_of_a_line(&newer[..read])..read]].concat())
    }
}

/// Where the first whole line begins, or 0 if there is none.
fn start_of_a_line(bytes: &[u8]) -> usize {
    bytes.iter().position(|byte| *byte == b'\n').map_or(0, |end| end + 1)
}

/// What the log holds, unredacted.
pub(crate) fn read_log(folder: &Path, service: &str) -> String {
    read_text(&path_of(folder, service))
}

/// How the service has failed while its program was running, if it has.
pub(crate) fn read_failure(folder: &Path, service: &str) -> Option<String> {
    Some(read_text(&failure_path(folder, service))).filter(|how| !how.is_empty())
}

/// It is empty if something in the sandbox has spoilt the file.
fn read_text(path: &Path) -> String {
    let mut bytes = Vec::new();
    if let Ok(file) = open_regular(path) {
        _ = file.take(MAX_BYTES as u64).read_to_end(&mut bytes);
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

fn path_of(folder: &Path, service: &str) -> PathBuf {
    folder.join(format!("{service}.log"))
}

fn failure_path(folder: &Path, service: &str) -> PathBuf {
    folder.join(format!(".{service}.failed"))
}
