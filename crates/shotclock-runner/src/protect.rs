//! Paths that must not change: what they held at the start, and what differs now.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use shotclock_core::job::Hooks;
use shotclock_core::text::list_some;
use shotclock_store::{At, Hash, open_regular, write_atomically};
use walkdir::{DirEntry, WalkDir};

use crate::plan::Plan;

/// Running Python tests writes these beside them.
const CACHES: [&str; 2] = ["__pycache__", ".pytest_cache"];

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Guarded {
    /// The job file, the schema and the host scripts. A change is tampering.
    pub fixed: Snapshot,
    /// `validate.protect`. A change is a failed check.
    pub protected: Snapshot,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Snapshot {
    roots: Vec<PathBuf>,
    workspace: PathBuf,
    /// Where runs are kept, which may be inside the workspace.
    home: PathBuf,
    #[serde(with = "by_bytes")]
    states: BTreeMap<PathBuf, State>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum State {
    File { bytes: u64, executable: bool, digest: Option<String> },
    Link(Option<OsString>),
    Folder,
    Other,
}

impl Guarded {
    /// The paths to guard, not yet read.
    pub fn of(plan: &Plan, workspace: &Path, home: &Path) -> Self {
        let job = &plan.job;
        let scripts =
            Hooks::ALL.iter().filter_map(|hook| job.hooks.program(*hook)).chain(&job.validate.script);
        // These two are already in memory, so outside the workspace their owner may edit them.
        let inputs = plan.job_file.iter().chain(job.report.iter().flat_map(|report| &report.schema));
        let fixed = with_targets(scripts.cloned())
            .chain(with_targets(inputs.cloned()).filter(|path| path.starts_with(workspace)));
        let with_folder = |path: PathBuf| match path.parent() {
            Some(folder) if folder.starts_with(workspace) && folder != workspace => folder.to_owned(),
            _ => path,
        };
        let protected = job.validate.protect.iter().map(|path| workspace.join(path).components().collect());
        let snapshot = |roots| Snapshot {
            roots,
            workspace: workspace.into(),
            home: home.into(),
            states: BTreeMap::new(),
        };
        Self {
            fixed: snapshot(fixed.map(with_folder).collect()),
            protected: snapshot(with_targets(protected).collect()),
        }
    }

    pub fn file_of(run: &shotclock_store::RunFolder) -> PathBuf {
        run.private.guarded()
    }

    /// What has changed in the fixed files since a runner of `run` noted them.
    pub fn changes_since(run: &shotclock_store::RunFolder) -> Option<String> {
        serde_json::from_slice::<Self>(&fs::read(Self::file_of(run)).ok()?).ok()?.fixed.changes()
    }

    pub fn is_empty(&self) -> bool {
        self.fixed.roots.is_empty() && self.protected.roots.is_empty()
    }

    pub fn roots(&self) -> impl Iterator<Item = &PathBuf> {
        self.fixed.roots.iter().chain(&self.protected.roots)
    }

    /// Notes what the paths hold, in the file `kept` too. A run that `is_taken_up` goes by what was noted
    /// at its start, and reads only the paths that are new.
    pub fn read(mut self, kept: &Path, is_taken_up: bool) -> shotclock_store::Result<Self> {
        let earlier = match fs::read(kept) {
            Ok(json) if is_taken_up => serde_json::from_slice(&json).at("read", kept)?,
            _ => Self::default(),
        };
        self.fixed.roots.extend(earlier.fixed.roots.iter().cloned());
        for (snapshot, earlier) in
            [(&mut self.fixed, earlier.fixed), (&mut self.protected, earlier.protected)]
        {
            snapshot.roots.sort();
            snapshot.roots.dedup();
            let is_under = |roots: &[PathBuf], path: &Path| roots.iter().any(|root| path.starts_with(root));
            let new = snapshot.walk().filter(|entry| !is_under(&earlier.roots, entry.path()));
            let new: Vec<_> =
                new.map(|entry| (entry.path().to_owned(), State::of(&entry, |_| true))).collect();
            snapshot.states = earlier
                .states
                .into_iter()
                .filter(|(path, _)| is_under(&snapshot.roots, path))
                .chain(new)
                .collect();
        }
        write_atomically(kept, &serde_json::to_vec(&self).at("write", kept)?).map(|()| self)
    }
}

/// Each path, and what it leads to if it is a link.
pub(crate) fn with_targets(paths: impl Iterator<Item = PathBuf>) -> impl Iterator<Item = PathBuf> {
    paths.flat_map(|path| path.canonicalize().ok().filter(|target| *target != path).into_iter().chain([path]))
}

impl Snapshot {
    fn walk(&self) -> impl Iterator<Item = DirEntry> {
        let counts = |entry: &DirEntry| {
            entry.path() != self.home && !CACHES.iter().any(|cache| entry.file_name() == *cache)
        };
        self.roots.iter().flat_map(move |root| {
            WalkDir::new(root).follow_root_links(false).into_iter().filter_entry(counts).flatten()
        })
    }

    /// The roots that did not exist at the start.
    pub fn missing(&self) -> impl Iterator<Item = &PathBuf> {
        self.roots.iter().filter(|root| !self.states.contains_key(*root))
    }

    /// Names what differs from the start, if anything does.
    pub fn changes(&self) -> Option<String> {
        let mut found: BTreeMap<PathBuf, Option<&str>> =
            self.states.keys().map(|path| (path.clone(), Some("removed"))).collect();
        for entry in self.walk() {
            let change = match self.states.get(entry.path()) {
                None => Some("added"),
                // A file of another size need not be read, and the agent chooses that size.
                Some(before) => {
                    let now = State::of(
                        &entry,
                        |size| matches!(before, State::File { bytes, .. } if *bytes == size),
                    );
                    (now != *before).then_some("changed")
                }
            };
            found.insert(entry.into_path(), change);
        }
        let describe = |(path, change): (PathBuf, Option<&str>)| {
            Some(format!("{} ({})", path.strip_prefix(&self.workspace).unwrap_or(&path).display(), change?))
        };
        Some(list_some(found.into_iter().filter_map(describe))).filter(|changes| !changes.is_empty())
    }
}

impl State {
    fn of(entry: &DirEntry, worth_reading: impl Fn(u64) -> bool) -> Self {
        match entry.metadata() {
            Ok(found) if found.is_file() => Self::File {
                bytes: found.len(),
                executable: found.permissions().mode() & 0o100 != 0,
                digest: worth_reading(found.len())
                    .then(|| {
                        Hash::of_file(open_regular(entry.path()).ok()?, found.len())
                            .ok()
                            .map(|hash| hash.to_string())
                    })
                    .flatten(),
            },
            Ok(found) if found.is_symlink() => Self::Link(fs::read_link(entry.path()).ok().map(Into::into)),
            Ok(found) if found.is_dir() => Self::Folder,
            _ => Self::Other,
        }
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
        Ok(Vec::<(OsString, State)>::deserialize(deserializer)?
            .into_iter()
            .map(|(path, state)| (path.into(), state))
            .collect())
    }
}
