//! `result.json`, and the two links in the private folder that vouch for it.

use std::collections::BTreeMap;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::{fmt, fs, io};

use serde::Deserialize;
use serde::de::{Deserializer as _, Error as _, MapAccess, Visitor};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};
use shotclock_core::views::record::{Record, State};

use super::folder::RunFolder;
use crate::error::{At, Result};
use crate::files::{sync_name, write_durably};
use crate::hash::Hash;

/// The fields that a seal leaves out. A folder may be moved, and `on_end` may add a warning. This list, and
/// how the rest is hashed, are part of the stored format.
const UNSEALED_FIELDS: [&str; 3] = ["dir", "report", "warnings"];

/// The fields of a `result.json`, each as the text that it was written in.
pub(crate) type RawFields<'a> = BTreeMap<&'a str, &'a RawValue>;

/// Refuses a repeated name, of which one parser would take the first value and another the last.
pub(crate) fn parse_fields(json: &[u8]) -> serde_json::Result<RawFields<'_>> {
    let mut deserializer = serde_json::Deserializer::from_slice(json);
    let fields = deserializer.deserialize_map(UniqueFields)?;
    deserializer.end()?;
    Ok(fields)
}

/// The visitor behind [`parse_fields`].
struct UniqueFields;

impl<'de> Visitor<'de> for UniqueFields {
    type Value = RawFields<'de>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a record")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> std::result::Result<Self::Value, A::Error> {
        let mut fields = RawFields::new();
        while let Some((name, value)) = map.next_entry()? {
            if fields.insert(name, value).is_some() {
                return Err(A::Error::custom(format_args!("`{name}` is there twice")));
            }
        }
        Ok(fields)
    }
}

/// The one field that can be read from a record whose state is unknown.
#[derive(Deserialize)]
struct StoredState {
    state: String,
}

/// What the private folder says about a `result.json`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Seal {
    Intact,
    Broken,
    /// 0.1.0 wrote none, and a copy of a run has no private folder.
    Absent,
}

impl RunFolder {
    /// Stores the record of a run that has come to rest. Its last event must be on the disk already.
    pub fn write_result(&self, record: &Record) -> Result<()> {
        let path = self.result();
        let mut json = serde_json::to_vec_pretty(record).at("write", &path)?;
        json.push(b'\n');
        let head = record.chain_head.as_deref().unwrap_or_default();
        let seal = seal_of(head, &serde_json::from_slice(&json).at("write", &path)?);
        if read_link(&self.private.result_seal())?.is_some_and(|old| old != seal) {
            remove_durably(&[&self.private.result_seal()])?;
        }
        write_durably(&path, &json)?;

        // The links come last, since a head with no record says that someone removed the record. An audit
        // does without them, so they need no sync and may fail. A head that is there already stays.
        _ = symlink(head, self.private.chain_head());
        _ = symlink(seal, self.private.result_seal());
        self.touch();
        Ok(())
    }

    /// The record of a run that has ended or is parked, without reading its journal. `None` means that the
    /// journal has to be read, which has all that this file has.
    pub fn read_result(&self) -> Option<Record> {
        let json = fs::read(self.result()).ok()?;
        let mut record: Record = serde_json::from_slice(&json).ok()?;
        if record.has_a_runner() {
            return None;
        }
        // The folder may have been moved since.
        let old_dir = std::mem::replace(&mut record.dir, self.dir.clone());
        if let Some(report) = &mut record.report
            && let Ok(name) = report.strip_prefix(old_dir)
        {
            *report = self.dir.join(name);
        }
        Some(record)
    }

    /// Whether the stored record is in a state that only a later release has.
    pub(crate) fn has_unknown_state(&self) -> bool {
        let Ok(json) = fs::read(self.result()) else { return false };
        let Ok(StoredState { state }) = serde_json::from_slice(&json) else { return false };
        State::ALL.iter().all(|known| known.to_string() != state)
    }

    /// Removes the stored record. For one who holds the journal, and is about to add to it.
    pub fn forget_result(&self) -> Result<()> {
        // A power cut must not bring any of these back beside a longer journal.
        remove_durably(&[&self.private.chain_head(), &self.private.result_seal()])?;
        remove_durably(&[&self.result()])?;
        self.touch();
        Ok(())
    }

    /// Whether `head` is the one that the private folder has kept, or it has kept none.
    pub(crate) fn may_end_in(&self, head: Hash) -> Result<bool> {
        let kept = read_link(&self.private.chain_head())?;
        Ok(kept.is_none_or(|kept| kept.as_bytes() == head.as_bytes()))
    }

    pub(crate) fn check_seal(&self, head: &str, fields: &RawFields<'_>) -> Result<Seal> {
        Ok(match read_link(&self.private.result_seal())? {
            Some(seal) if seal == seal_of(head, fields) => Seal::Intact,
            Some(seal) if seal.starts_with(head) => Seal::Broken,
            // A seal for another head is stale: 0.1.0 adds to a run without removing it.
            _ => Seal::Absent,
        })
    }
}

fn seal_of(head: &str, fields: &RawFields<'_>) -> String {
    let mut hasher = Sha256::new();
    for (name, value) in fields.iter().filter(|(name, _)| !UNSEALED_FIELDS.contains(name)) {
        for piece in [name, ":", value.get(), "\n"] {
            hasher.update(piece);
        }
    }
    format!("{head}-{}", Hash::from(hasher))
}

fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

fn read_link(path: &Path) -> Result<Option<String>> {
    match path.read_link() {
        Err(error) if is_absent(&error) => Ok(None),
        target => Ok(Some(target.at("read", path)?.to_string_lossy().into_owned())),
    }
}

/// Removes files of one folder, and syncs it if any was there.
fn remove_durably(paths: &[&Path]) -> Result<()> {
    let mut removed = None;
    for path in paths {
        match fs::remove_file(path) {
            Ok(()) => removed = Some(*path),
            Err(error) if is_absent(&error) => {}
            Err(error) => return Err(error).at("remove", path),
        }
    }
    removed.map_or(Ok(()), sync_name)
}
