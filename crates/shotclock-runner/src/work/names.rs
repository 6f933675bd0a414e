//! Naming files in a message.

use std::path::PathBuf;

use shotclock_core::text::list_some;

pub(crate) fn names_of<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> String {
    list_some(paths.into_iter().map(|path| path.display().to_string()))
}
