//! The files in a run's folder that its journal vouches for.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use shotclock_core::journal::Event;
use walkdir::WalkDir;

use crate::error::{AuditError, FileChange};
use crate::files::open_regular;
use crate::hash::Hash;
use crate::layout::RunFolder;

/// The hashes of files, by their paths in the run's folder.
#[derive(Clone, Debug, Default)]
pub struct Manifest(BTreeMap<String, String>);

impl Manifest {
    pub fn apply(&mut self, event: &Event) {
        // The logs, the patch and the transcripts are about to grow, and are listed again at the end.
        if event.takes_up() {
            self.0.retain(|path, _| is_output(path));
        }
        if let Event::Files { under, files } = event {
            if let Some(under) = under {
                self.0.retain(|path, _| !Path::new(path).starts_with(under));
            }
            self.0.extend(files.clone());
        }
    }

    pub(crate) fn file_count(&self) -> usize {
        self.0.len()
    }

    /// The event that vouches for the files which are not listed yet.
    pub fn complete(&self, folder: &RunFolder) -> Event {
        let mut files = BTreeMap::new();
        for path in self.unlisted(folder) {
            if let Ok(hash) = hash(folder, &path) {
                files.insert(path, hash);
            }
        }
        Event::Files { under: None, files }
    }

    fn unlisted(&self, folder: &RunFolder) -> Vec<String> {
        let unhashed = [folder.journal(), folder.result()];
        let mut paths = Vec::new();
        for entry in WalkDir::new(&folder.dir).into_iter().flatten() {
            if entry.file_type().is_dir() || unhashed.iter().any(|path| path == entry.path()) {
                continue;
            }
            let path = folder.name_of(entry.path());
            if !self.0.contains_key(&path) {
                paths.push(path);
            }
        }
        paths
    }

    /// Checks that every listed file is as it was.
    pub(crate) fn check_listed(&self, folder: &RunFolder) -> Result<(), AuditError> {
        let mut changes = Vec::new();
        for (path, expected) in &self.0 {
            changes.push(match hash(folder, path) {
                Ok(found) if found == *expected => continue,
                Ok(_) => FileChange::Changed(path.clone()),
                Err(error) if error.kind() == io::ErrorKind::NotFound => FileChange::Missing(path.clone()),
                Err(cause) => FileChange::Unreadable { path: path.clone(), cause },
            });
        }
        fail_on_any(changes)
    }

    /// Checks that no output and no patch has appeared since the runner listed the whole folder.
    pub(crate) fn check_none_added(&self, folder: &RunFolder) -> Result<(), AuditError> {
        // A runner that was killed never did, and so never listed the job.
        if !self.0.contains_key(&folder.name_of(&folder.job())) {
            return Ok(());
        }
        let mut added = self.unlisted(folder);
        added.retain(|path| is_output(path) || path == RunFolder::PATCH);
        fail_on_any(added.into_iter().map(FileChange::Added).collect())
    }
}

fn hash(folder: &RunFolder, path: &str) -> io::Result<String> {
    Ok(Hash::of_file(open_regular(&folder.dir.join(path))?, u64::MAX)?.to_string())
}

fn fail_on_any(changes: Vec<FileChange>) -> Result<(), AuditError> {
    if changes.is_empty() { Ok(()) } else { Err(AuditError::Files(changes)) }
}

fn is_output(path: &str) -> bool {
    path.starts_with("iterations/") && path.split('/').nth(2) == Some("output")
}
