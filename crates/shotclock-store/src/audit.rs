//! Whether a run's folder is as its runner left it.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use serde_json::Value;
use shotclock_core::job::Draft;
use shotclock_core::journal::{Entry, Event};
use shotclock_core::text::list_some;
use shotclock_core::views::record::{Fold, Record};
use walkdir::WalkDir;

use crate::journal::chain::{Hash, Tip};
use crate::{Reader, RunFolder, open_regular};

/// What has changed, as a sentence.
pub type Finding = String;

/// The files that a journal vouches for: their hashes, by their paths in the run's folder.
#[derive(Clone, Debug, Default)]
pub struct Manifest(BTreeMap<String, String>);

impl Manifest {
    pub fn apply(&mut self, event: &Event) {
        // The logs, the patch and the transcripts are about to grow, and are listed again at the end.
        if event.takes_up() {
            self.0.retain(|path, _| is_output(path));
        }
        if let Event::Files { under, files } = event {
            self.0.retain(|path, _| under.as_ref().is_none_or(|under| !Path::new(path).starts_with(under)));
            self.0.extend(files.clone());
        }
    }

    /// The event that vouches for the files which are not listed yet.
    pub fn complete(&self, folder: &RunFolder) -> Event {
        let hashed = self.unlisted(folder).filter_map(|path| Some((path.clone(), hash(folder, &path).ok()?)));
        Event::Files { under: None, files: hashed.collect() }
    }

    fn unlisted(&self, folder: &RunFolder) -> impl Iterator<Item = String> {
        let entries =
            WalkDir::new(&folder.dir).into_iter().flatten().filter(|entry| !entry.file_type().is_dir());
        let paths =
            entries.filter(|entry| entry.path() != folder.journal() && entry.path() != folder.result());
        paths.map(|entry| folder.name_of(entry.path())).filter(|path| !self.0.contains_key(path))
    }

    pub fn check(&self, folder: &RunFolder) -> Result<(), Finding> {
        let changed = self.0.iter().filter_map(|(path, expected)| match hash(folder, path) {
            Ok(found) => (found != *expected).then(|| format!("{path} has changed")),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Some(format!("{path} is missing")),
            Err(error) => Some(format!("{path} cannot be read ({error})")),
        });
        unless_any(changed)
    }
}

fn hash(folder: &RunFolder, path: &str) -> io::Result<String> {
    Ok(Hash::of_file(open_regular(&folder.dir.join(path))?, u64::MAX)?.to_string())
}

fn unless_any(findings: impl Iterator<Item = Finding>) -> Result<(), Finding> {
    Some(list_some(findings)).filter(|findings| !findings.is_empty()).map_or(Ok(()), Err)
}

/// Follows the chain over every whole line, and shows each to `visit`.
pub fn follow_chain(folder: &RunFolder, mut visit: impl FnMut(&[u8])) -> Result<Tip, Finding> {
    let mut reader = Reader::open(folder).map_err(|error| error.to_string())?;
    let mut tip = Tip::START;
    while let Some(line) = reader.next_line().map_err(|error| error.to_string())? {
        if !tip.is_followed_by(line) {
            let line = tip.lines + 1;
            return Err(format!(
                "the chain breaks at line {line} of events.jsonl: that line or the one before it was edited, removed or moved"
            ));
        }
        tip.pass(line);
        visit(line);
    }
    Ok(tip)
}

#[derive(Debug)]
pub struct Verified {
    pub record: Record,
    pub tip: Tip,
    pub files: usize,
}

pub fn verify(folder: &RunFolder) -> Result<Verified, Finding> {
    let is_live = folder.is_live();
    if !is_live && folder.result().symlink_metadata().is_err() {
        // A runner that was killed has left no record. This ends its run as lost.
        follow_chain(folder, |_| {})?;
        if folder.private.chain_head().is_symlink() || !folder.private.path().exists() {
            return Err("result.json is missing, so nothing vouches for the end of the journal".into());
        }
        folder.replay().map_err(|error| error.to_string())?;
    }
    let (mut fold, mut manifest) = (Fold::new(folder.dir.clone()), Manifest::default());
    let mut was_given_on_end = false;
    let tip = follow_chain(folder, |line| {
        if let Ok(entry) = serde_json::from_slice::<Entry>(line) {
            if let Event::RunResumed { changes } | Event::RunQueued { changes, .. } = &entry.event {
                was_given_on_end |= changes.iter().any(|change| change.trim_start().starts_with("hooks"));
            }
            manifest.apply(&entry.event);
            fold.apply(&entry);
        }
    })?;
    fold.set_chain_head(tip.head.to_string());
    let record = fold.record(fold.last_time());
    // The files of a live run are still being written.
    if is_live {
        return Ok(Verified { record, tip, files: 0 });
    }

    let mut stored = folder.read_result().ok_or("result.json is not the record of an ended run")?;
    if stored.chain_head != record.chain_head || !folder.may_end_in(&tip.head.to_string()) {
        return Err("events.jsonl does not end as result.json says: lines were cut off or added, or the last was edited".into());
    }
    if folder.journal().metadata().is_ok_and(|found| found.len() != tip.bytes) {
        return Err("events.jsonl has something after its last line".into());
    }
    if stored.warnings.len() > record.warnings.len() && (was_given_on_end || has_on_end(folder)) {
        stored.warnings.pop_if(|warning| is_afterword(warning));
    }
    let as_written = fs::read(folder.result()).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
    let [stored, replayed] =
        [&stored, &record].map(|record| serde_json::to_value(record).unwrap_or_default());
    if stored != replayed || as_written.is_none_or(|written| has_other_fields(&written, &stored)) {
        return Err("result.json does not say what the journal says".into());
    }
    manifest.check(folder)?;
    let is_sealed = manifest.0.contains_key(&folder.name_of(&folder.job()));
    unless_any(
        manifest
            .unlisted(folder)
            .filter(|path| is_sealed && (is_output(path) || *path == folder.name_of(&folder.patch())))
            .map(|path| format!("{path} was added")),
    )?;
    Ok(Verified { record, tip, files: manifest.0.len() })
}

fn has_other_fields(written: &Value, known: &Value) -> bool {
    match (written, known) {
        (Value::Object(fields), _) => fields
            .iter()
            .any(|(name, field)| known.get(name).is_none_or(|known| has_other_fields(field, known))),
        (Value::Array(items), Value::Array(known)) => {
            items.iter().zip(known).any(|(item, known)| has_other_fields(item, known))
        }
        _ => false,
    }
}

fn has_on_end(folder: &RunFolder) -> bool {
    let job = fs::read_to_string(folder.job()).unwrap_or_default();
    Draft::from_file(&folder.job(), job).is_ok_and(|job| job.has("hooks.on_end"))
}

/// What goes wrong with `on_end` comes after the journal's end, and is in `result.json` alone.
pub fn is_afterword(warning: &str) -> bool {
    warning.contains("hooks.on_end")
}

fn is_output(path: &str) -> bool {
    path.starts_with("iterations/") && path.split('/').nth(2) == Some("output")
}
