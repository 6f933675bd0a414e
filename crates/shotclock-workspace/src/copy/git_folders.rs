//! Finding the folders of a change that git would take for a bare repository.
//!
//! Git obeys the settings in such a folder, whatever its name, as soon as it is run there or below. So no change may
//! make one, or write to one.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::change::Change;
use crate::repository::is_git_folder;

/// The git folders that `change` writes to, from the root.
pub(super) fn git_folders_in(change: &Change) -> Vec<PathBuf> {
    let written = change.files.iter().filter(|file| file.after.is_some());
    let written: HashSet<&Path> = written.flat_map(|file| file.path.ancestors()).collect();
    let has = |folder: &Path, name: &str| {
        let path = folder.join(name);
        written.contains(path.as_path()) || change.root.join(path).symlink_metadata().is_ok()
    };
    let found = written.iter().filter(|folder| is_git_folder(|name| has(folder, name)));
    let mut folders: Vec<_> = found.map(|folder| folder.to_path_buf()).collect();
    folders.sort();
    folders
}
