//! A service's latest output, in a file of bounded size that the agent may read.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use shotclock_store::open_regular;

/// A file that would grow past this loses its older half.
const MAX_BYTES: usize = 1 << 20;

pub(super) struct Log(File);

impl Log {
    pub fn create(folder: &Path, service: &str) -> io::Result<Self> {
        let path = path_of(folder, service);
        File::options().read(true).append(true).create_new(true).open(path).map(Self)
    }

    /// Output that cannot be written is lost, since the service must not wait for its log.
    pub fn write(&self, bytes: &[u8]) {
        _ = self.make_room_for(bytes.len()).and_then(|()| (&self.0).write_all(bytes));
    }

    /// Adds words of the runner's.
    pub fn note(&self, text: &str) {
        self.write(format!("[shotclock] {}\n", text.trim_end()).as_bytes());
    }

    fn make_room_for(&self, count: usize) -> io::Result<()> {
        let size = self.0.metadata()?.len();
        if size + count as u64 <= MAX_BYTES as u64 {
            return Ok(());
        }
        let mut newer = vec![0; MAX_BYTES / 2];
        let read = self.0.read_at(&mut newer, size.saturating_sub(MAX_BYTES as u64 / 2))?;
        // A cut within a line could leave half of a secret, which redaction would not know.
        let start = newer[..read].iter().position(|byte| *byte == b'\n').map_or(0, |end| end + 1);
        self.0.set_len(0)?;
        (&self.0).write_all(&newer[start..read])
    }
}

/// What the log holds, unredacted. It is empty if something in the sandbox has spoilt the file.
pub(crate) fn read_log(folder: &Path, service: &str) -> String {
    let mut bytes = Vec::new();
    if let Ok(file) = open_regular(&path_of(folder, service)) {
        _ = file.take(MAX_BYTES as u64).read_to_end(&mut bytes);
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

fn path_of(folder: &Path, service: &str) -> PathBuf {
    folder.join(format!("{service}.log"))
}
