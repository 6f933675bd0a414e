//! What is known of the user's repositories at the start. It is stored with the run.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::change::Head;
use crate::git::{Git, GitRunner};
use crate::paths::as_bytes;

/// The repository at the root and those below it, as they stood at the start.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct History {
    /// What the root had checked out. It names nothing outside git.
    pub head: Head,
    /// The tracked paths that differed from `HEAD`, staged or not, in order. Those of submodules are among them.
    #[serde(serialize_with = "serialize_paths", deserialize_with = "deserialize_paths")]
    pub dirty: Vec<PathBuf>,
    /// What [`Self::capture`] had to leave out.
    #[serde(skip)]
    pub warnings: Vec<String>,
    /// Each comes after those that it lies in.
    pub(super) repositories: Vec<Captured>,
}

/// One repository in the template.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Captured {
    /// Names its git folder in the template.
    pub number: usize,
    /// Its work tree, from the root.
    #[serde(with = "as_bytes")]
    pub tree: PathBuf,
    /// Where a copy has its git folder, from the root.
    #[serde(with = "as_bytes")]
    pub git_dir: PathBuf,
    /// The user's objects, and then those of the repositories that it borrows from.
    pub stores: Vec<Store>,
    pub head: Head,
    /// The length of an object's id, in hexadecimal digits.
    pub id_length: usize,
    pub index: Option<Stamp>,
    /// Whether it is a partial clone, which lacks some of the objects that its commits name.
    pub is_partial: bool,
    /// Whether a filter other than LFS is configured.
    pub has_other_filters: bool,
}

/// The real paths of the folders in which one of the user's repositories keeps its content.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Store {
    pub objects: StoredPath,
    pub lfs_objects: Option<StoredPath>,
    pub is_outside_root: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct StoredPath(#[serde(with = "as_bytes")] pub PathBuf);

/// Enough of a file's status to tell that git has written it again.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Stamp {
    size: u64,
    seconds: i64,
    nanoseconds: i64,
}

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        Self { size: metadata.len(), seconds: metadata.mtime(), nanoseconds: metadata.mtime_nsec() }
    }
}

impl History {
    /// The repository whose work tree is the root.
    pub(super) fn top(&self) -> Option<&Captured> {
        self.repositories.first().filter(|repository| repository.is_top())
    }

    /// The innermost repository around `path`, and the way from its work tree.
    pub(super) fn owner_of<'a>(&self, path: &'a Path) -> Option<(&Captured, &'a Path)> {
        for repository in self.repositories.iter().rev() {
            if let Ok(inner) = path.strip_prefix(&repository.tree)
                && inner.file_name().is_some()
            {
                return Some((repository, inner));
            }
        }
        None
    }
}

impl Captured {
    pub fn is_top(&self) -> bool {
        self.tree.as_os_str().is_empty()
    }

    pub fn folder_in(&self, template: &Path) -> PathBuf {
        template.join(self.number.to_string())
    }

    /// Git with this repository as it was at the start, and with its work tree in `root`.
    pub fn git<'a, R: GitRunner>(&self, host: &'a R, template: &Path, root: &Path) -> Git<'a, R> {
        Git::isolated(host, &self.folder_in(template), &root.join(&self.tree))
    }

    /// Git with this repository as it was at the start, for commands that need no work tree.
    pub fn bare_git<'a, R: GitRunner>(&self, host: &'a R, template: &Path) -> Git<'a, R> {
        let folder = self.folder_in(template);
        Git::isolated(host, &folder, &folder)
    }
}

fn serialize_paths<S: Serializer>(paths: &[PathBuf], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(paths.iter().cloned().map(StoredPath))
}

fn deserialize_paths<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<PathBuf>, D::Error> {
    let paths = Vec::<StoredPath>::deserialize(deserializer)?;
    Ok(paths.into_iter().map(|path| path.0).collect())
}
