//! Whether a run's folder is as its runner left it.
//!
//! `result.json` is never compared with today's fold, which may have gained a field or a fix since. It must
//! state the journal's frozen facts and, where the private folder has its seal, be as it was written.

mod facts;

use std::fs;

use serde::de::Deserialize;
use serde::de::value::MapDeserializer;
use serde_json::Value;
use serde_json::value::RawValue;
use shotclock_core::job::Draft;
use shotclock_core::journal::Event;
use shotclock_core::views::record::{Fold, Record};

use self::facts::Facts;
use crate::error::{At, AuditError};
use crate::journal::{Reader, Tip, chain_tip};
use crate::layout::RunFolder;
use crate::layout::result_file::{RawFields, Seal, parse_fields};
use crate::manifest::Manifest;

/// The fields in which an unknown word reads as null or `none`, and so could pass for the journal's.
const WORD_FIELDS: [&str; 4] = ["activity", "agent", "login", "sandbox"];

/// A run that has passed its audit.
#[derive(Debug)]
pub struct Verified {
    pub record: Record,
    pub tip: Tip,
    /// How many files were hashed.
    pub files: usize,
}

/// All that an audit takes from a journal.
struct Evidence {
    record: Record,
    tip: Tip,
    facts: Facts,
    manifest: Manifest,
    /// A `resume` has changed the hooks or `[notify]`, so the run may have had an `on_end` or a webhook that its job lacks.
    has_changed_hooks: bool,
    is_of_later_release: bool,
}

/// Checks the chain, the stored record and the files. Of a live run it checks only the chain so far.
pub fn verify(folder: &RunFolder) -> Result<Verified, AuditError> {
    let is_live = folder.is_live();
    if !is_live && !has_result(folder) {
        restore_result(folder)?;
    }
    let evidence = Evidence::gather(folder)?;
    if is_live {
        return Ok(Verified { record: evidence.record, tip: evidence.tip, files: 0 });
    }
    if !folder.may_end_in(evidence.tip.head)? {
        return Err(AuditError::WrongEnd);
    }
    if has_result(folder) {
        evidence.check_result(folder)?;
    } else if !evidence.facts.is_at_rest() && !evidence.is_of_later_release {
        // A record may not fit on a full disk, and the journal has all that it would say. This one has no end.
        return Err(AuditError::ResultMissing);
    }
    evidence.manifest.check_listed(folder)?;
    evidence.manifest.check_none_added(folder)?;
    Ok(Verified { files: evidence.manifest.file_count(), record: evidence.record, tip: evidence.tip })
}

fn has_result(folder: &RunFolder) -> bool {
    folder.result().symlink_metadata().is_ok()
}

/// Writes the record that a killed runner or a full disk has left out, unless someone has removed it.
fn restore_result(folder: &RunFolder) -> Result<(), AuditError> {
    chain_tip(folder)?;
    let had_one = folder.private.chain_head().is_symlink() || !folder.private.path().exists();
    // Another command may have written the record and the head just now.
    if had_one && !has_result(folder) {
        return Err(AuditError::ResultMissing);
    }
    folder.reconcile()?;
    Ok(())
}

impl Evidence {
    fn gather(folder: &RunFolder) -> Result<Self, AuditError> {
        let mut fold = Fold::new(folder.dir.clone());
        let mut facts = Facts::default();
        let mut manifest = Manifest::default();
        let mut has_changed_hooks = false;
        let mut reader = Reader::open(folder)?;
        while let Some(entry) = reader.next_chained_entry()? {
            if let Event::RunResumed { changes, .. } | Event::RunQueued { changes, .. } = &entry.event {
                has_changed_hooks |= changes
                    .iter()
                    .any(|change| ["hooks", "notify"].iter().any(|key| change.trim_start().starts_with(key)));
            }
            fold.apply(&entry);
            facts.apply(&entry);
            manifest.apply(&entry.event);
        }
        folder.reopen_if_superseded(&reader, &mut fold);
        let tip = reader.tip();
        fold.set_chain_head(tip.head.to_string());
        let record = fold.record(fold.last_time());
        let is_of_later_release = reader.later_release().is_some();
        Ok(Self { record, tip, facts, manifest, has_changed_hooks, is_of_later_release })
    }

    fn check_result(&self, folder: &RunFolder) -> Result<(), AuditError> {
        let json = fs::read(folder.result()).at("read", &folder.result())?;
        let fields = parse_fields(&json).map_err(|_| AuditError::ResultUnreadable)?;
        let head = self.tip.head.to_string();
        let stored_head = fields.get("chain_head").ok_or(AuditError::ResultUnreadable)?;
        if stored_head.get().trim_matches('"') != head {
            return Err(AuditError::WrongEnd);
        }
        if folder.journal().metadata().is_ok_and(|found| found.len() != self.tip.bytes) {
            return Err(AuditError::TrailingBytes);
        }
        let seal = folder.check_seal(&head, &fields)?;
        if seal == Seal::Broken {
            return Err(AuditError::ResultDiffers);
        }
        // What a later release states, from events that this one does not know, cannot be worked out here.
        if self.is_of_later_release {
            return Ok(());
        }
        self.check_facts(folder, fields, seal)
    }

    fn check_facts(
        &self,
        folder: &RunFolder,
        mut fields: RawFields<'_>,
        seal: Seal,
    ) -> Result<(), AuditError> {
        // 0.1.0 stored a request's input as it came, even where no parser takes it.
        let approvals = fields.remove("approvals").map_or("[]", RawValue::get);
        let deserializer = MapDeserializer::new(fields.iter().map(|(name, value)| (*name, *value)));
        let mut stored = Record::deserialize(deserializer).map_err(|_| AuditError::ResultUnreadable)?;
        if seal == Seal::Absent && has_anything_unknown(&fields, &stored) {
            return Err(AuditError::ResultDiffers);
        }
        if stored.warnings.len() > self.facts.warning_count()
            && (self.has_changed_hooks || announces_its_end(folder))
        {
            stored.warnings.pop_if(|warning| is_late_warning(warning));
        }
        if self.facts.hold_for(&stored, approvals) { Ok(()) } else { Err(AuditError::ResultDiffers) }
    }
}

/// No release drops a field or a word, so one that is unknown here was not written by an earlier one.
fn has_anything_unknown(fields: &RawFields<'_>, parsed: &Record) -> bool {
    let known = serde_json::to_value(parsed).unwrap_or_default();
    fields.iter().any(|(name, text)| match (serde_json::from_str::<Value>(text.get()), known.get(name)) {
        (Ok(written), Some(known)) if WORD_FIELDS.contains(name) => written != *known,
        (Ok(written), Some(known)) => has_more_than(&written, known),
        _ => true,
    })
}

fn has_more_than(written: &Value, known: &Value) -> bool {
    match (written, known) {
        (Value::Object(fields), _) => {
            fields.iter().any(|(name, field)| known.get(name).is_none_or(|known| has_more_than(field, known)))
        }
        (Value::Array(items), Value::Array(known)) => {
            items.iter().zip(known).any(|(item, known)| has_more_than(item, known))
        }
        _ => false,
    }
}

fn announces_its_end(folder: &RunFolder) -> bool {
    let job = fs::read_to_string(folder.job()).unwrap_or_default();
    Draft::from_file(&folder.job(), job).is_ok_and(|job| job.has("hooks.on_end") || job.has("notify"))
}

/// Begins the warning of an ending that could not be posted.
pub const NOTIFY_WARNING: &str = "notify.url was not told of the ending";

/// Whether a warning is about announcing the ending, which comes after the journal's end and so is in `result.json` alone.
pub fn is_late_warning(warning: &str) -> bool {
    warning.contains("hooks.on_end") || warning.contains(NOTIFY_WARNING)
}
