//! Other spellings of a path.

use std::path::{Path, PathBuf};

/// `path` with the user's home in place of a leading `~`.
pub fn with_home(path: &Path) -> PathBuf {
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.to_owned(),
    }
}

/// Each path, after what it leads to if it is a link.
pub(crate) fn with_targets(paths: impl IntoIterator<Item = PathBuf>) -> Vec<PathBuf> {
    let mut all = Vec::new();
    for path in paths {
        if let Ok(target) = path.canonicalize()
            && target != path
        {
            all.push(target);
        }
        all.push(path);
    }
    all
}
