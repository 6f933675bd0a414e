//! What has become of each of a batch's runs.
//!
//! The runs' own records say. The batch keeps a note of each ending too, so that a run which has been pruned still
//! counts as done, and as paid for.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};

use serde::{Deserialize, Serialize};
use shotclock_client::control;
use shotclock_core::batch::{Rest, RunKey};
use shotclock_core::usage::Usage;
use shotclock_core::views::record::Record;
use shotclock_store::{At, BatchFolder, Home, Result};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Note {
    pub key: RunKey,
    /// `None` for a run that is live.
    pub rest: Option<Rest>,
    pub usage: Usage,
}

impl Note {
    pub fn of(key: RunKey, record: &Record) -> Self {
        Self { key, rest: Rest::of(record), usage: record.usage }
    }

    pub fn has_passed(&self) -> bool {
        self.rest.as_ref().is_some_and(|rest| rest.has_passed)
    }

    pub fn has_ended(&self) -> bool {
        self.rest.as_ref().is_some_and(|rest| rest.ended.is_some())
    }

    pub fn keep(&self, batch: &BatchFolder) -> Result<()> {
        let path = batch.endings();
        // The newline comes first, to end a line that a full disk has cut short.
        let line = format!("\n{}", serde_json::to_string(self).at("write", &path)?);
        let file = File::options().append(true).create(true).open(&path);
        file.and_then(|mut file| file.write_all(line.as_bytes())).at("write", &path)
    }
}

#[derive(Default)]
pub(super) struct History {
    pub notes: BTreeMap<RunKey, Note>,
    /// The endings that the batch has no note of yet.
    pub unkept: Vec<RunKey>,
    /// The ids that look like those of the batch's runs, and belong to others.
    taken: Vec<RunKey>,
}

impl History {
    pub fn read(home: &Home, batch: &BatchFolder) -> Result<Self> {
        let mut history = Self { notes: kept_notes(batch)?, ..Self::default() };
        for folder in home.runs()? {
            let Some(key) = RunKey::from_id(&batch.id, &folder.id) else { continue };
            let record = match control::reconciled_record(&folder) {
                // The note stands for a run that is damaged, or is being removed.
                Err(_) if history.notes.contains_key(&key) => continue,
                record => record?,
            };
            if record.batch.as_ref() != Some(&batch.id) {
                history.taken.push(key);
                continue;
            }
            let note = Note::of(key, &record);
            if note.has_ended() && history.notes.get(&key) != Some(&note) {
                history.unkept.push(key);
            }
            history.notes.insert(key, note);
        }
        Ok(history)
    }

    pub fn of_item(&self, item: u32) -> impl DoubleEndedIterator<Item = &Note> {
        self.notes.range(RunKey { item, run: 0 }..=RunKey { item, run: u32::MAX }).map(|(_, note)| note)
    }

    /// The highest number that a run of `item` cannot have.
    pub fn last_run_of(&self, item: u32) -> u32 {
        let taken = self.taken.iter().filter(|key| key.item == item).copied();
        self.of_item(item).map(|note| note.key).chain(taken).map(|key| key.run).max().unwrap_or(0)
    }
}

fn kept_notes(batch: &BatchFolder) -> Result<BTreeMap<RunKey, Note>> {
    let path = batch.endings();
    let file = match File::open(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(BTreeMap::new()),
        file => file.at("read", &path)?,
    };
    let mut notes = BTreeMap::new();
    for line in BufReader::new(file).split(b'\n') {
        if let Ok(note) = serde_json::from_slice::<Note>(&line.at("read", &path)?) {
            notes.insert(note.key, note);
        }
    }
    Ok(notes)
}
