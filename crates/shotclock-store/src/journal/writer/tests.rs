//! A flood, and the thread that writes it.

use std::os::unix::fs::MetadataExt;

use tempfile::TempDir;

use super::*;
use crate::journal::reader::{Reader, chain_tip};
use crate::layout::Home;
use crate::redact::MASK;

/// A journal, and the texts that it has shown.
struct Flood {
    journal: Journal,
    folder: RunFolder,
    pushed: Vec<String>,
    shown: Vec<String>,
    _home: TempDir,
}

fn words(entry: &Entry) -> String {
    match &entry.event {
        Event::Text { text, .. } | Event::MessageAccepted { text, .. } => text.clone(),
        other => panic!("{other:?} was never pushed"),
    }
}

impl Flood {
    fn new() -> Self {
        Self::hiding(&[])
    }

    fn hiding(secrets: &[String]) -> Self {
        let home = tempfile::tempdir().unwrap();
        let claim = Home::at(home.path()).unwrap().claim(None).unwrap();
        let folder = claim.folder.clone();
        let journal = claim.create("", &Redactor::new(secrets).into(), |_| Ok(())).unwrap();
        Self { journal, folder, pushed: Vec::new(), shown: Vec::new(), _home: home }
    }

    /// Pushes a batch that counts as a flood.
    fn push(&mut self) {
        let text = format!("{}{}", self.pushed.len(), ".".repeat(MERGED_TEXT_BYTES));
        self.pushed.push(text.clone());
        self.journal.push(Timestamp::UNIX_EPOCH, Event::Text { text, parent: None });
    }

    /// Returns whether anything is still to be shown.
    fn flush(&mut self, may_lag: bool) -> Result<bool> {
        let mut show = |entries: &[Entry]| self.shown.extend(entries.iter().map(words));
        self.journal.flush_finished(may_lag, &mut show).map(|since| since.is_some())
    }

    fn finish(&mut self) {
        self.journal.flush(&mut |entries| self.shown.extend(entries.iter().map(words))).unwrap();
    }

    /// Leaves as many batches with the writer thread as it takes, none of them written.
    fn get_ahead(&mut self) {
        let file = self.journal.file.clone();
        let _busy = lock(&file);
        for _ in 0..MAX_BATCHES {
            self.push();
            assert!(self.flush(true).unwrap());
        }
        assert!(self.shown.is_empty());
    }

    fn stored(&self) -> Vec<String> {
        let mut reader = Reader::open(&self.folder).unwrap();
        std::iter::from_fn(|| reader.next_entry().unwrap()).map(|entry| words(&entry)).collect()
    }

    fn assert_whole(&self) {
        assert!(self.shown == self.pushed);
        assert!(self.stored() == self.pushed);
        assert_eq!(chain_tip(&self.folder).unwrap(), self.journal.tip());
    }
}

#[test]
fn a_flood_is_shown_in_order_once_it_is_written_and_never_gets_far_ahead() {
    let mut flood = Flood::new();
    flood.get_ahead();
    // Enough for several syncs in the background, and for space to be allocated ahead.
    for _ in 0..600 {
        flood.push();
        flood.flush(true).unwrap();
        assert!(flood.pushed.len() - flood.shown.len() <= MAX_BATCHES);
        assert_eq!(flood.journal.tip().lines, flood.shown.len() as u64);
        assert!(flood.folder.journal().metadata().unwrap().len() >= flood.journal.tip().bytes);
    }
    flood.finish();
    flood.assert_whole();
    assert!(flood.journal.seems_untouched());

    drop(flood.journal);
    let file = flood.folder.journal().metadata().unwrap();
    assert!(file.blocks() * 512 < file.len() + (1 << 20));
}

#[test]
fn a_secret_split_between_batches_is_masked_whichever_thread_redacts_them() {
    let mut flood = Flood::hiding(&["hunter2".into()]);
    let texts = (0..400).map(|number| format!("ter2 {number}{} hun", ".".repeat(MERGED_TEXT_BYTES)));
    let texts: Vec<_> = texts.chain(["ter2.".into()]).collect();
    for text in texts.clone() {
        flood.journal.push(Timestamp::UNIX_EPOCH, Event::Text { text, parent: None });
        flood.flush(true).unwrap();
    }
    flood.finish();
    assert!(flood.stored().concat() == texts.concat().replace("hunter2", MASK));
    assert!(flood.shown == flood.stored());
}

#[test]
fn a_decision_waits_for_the_flood_before_it() {
    let mut flood = Flood::new();
    flood.get_ahead();
    flood.push();
    flood.pushed.push("stop".into());
    flood.journal.push(Timestamp::UNIX_EPOCH, Event::MessageAccepted { id: None, text: "stop".into() });
    assert!(!flood.flush(true).unwrap());
    flood.assert_whole();
}

#[test]
fn a_flood_that_may_not_lag_catches_up_whether_or_not_it_goes_on() {
    for more in [0, 1] {
        let mut flood = Flood::new();
        flood.get_ahead();
        for _ in 0..more {
            flood.push();
        }
        assert!(!flood.flush(false).unwrap());
        flood.assert_whole();
    }
}

#[test]
fn a_write_that_fails_behind_a_flood_is_reported() {
    let mut flood = Flood::new();
    let read_only = File::open(flood.folder.journal()).unwrap();
    flood.journal = Journal::without_secrets(WriteAccess { file: read_only, tip: Tip::START }, &flood.folder);
    flood.get_ahead();
    let error = flood.journal.flush(&mut |entries| assert!(entries.is_empty())).unwrap_err();
    assert!(error.to_string().contains("events.jsonl"), "{error}");
    assert_eq!(flood.journal.tip(), Tip::START);
}
