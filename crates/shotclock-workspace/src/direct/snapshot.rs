//! What some paths held at one time, and what differs now.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use shotclock_core::change::{CACHES, Globs};
use shotclock_core::text::list_some;
use shotclock_store::{Hash, open_regular};
use walkdir::{DirEntry, WalkDir};

/// Everything at and below some paths. It is stored with the run, so its fields keep their names.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Snapshot {
    roots: Vec<PathBuf>,
    workspace: PathBuf,
    /// Where runs are kept, which may be inside the workspace.
    home: PathBuf,
    #[serde(with = "by_bytes")]
    states: BTreeMap<PathBuf, State>,
    /// What may change all the same, by its path from the workspace.
    #[serde(skip)]
    lifted: Globs,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum State {
    File { bytes: u64, executable: bool, digest: Option<String> },
    Link(Option<OsString>),
    Folder,
    Other,
}

impl Snapshot {
    pub(crate) fn new(roots: Vec<PathBuf>, workspace: &Path, runs_home: &Path) -> Self {
        Self { roots, workspace: workspace.into(), home: runs_home.into(), ..Self::default() }
    }

    pub(crate) fn except(self, lifted: Globs) -> Self {
        Self { lifted, ..self }
    }

    pub(crate) fn roots(&self) -> &[PathBuf] {
        &self.roots
    }

    pub(crate) fn add_roots(&mut self, roots: &[PathBuf]) {
        self.roots.extend_from_slice(roots);
    }

    /// Takes what `earlier` has noted below its roots, and reads the rest.
    pub(crate) fn read(&mut self, earlier: Self) {
        self.roots.sort();
        self.roots.dedup();
        let mut states = earlier.states;
        states.retain(|path, _| is_under(&self.roots, path));
        for entry in self.walk() {
            if !is_under(&earlier.roots, entry.path()) {
                states.insert(entry.path().to_owned(), State::of(&entry));
            }
        }
        self.states = states;
    }

    /// Names what differs from the snapshot, if anything does.
    pub fn changes(&self) -> Option<String> {
        // Each path counts as removed until the walk meets it.
        let mut changes: BTreeMap<_, _> = self.states.keys().map(|path| (path.clone(), "removed")).collect();
        for entry in self.walk() {
            match self.states.get(entry.path()) {
                None => changes.insert(entry.into_path(), "added"),
                Some(state) if state.matches(&entry) => changes.remove(entry.path()),
                Some(_) => changes.insert(entry.into_path(), "changed"),
            };
        }
        changes.retain(|path, _| !self.is_lifted(path));
        if changes.is_empty() {
            return None;
        }
        Some(list_some(changes.iter().map(|(path, change)| {
            let shown = path.strip_prefix(&self.workspace).unwrap_or(path);
            format!("{} ({change})", shown.display())
        })))
    }

    fn is_lifted(&self, path: &Path) -> bool {
        if self.lifted.is_empty() {
            return false;
        }
        // A folder may come and go with the lifted files in it. Any other file there counts by itself.
        let was_folder_or_absent = self.states.get(path).is_none_or(|state| *state == State::Folder);
        if was_folder_or_absent && !path.symlink_metadata().is_ok_and(|found| !found.is_dir()) {
            return true;
        }
        path.strip_prefix(&self.workspace).is_ok_and(|inside| self.lifted.matches(inside))
    }

    fn walk(&self) -> impl Iterator<Item = DirEntry> {
        let counts = |entry: &DirEntry| {
            entry.path() != self.home && !CACHES.iter().any(|cache| entry.file_name() == *cache)
        };
        self.roots.iter().flat_map(move |root| {
            WalkDir::new(root).follow_root_links(false).into_iter().filter_entry(counts).flatten()
        })
    }
}

fn is_under(roots: &[PathBuf], path: &Path) -> bool {
    roots.iter().any(|root| path.starts_with(root))
}

impl State {
    fn of(entry: &DirEntry) -> Self {
        match entry.metadata() {
            Ok(metadata) => Self::with_metadata(entry.path(), &metadata),
            Err(_) => Self::Other,
        }
    }

    fn with_metadata(path: &Path, metadata: &Metadata) -> Self {
        if metadata.is_file() {
            let digest = open_regular(path).and_then(|file| Hash::of_file(file, metadata.len()));
            Self::File {
                bytes: metadata.len(),
                executable: metadata.permissions().mode() & 0o100 != 0,
                digest: digest.ok().map(|hash| hash.to_string()),
            }
        } else if metadata.is_symlink() {
            Self::Link(fs::read_link(path).ok().map(Into::into))
        } else if metadata.is_dir() {
            Self::Folder
        } else {
            Self::Other
        }
    }

    /// Whether `entry` is still in this state.
    fn matches(&self, entry: &DirEntry) -> bool {
        let Ok(metadata) = entry.metadata() else { return *self == Self::Other };
        // A file of another size need not be read, and the agent chooses that size.
        let has_the_size = matches!(self, Self::File { bytes, .. } if *bytes == metadata.len());
        if metadata.is_file() && !has_the_size {
            return false;
        }
        *self == Self::with_metadata(entry.path(), &metadata)
    }
}

/// A file's name need not be UTF-8, as a key in JSON must.
mod by_bytes {
    use super::*;

    pub fn serialize<S: serde::Serializer>(
        states: &BTreeMap<PathBuf, State>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(states.iter().map(|(path, state)| (path.as_os_str(), state)))
    }

    pub fn deserialize<'de, D: serde::Deserializer<'de>>(
        deserializer: D,
    ) -> Result<BTreeMap<PathBuf, State>, D::Error> {
        let states = Vec::<(OsString, State)>::deserialize(deserializer)?;
        Ok(states.into_iter().map(|(path, state)| (path.into(), state)).collect())
    }
}
