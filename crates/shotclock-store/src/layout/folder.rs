//! One run on disk.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use cap_std::fs::Dir;
use shotclock_core::journal::{Event, FORMAT};
use shotclock_core::outcome::{Ending, Reason};
use shotclock_core::time::as_journaled;
use shotclock_core::views::record::{Fold, Record};
use walkdir::WalkDir;

use crate::{
    At, Error, History, Journal, PrivateDir, Reader, Result, remove_tree, stays_inside, write_atomically,
};

const LEASE_POLL: Duration = Duration::from_millis(100);

#[derive(Clone, Debug)]
pub struct RunFolder {
    pub id: String,
    /// The record of the run.
    pub dir: PathBuf,
    /// What belongs to the agent and to the live runner. Never published.
    pub private: PrivateDir,
}

impl RunFolder {
    pub const AGENT_LOG: &str = "agent.log";
    pub const PATCH: &str = "changes.patch";

    pub fn job(&self) -> PathBuf {
        self.dir.join("job.toml")
    }

    pub fn journal(&self) -> PathBuf {
        self.dir.join("events.jsonl")
    }

    pub fn result(&self) -> PathBuf {
        self.dir.join("result.json")
    }

    pub fn agent_log(&self) -> PathBuf {
        self.dir.join(Self::AGENT_LOG)
    }

    pub fn patch(&self) -> PathBuf {
        self.dir.join(Self::PATCH)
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

    pub(crate) fn may_end_in(&self, head: &str) -> bool {
        self.private.chain_head().read_link().ok().is_none_or(|kept| kept.to_str() == Some(head))
    }

    /// For one who holds the journal, and is about to add to it.
    pub fn forget_result(&self) -> Result<()> {
        [self.private.chain_head(), self.result()].iter().try_for_each(|path| remove_tree(path))?;
        self.touch();
        Ok(())
    }

    /// Lets a server see that a run has come to rest or left it, with one watch on the folder of all runs.
    fn touch(&self) {
        _ = File::open(&self.dir).and_then(|dir| dir.set_modified(SystemTime::now()));
    }

    pub fn lease_for(&self, duration: Duration) -> Result<()> {
        let lease = File::options().append(true).create(true).open(self.private.lease());
        lease
            .and_then(|lease| lease.set_modified(SystemTime::now() + duration))
            .at("write", &self.private.lease())
    }

    pub fn end_lease(&self) {
        _ = fs::remove_file(self.private.lease());
    }

    pub fn is_leased(&self) -> bool {
        self.private
            .lease()
            .metadata()
            .and_then(|lease| lease.modified())
            .is_ok_and(|until| until > SystemTime::now())
    }

    /// Whether the run has a runner, here or elsewhere. The kernel lets go of a runner's lock however it dies.
    pub fn is_live(&self) -> bool {
        let is_held = |journal: File| matches!(journal.try_lock_shared(), Err(TryLockError::WouldBlock));
        File::open(self.journal()).is_ok_and(is_held) || self.is_leased()
    }

    /// Blocks until the run has no runner.
    pub fn wait(&self) -> Result<()> {
        loop {
            File::open(self.journal())
                .and_then(|journal| journal.lock_shared())
                .at("wait for", &self.journal())?;
            if !self.is_leased() {
                return Ok(());
            }
            std::thread::sleep(LEASE_POLL);
        }
    }

    pub fn write_result(&self, record: &Record) -> Result<()> {
        let mut json = serde_json::to_vec_pretty(record).at("write", &self.result())?;
        json.push(b'\n');
        let keep = |head: &String| std::os::unix::fs::symlink(head, self.private.chain_head()).is_ok();
        let is_first = record.chain_head.as_ref().is_some_and(keep);
        let written = write_atomically(&self.result(), &json);
        // A head with no record says that someone removed it. Without either, the next reader writes both.
        if is_first && written.is_err() {
            _ = fs::remove_file(self.private.chain_head());
        }
        written.inspect(|()| self.touch())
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
        if held.try_lock_shared().is_err() || self.is_leased() {
            return Ok(self.fold()?.0.record(jiff::Timestamp::now()));
        }
        let (mut fold, reader) = self.fold()?;
        if fold.so_far().has_a_runner() {
            let message = match self.private.lease().exists() {
                true => {
                    "nothing was heard from the run for longer than it can last: its machine or its link went down"
                }
                false => {
                    "the runner died without recording an ending: it was killed, or the machine went down"
                }
            };
            let mut journal = Journal::reopen(self, reader.tip());
            journal.push(fold.last_time(), Event::RunEnded(Ending::runner_error(Reason::Lost, message)));
            // A read-only copy of a run still reads as lost.
            _ = journal.flush(&mut |entries| entries.iter().for_each(|entry| fold.apply(entry)));
            fold.set_chain_head(journal.tip().head.to_string());
        }
        let record = fold.record(fold.last_time());
        _ = self.write_result(&record);
        self.end_lease();
        Ok(record)
    }

    /// Ends a parked or queued run. `None` if it is no longer one.
    pub fn end_pending(&self, ending: Ending) -> Result<Option<Record>> {
        let mut history = History::new(self);
        let redactor = crate::redact::Redactor::new(&[]).into();
        let Some(mut journal) = Journal::take_over(self, redactor, |entry| history.apply(entry))? else {
            return Ok(None);
        };
        if !history.fold.so_far().state.is_pending() {
            return Ok(None);
        }
        self.forget_result()?;
        journal.push(as_journaled(jiff::Timestamp::now()), Event::RunEnded(ending));
        journal.flush(&mut |entries| entries.iter().for_each(|entry| history.apply(entry)))?;
        journal.sync()?;
        let record = history.rest(self, journal.tip());
        self.write_result(&record)?;
        Ok(Some(record))
    }

    pub(crate) fn fold(&self) -> Result<(Fold, Reader)> {
        let (mut fold, mut reader) = (Fold::new(self.dir.clone()), Reader::open(self)?);
        while let Some(entry) = reader.next_entry()? {
            fold.apply(&entry);
        }
        fold.set_chain_head(reader.tip().head.to_string());
        match fold.so_far().format {
            0 => Err(io::Error::other("it does not begin with a run's start")).at("read", &self.journal()),
            format if format > FORMAT => Err(Error::NewerFormat { run: self.id.clone(), format }),
            _ => Ok((fold, reader)),
        }
    }

    /// The run's files and their sizes, by name.
    pub fn files(&self) -> impl Iterator<Item = (String, u64)> {
        let entries = WalkDir::new(&self.dir).sort_by_file_name().into_iter().flatten();
        let files = entries.filter(|entry| entry.file_type().is_file());
        files.filter_map(|file| Some((self.name_of(file.path()), file.metadata().ok()?.len())))
    }

    /// Opens one of the run's files by a name that came from outside. No link leads out of the folder.
    pub fn open_file(&self, name: &str) -> io::Result<File> {
        let dir = Dir::open_ambient_dir(&self.dir, cap_std::ambient_authority())?;
        match stays_inside(Path::new(name)) && dir.symlink_metadata(name)?.is_file() {
            true => Ok(dir.open(name)?.into_std()),
            false => Err(io::ErrorKind::NotFound.into()),
        }
    }

    pub fn remove(&self) -> Result<()> {
        remove_tree(self.private.path())?;
        remove_tree(&self.dir)
    }
}
