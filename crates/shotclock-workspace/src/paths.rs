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

/// A file name that stands for `path`.
pub(crate) fn key_of(path: &Path) -> String {
    shotclock_store::Hash::of(path.as_os_str().as_encoded_bytes()).to_string()
}

/// Stores a path that need not be UTF-8, for `#[serde(with)]`.
pub(crate) mod as_bytes {
    use std::ffi::OsString;
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        path.as_os_str().serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
        Ok(OsString::deserialize(deserializer)?.into())
    }
}

/// Whether `name` is that of a git folder, on any file system.
pub(crate) fn is_git(name: &std::ffi::OsStr) -> bool {
    name.eq_ignore_ascii_case(".git")
}
