//! The store through its public interface, on real files.

mod audit;
mod durability;
mod reading_back;

use jiff::Timestamp;
use serde_json::json;
use shotclock_core::journal::Event;
use shotclock_store::redact::Redactor;
use shotclock_store::{Claim, History, Home, Journal, Result, RunFolder};
use tempfile::TempDir;

fn event(json: serde_json::Value) -> Event {
    serde_json::from_value(json).unwrap()
}

fn start() -> Event {
    event(json!({
        "type": "run_started", "format": 1, "version": "0.1.0", "run": "a", "agent": "script",
        "sandbox": "full", "workspace": "/work", "max_iterations": 3,
    }))
}

fn ending() -> Event {
    event(json!({ "type": "run_ended", "outcome": "succeeded", "message": "done" }))
}

fn create(claim: Claim, history: &mut History) -> Result<Journal> {
    claim.create("", &Redactor::new(&[]).into(), |journal| write(journal, history, start()))
}

fn write(journal: &mut Journal, history: &mut History, event: Event) -> Result<()> {
    let second = journal.tip().lines.cast_signed();
    journal.push(Timestamp::from_second(second).unwrap(), event);
    journal.flush(&mut |entries| {
        for entry in entries {
            history.apply(entry);
        }
    })
}

/// A run that has started, as its runner holds it.
struct Run {
    journal: Journal,
    history: History,
    folder: RunFolder,
    home: TempDir,
}

impl Run {
    fn new() -> Self {
        let home = tempfile::tempdir().unwrap();
        let claim = Home::at(home.path()).unwrap().claim(Some("a")).unwrap();
        let folder = claim.folder.clone();
        let mut history = History::new(&folder);
        let journal = create(claim, &mut history).unwrap();
        Self { journal, history, folder, home }
    }

    fn write(&mut self, event: Event) -> Result<()> {
        write(&mut self.journal, &mut self.history, event)
    }

    fn record(&mut self) -> shotclock_core::views::record::Record {
        self.history.rest(&self.folder, self.journal.tip())
    }

    /// Lets go of the journal, as a runner that exits does.
    fn exit(self) -> (RunFolder, TempDir) {
        (self.folder, self.home)
    }
}
