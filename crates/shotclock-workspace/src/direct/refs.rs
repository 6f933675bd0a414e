//! The branches, tags and stashes of a git folder, read from its files.
//!
//! Git itself would obey the settings of a folder that the agent can write to. A repository that keeps its refs
//! in a reftable reads as having none.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::Path;

use shotclock_core::text::one_line;
use shotclock_store::open_regular;
use walkdir::WalkDir;

use crate::git::object_id;

/// The refs that hold the user's own work. Those of remotes come and go with every fetch.
const WATCHED: [&str; 3] = ["refs/heads/", "refs/tags/", "refs/notes/"];
const MAX_LIST_BYTES: u64 = 64 << 20;
const MAX_REF_BYTES: u64 = 256;
/// Enough of an object's id to get it back by.
const SHOWN_DIGITS: usize = 12;

#[derive(Debug, Default)]
pub(super) struct Refs {
    /// The id that each ref holds, by the ref's whole name.
    ids: BTreeMap<String, String>,
    stashes: BTreeSet<String>,
}

impl Refs {
    pub fn read(git_folder: &Path) -> Self {
        let mut refs = Self::default();
        // Loose refs are read first, since `git pack-refs` removes one only after it has packed it.
        for prefix in WATCHED {
            refs.read_loose(git_folder, prefix);
        }
        for line in read_start(&git_folder.join("packed-refs"), MAX_LIST_BYTES).lines() {
            if let Some((id, name)) = line.split_once(' ')
                && WATCHED.iter().any(|prefix| name.starts_with(prefix))
                && is_id(id)
            {
                refs.ids.entry(name.into()).or_insert_with(|| id.into());
            }
        }
        for line in read_start(&git_folder.join("logs/refs/stash"), MAX_LIST_BYTES).lines() {
            if let Some(id) = line.split(' ').nth(1).filter(|id| is_id(id)) {
                refs.stashes.insert(id.into());
            }
        }
        refs
    }

    fn read_loose(&mut self, git_folder: &Path, prefix: &str) {
        for entry in WalkDir::new(git_folder.join(prefix)).into_iter().flatten() {
            let text = read_start(entry.path(), MAX_REF_BYTES);
            if is_id(text.trim_end())
                && let Ok(name) = entry.path().strip_prefix(git_folder)
                && !name.to_string_lossy().ends_with(".lock")
            {
                self.ids.insert(name.to_string_lossy().into(), text.trim_end().into());
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.ids.is_empty() && self.stashes.is_empty()
    }

    /// Describes each ref and stash that `now` lacks.
    pub fn missing_from(&self, now: &Self) -> Vec<String> {
        let mut missing = Vec::new();
        for id in self.stashes.difference(&now.stashes) {
            missing.push(format!("a stash (was {})", &id[..SHOWN_DIGITS]));
        }
        for (name, id) in &self.ids {
            if !now.ids.contains_key(name) {
                missing.push(format!("{} (was {})", one_line(name, 200), &id[..SHOWN_DIGITS]));
            }
        }
        missing
    }
}

fn is_id(text: &str) -> bool {
    object_id(text.as_bytes()).is_some()
}

/// It is empty for anything but a plain file that can be read.
fn read_start(path: &Path, max_bytes: u64) -> String {
    let mut bytes = Vec::new();
    _ = open_regular(path).and_then(|file| file.take(max_bytes).read_to_end(&mut bytes));
    String::from_utf8_lossy(&bytes).into_owned()
}
