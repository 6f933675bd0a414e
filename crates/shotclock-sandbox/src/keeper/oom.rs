//! Making a tree the kernel's first choice when the machine runs out of memory.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;

const FIRST_CHOICE: &[u8] = b"1000";

/// The keeper's own raised score, which its children inherit. Dropping this puts the keeper's back.
///
/// A child cannot raise its own, since a sandbox's `/proc` is read-only. The PID 1 of a sandbox keeps the raised score,
/// but the kernel takes the largest process first.
pub(super) struct RaisedOomScore {
    file: File,
    original: Vec<u8>,
}

impl RaisedOomScore {
    pub fn raise() -> io::Result<Self> {
        let mut file = File::options().read(true).write(true).open("/proc/self/oom_score_adj")?;
        let mut original = Vec::new();
        file.read_to_end(&mut original)?;
        file.write_at(FIRST_CHOICE, 0)?;
        Ok(Self { file, original })
    }
}

impl Drop for RaisedOomScore {
    fn drop(&mut self) {
        _ = self.file.write_at(&self.original, 0);
    }
}
