//! Adding up a walk, and finding the path that accounts for it, in memory that grows only with the depth.

use std::path::{Path, PathBuf};

/// A file or a folder, and its bytes.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Part {
    pub path: PathBuf,
    pub bytes: u64,
}

/// A folder that the walk is in.
#[derive(Default)]
struct OpenFolder {
    whole: Part,
    largest_entry_bytes: u64,
    /// What accounts for that entry.
    largest: Part,
}

impl OpenFolder {
    fn add(&mut self, bytes: u64, largest: impl FnOnce() -> Part) {
        self.whole.bytes = self.whole.bytes.saturating_add(bytes);
        if bytes > self.largest_entry_bytes {
            self.largest_entry_bytes = bytes;
            self.largest = largest();
        }
    }

    /// The folder's bytes, and what accounts for them: an entry that has most of them, or else the folder itself.
    fn close(self) -> (u64, Part) {
        let bytes = self.whole.bytes;
        (bytes, if self.largest_entry_bytes > bytes / 2 { self.largest } else { self.whole })
    }
}

/// Takes the entries below one folder, each folder before what is in it. Those directly in it have the depth 1.
#[derive(Default)]
pub(super) struct Tally {
    top: OpenFolder,
    open: Vec<OpenFolder>,
}

impl Tally {
    pub fn add_folder(&mut self, depth: usize, path: &Path, bytes: u64) {
        self.leave_for(depth);
        self.open.push(OpenFolder { whole: Part { path: path.into(), bytes }, ..OpenFolder::default() });
    }

    pub fn add_file(&mut self, depth: usize, path: &Path, bytes: u64) {
        self.leave_for(depth);
        self.innermost().add(bytes, || Part { path: path.into(), bytes });
    }

    /// All the bytes, and what accounts for the largest entry at the top.
    pub fn finish(mut self) -> (u64, Part) {
        self.leave_for(1);
        (self.top.whole.bytes, self.top.largest)
    }

    fn leave_for(&mut self, depth: usize) {
        while self.open.len() >= depth
            && let Some(folder) = self.open.pop()
        {
            let (bytes, largest) = folder.close();
            self.innermost().add(bytes, || largest);
        }
    }

    fn innermost(&mut self) -> &mut OpenFolder {
        self.open.last_mut().unwrap_or(&mut self.top)
    }
}
