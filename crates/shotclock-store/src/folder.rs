//! One run on disk.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use shotclock_core::event::{Event, FORMAT};
use shotclock_core::outcome::{Ending, Reason};
use shotclock_core::record::{Fold, Record};

use crate::{At, Error, Journal, Reader, Result, remove_tree, write_atomically};

#[derive(Clone, Debug)]
pub struct RunFolder {
    pub id: String,
    /// The record of the run.
    pub dir: PathBuf,
    /// What belongs to the agent and to the live runner. Never published.
    pub private: PathBuf,
}

impl RunFolder {
    pub fn job(&self) -> PathBuf {
        self.dir.join("job.toml")
    }

    /// The job without redaction, to resume the run from.
    pub fn private_job(&self) -> PathBuf {
        self.private.join("job.toml")
    }

    pub fn journal(&self) -> PathBuf {
        self.dir.join("events.jsonl")
    }

    pub fn result(&self) -> PathBuf {
        self.dir.join("result.json")
    }

    pub fn agent_log(&self) -> PathBuf {
        self.dir.join("agent.log")
    }

    pub fn patch(&self) -> PathBuf {
        self.dir.join("changes.patch")
    }

    pub fn iteration(&self, number: u32) -> PathBuf {
        self.dir.join("iterations").join(number.to_string())
    }

    pub fn output(&self, iteration: u32) -> PathBuf {
        self.iteration(iteration).join("output")
    }

    pub fn feedback(&self, iteration: u32) -> PathBuf {
        self.iteration(iteration).join("feedback.txt")
    }

    pub fn transcript(&self, iteration: u32) -> PathBuf {
        self.iteration(iteration).join("transcript.jsonl")
    }

    /// A path inside the folder, as the journal names it.
    pub fn name_of(&self, path: &Path) -> String {
        path.strip_prefix(&self.dir).unwrap_or(path).to_string_lossy().into_owned()
    }

    /// Disk space that is set aside for recording the end of a run that has filled the disk.
    pub(crate) fn reserve(&self) -> PathBuf {
        self.private.join("reserve")
    }

    /// A link whose target is the chain's head when the run ended. Without it, a journal that was cut
    /// short and has lost its `result.json` would pass for that of a runner that was killed.
    pub(crate) fn first_head(&self) -> PathBuf {
        self.private.join("head")
    }

    pub(crate) fn may_end_in(&self, head: &str) -> bool {
        self.first_head().read_link().ok().is_none_or(|kept| kept.to_str() == Some(head))
    }

    /// For one who holds the journal, and is about to add to it.
    pub fn forget_result(&self) -> Result<()> {
        [self.first_head(), self.result()].iter().try_for_each(|path| remove_tree(path))
    }

    /// Whether a runner holds the journal. The kernel lets go of its lock however it dies.
    pub fn is_live(&self) -> bool {
        File::open(self.journal())
            .is_ok_and(|journal| matches!(journal.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Blocks until no runner holds the journal.
    pub fn wait(&self) -> Result<()> {
        File::open(self.journal()).and_then(|journal| journal.lock_shared()).at("wait for", &self.journal())
    }

    pub fn write_result(&self, record: &Record) -> Result<()> {
        let mut json = serde_json::to_vec_pretty(record).at("write", &self.result())?;
        json.push(b'\n');
        record.chain_head.iter().for_each(|head| _ = std::os::unix::fs::symlink(head, self.first_head()));
        write_atomically(&self.result(), &json)
    }

    /// The record of a run that has ended or is parked, without reading its journal.
    pub fn read_result(&self) -> Option<Record> {
        let mut record: Record = serde_json::from_slice(&fs::read(self.result()).ok()?).ok()?;
        // The folder may have been moved since.
        let then = std::mem::replace(&mut record.dir, self.dir.clone());
        record.report = record
            .report
            .map(|report| report.strip_prefix(then).map_or(report.clone(), |rest| self.dir.join(rest)));
        (!record.has_a_runner() && record.format <= FORMAT).then_some(record)
    }

    /// The record, from the journal. A run whose runner has died is ended here, as lost.
    pub fn replay(&self) -> Result<Record> {
        // Of several commands that find the same lost run, one ends it.
        let turn = File::open(&self.dir).at("open", &self.dir)?;
        _ = turn.lock();
        // Nor may anyone resume it meanwhile.
        let held = File::open(self.journal()).at("open", &self.journal())?;
        if held.try_lock_shared().is_err() {
            return Ok(self.fold()?.0.record(jiff::Timestamp::now()));
        }
        let (mut fold, reader) = self.fold()?;
        if fold.so_far().has_a_runner() {
            let message =
                "the runner died without recording an ending: it was killed, or the machine went down";
            let mut journal = Journal::reopen(self, reader.tip());
            journal.push(fold.last_time(), Event::RunEnded(Ending::runner_error(Reason::Lost, message)));
            // A read-only copy of a run still reads as lost.
            _ = journal.flush(&mut |entries| entries.iter().for_each(|entry| fold.apply(entry)));
            fold.set_chain_head(journal.tip().head.to_string());
        }
        let record = fold.record(fold.last_time());
        _ = self.write_result(&record);
        Ok(record)
    }

    pub(crate) fn fold(&self) -> Result<(Fold, Reader)> {
        let (mut fold, mut reader) = (Fold::new(self.dir.clone()), Reader::open(self)?);
        while let Some(entry) = reader.next_entry()? {
            fold.apply(&entry);
        }
        fold.set_chain_head(reader.tip().head.to_string());
        match fold.so_far().format {
            0 => {
                Err(std::io::Error::other("it does not begin with a run's start")).at("read", &self.journal())
            }
            format if format > FORMAT => Err(Error::NewerFormat { run: self.id.clone(), format }),
            _ => Ok((fold, reader)),
        }
    }

    pub fn remove(&self) -> Result<()> {
        remove_tree(&self.private)?;
        remove_tree(&self.dir)
    }
}
