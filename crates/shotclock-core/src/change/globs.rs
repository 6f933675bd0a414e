//! Lists of paths and globs, as `validate.protect`, `validate.only` and `deliver.include` give them.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet};

/// A list of paths and globs, of which the last that covers a path decides.
///
/// An entry covers what it matches and all that is below. `*` does not cross a `/`, and `**` does. A leading
/// `!` lifts what earlier entries cover.
#[derive(Clone, Debug, Default)]
pub struct Globs {
    entries: Vec<Entry>,
}

#[derive(Clone, Debug)]
struct Entry {
    /// The leading parts that are taken as they stand.
    literal: PathBuf,
    /// The glob for the rest. A plain path has none.
    pattern: Option<GlobSet>,
    effect: Effect,
    is_missing: bool,
}

/// What an entry does to the paths that it covers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Effect {
    Selects,
    Lifts,
}

/// An entry that is neither an existing path nor a glob.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error(
    "{entry:?} is not a glob ({cause}); mend it, or write `[*]` and the like for a character that is part of a name"
)]
pub struct GlobError {
    entry: String,
    cause: String,
}

impl Globs {
    /// `exists` tells what was there at the start. As much of an entry as names an existing path is literal, so
    /// `app/[id]/*.ts` needs no escapes.
    pub fn new(entries: &[String], exists: impl Fn(&Path) -> bool) -> Result<Self, GlobError> {
        let entries = entries.iter().map(|text| Entry::parse(text, &exists)).collect::<Result<_, _>>()?;
        Ok(Self { entries })
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn matches(&self, path: &Path) -> bool {
        self.effect_on(path) == Some(Effect::Selects)
    }

    /// Whether an entry's literal part is at, above or below `folder`.
    ///
    /// This tells which ignored folders are worth a walk. An entry such as `**/*.js` has no literal part, and
    /// leads into none.
    pub fn reaches_into(&self, folder: &Path) -> bool {
        self.literals().any(|literal| literal.starts_with(folder) || folder.starts_with(literal))
    }

    /// The plain paths that did not exist, in their order.
    pub fn missing(&self) -> Vec<PathBuf> {
        self.selecting().filter(|entry| entry.is_missing).map(|entry| entry.literal.clone()).collect()
    }

    /// `None` if no entry covers `path`.
    pub(super) fn effect_on(&self, path: &Path) -> Option<Effect> {
        if path.starts_with("..") {
            return None;
        }
        Some(self.entries.iter().rfind(|entry| entry.covers(path))?.effect)
    }

    /// The literal parts of the entries that select, where they have one.
    pub(super) fn literals(&self) -> impl Iterator<Item = &Path> {
        self.selecting().map(|entry| entry.literal.as_path()).filter(|path| !path.as_os_str().is_empty())
    }

    fn selecting(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.effect == Effect::Selects)
    }
}

impl Entry {
    fn parse(text: &str, exists: &impl Fn(&Path) -> bool) -> Result<Self, GlobError> {
        let (effect, path) = match text.strip_prefix('!') {
            Some(lifted) if !exists(Path::new(text)) => (Effect::Lifts, lifted),
            _ => (Effect::Selects, text),
        };
        let mut parts = path.split('/').filter(|part| !matches!(*part, "" | ".")).peekable();
        let mut literal = PathBuf::new();
        while let Some(part) = parts.next_if(|part| is_plain(part) || exists(&literal.join(part))) {
            literal.push(part);
        }

        let rest = parts.collect::<Vec<_>>().join("/");
        if rest.is_empty() {
            let is_missing = !literal.as_os_str().is_empty() && !exists(&literal);
            return Ok(Self { literal, pattern: None, effect, is_missing });
        }
        // Taken as an escape, the separator in a Windows path would leave a glob that matches nothing.
        if rest.contains('\\') {
            return Err(GlobError {
                entry: text.into(),
                cause: "folders are separated by `/`, not `\\`".into(),
            });
        }
        let pattern = compile(&rest)
            .map_err(|error| GlobError { entry: text.into(), cause: error.kind().to_string() })?;
        Ok(Self { literal, pattern: Some(pattern), effect, is_missing: false })
    }

    fn covers(&self, path: &Path) -> bool {
        let Ok(rest) = path.strip_prefix(&self.literal) else { return false };
        let Some(pattern) = &self.pattern else { return true };
        rest.ancestors().any(|above| !above.as_os_str().is_empty() && pattern.is_match(above))
    }
}

fn is_plain(part: &str) -> bool {
    !part.contains(['*', '?', '[', '{', '\\'])
}

/// A set of one, since a lone glob panics where a set reports that it is too large.
fn compile(glob: &str) -> Result<GlobSet, globset::Error> {
    let glob = GlobBuilder::new(glob).literal_separator(true).build()?;
    GlobSet::builder().add(glob).build()
}

/// A set of this crate's own globs, each of which matches in any folder.
pub(super) fn in_any_folder(globs: &[&str]) -> GlobSet {
    let mut set = GlobSet::builder();
    for glob in globs {
        let glob = GlobBuilder::new(&format!("**/{glob}")).literal_separator(true).build();
        set.add(glob.expect("the built-in globs are valid"));
    }
    set.build().expect("the built-in globs are small")
}
