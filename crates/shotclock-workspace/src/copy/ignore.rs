//! Git's ignore rules, as they hold in one folder of a walk.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gix_ignore::glob::pattern::Case;
use gix_ignore::glob::{Pattern, wildmatch};

pub(super) const IGNORE_FILE: &str = ".gitignore";
const MAX_IGNORE_FILE_BYTES: u64 = 1 << 20;

/// The rules of a folder and of those above it. Clones share them.
#[derive(Clone, Debug, Default)]
pub(super) struct Ignores(Option<Arc<Level>>);

#[derive(Debug)]
struct Level {
    /// The folder that the patterns start from.
    folder: PathBuf,
    patterns: Vec<Pattern>,
    outer: Ignores,
}

impl Ignores {
    /// These rules, and on top of them those in `text`, which hold in `folder`.
    pub fn with(&self, folder: &Path, text: &[u8]) -> Self {
        if text.is_empty() {
            return self.clone();
        }
        let patterns = patterns_in(text).collect();
        Self(Some(Arc::new(Level { folder: folder.into(), patterns, outer: self.clone() })))
    }

    /// Whether the rules name `path` itself. That the folders above it are ignored is the caller's to know.
    pub fn ignore(&self, path: &Path, is_folder: bool) -> bool {
        let Some(level) = &self.0 else { return false };
        let inside = path.strip_prefix(&level.folder).unwrap_or(path).as_os_str().as_encoded_bytes();
        let name_start = inside.iter().rposition(|byte| *byte == b'/').map(|slash| slash + 1);
        let mode = wildmatch::Mode::NO_MATCH_SLASH_LITERAL;
        for pattern in level.patterns.iter().rev() {
            if pattern.matches_repo_relative_path(
                inside.into(),
                name_start,
                Some(is_folder),
                Case::Sensitive,
                mode,
            ) {
                return !pattern.is_negative();
            }
        }
        level.outer.ignore(path, is_folder)
    }
}

fn patterns_in(text: &[u8]) -> impl Iterator<Item = Pattern> {
    gix_ignore::parse(text, false).map(|(pattern, ..)| pattern)
}

/// Whether a `.gitignore` hides its own folder, as those of virtualenvs and caches do.
pub(super) fn ignores_everything(text: &[u8]) -> bool {
    let everything = Pattern::from_bytes(b"*");
    patterns_in(text).any(|pattern| Some(pattern) == everything)
        && !patterns_in(text).any(|pattern| pattern.is_negative())
}

/// The text of an ignore file. One that cannot be read has no rules, as for git.
pub(super) fn read_ignores(file: std::io::Result<impl Read>) -> Vec<u8> {
    let mut text = Vec::new();
    if let Ok(file) = file {
        _ = file.take(MAX_IGNORE_FILE_BYTES).read_to_end(&mut text);
    }
    text
}
