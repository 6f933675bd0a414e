//! Telling a run's folders from others of the same name, as in a state folder that has other uses too.

use std::io::Read;
use std::path::Path;

use super::folder::RunFolder;
use crate::files::open_regular;
use crate::text_file;

const JOURNAL_START: &[u8] = br#"{"seq":1,"prev":""#;
const MAX_JOB_BYTES: usize = 16 << 20;

impl RunFolder {
    /// One of the two folders that holds something, if nothing shows that shotclock has made them.
    pub(crate) fn foreign_folder(&self) -> Option<&Path> {
        if self.private.marker().exists() || self.has_files_of_a_run() {
            return None;
        }
        [self.dir.as_path(), self.private.path()].into_iter().find(|folder| !is_empty(folder))
    }

    /// A run of 0.1.0 has no marker, and nor has a record that was copied here.
    fn has_files_of_a_run(&self) -> bool {
        let is_a_job = |text: String| text.contains("\n[agent]\n") && text.contains("\n[limits]\n");
        starts_with(&self.journal(), JOURNAL_START)
            || self.read_result().is_some_and(|record| record.chain_head.is_some())
            || open_regular(&self.private.job())
                .is_ok_and(|job| text_file::read_from(job, MAX_JOB_BYTES).is_ok_and(is_a_job))
    }
}

fn is_empty(folder: &Path) -> bool {
    folder.read_dir().map_or_else(|_| !folder.exists(), |mut entries| entries.next().is_none())
}

fn starts_with(path: &Path, prefix: &[u8]) -> bool {
    let mut start = vec![0; prefix.len()];
    open_regular(path).is_ok_and(|mut file| file.read_exact(&mut start).is_ok()) && start == prefix
}
