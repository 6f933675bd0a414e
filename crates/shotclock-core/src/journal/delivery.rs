//! What a run started from, what it changed, and where that went.

use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::change::needs_a_look;
use crate::text::{count, head};

/// How many paths and dropped folders are listed.
const MAX_PATHS: usize = 100;
const MAX_DROPPED: usize = 20;
/// The longest path that Linux takes.
const MAX_PATH_BYTES: usize = 4096;

/// What the run started from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Base {
    /// Absent outside git.
    pub repository: Option<String>,
    /// Absent outside git, and before a repository's first commit.
    pub commit: Option<String>,
    /// Whether there was uncommitted work.
    pub is_dirty: bool,
}

/// The size of the change, and its first paths.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Changes {
    /// How many files differ from the start.
    pub files: u64,
    /// Lines added.
    pub added: u64,
    /// Lines removed.
    pub removed: u64,
    /// How many branches, tags and stashes the agent made or moved.
    pub refs: u64,
    /// The first 100 paths, beginning with those that need a look.
    pub paths: Vec<String>,
    /// The first 20 ignored folders and files that the agent wrote to, which are no part of the change.
    pub dropped: Vec<String>,
}

/// The lines that one file has gained and lost.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileStat {
    pub path: String,
    pub added: u64,
    pub removed: u64,
}

impl Changes {
    pub fn new(files: impl IntoIterator<Item = FileStat>, dropped: impl IntoIterator<Item = String>) -> Self {
        let mut changes = Self::default();
        let mut ordinary = Vec::new();
        for file in files {
            changes.files += 1;
            changes.added = changes.added.saturating_add(file.added);
            changes.removed = changes.removed.saturating_add(file.removed);
            let list = if needs_a_look(Path::new(&file.path)) { &mut changes.paths } else { &mut ordinary };
            if list.len() < MAX_PATHS {
                list.push(head(&file.path, MAX_PATH_BYTES).into());
            }
        }
        changes.paths.append(&mut ordinary);
        changes.paths.truncate(MAX_PATHS);
        for path in dropped.into_iter().take(MAX_DROPPED) {
            changes.dropped.push(head(&path, MAX_PATH_BYTES).into());
        }
        changes
    }

    /// `3 files, +10 -2`, `commits only` or `nothing changed`.
    pub fn diffstat(&self) -> String {
        match self.files {
            0 if self.refs > 0 => "commits only".into(),
            0 => "nothing changed".into(),
            files => format!("{}, +{} -{}", count(files as usize, "file"), self.added, self.removed),
        }
    }

    /// How many files there are besides the first `shown` of `paths`.
    pub fn beyond(&self, shown: usize) -> u64 {
        self.files.saturating_sub(shown.min(self.paths.len()) as u64)
    }
}

/// Where the change has gone.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Delivery {
    /// Whether the change is in the user's folder.
    pub applied: bool,
    pub branch: Option<String>,
    pub commit: Option<String>,
    /// Whether `commit` is on the remote.
    pub pushed: bool,
    pub pull_request: Option<String>,
}
