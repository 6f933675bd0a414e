//! The runs under `SHOTCLOCK_HOME`.

use std::io::Write;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use shotclock_client::api::{Audit, Filter};
use shotclock_client::control;
use shotclock_core::batch::{Progress, RunKey};
use shotclock_core::command::Command;
use shotclock_core::resumption::Changes;
use shotclock_core::retention::{Prune, Pruned};
use shotclock_core::views::record::{Record, State};
use shotclock_runner::batch;
use shotclock_runner::offline::{self, Done, Taker, Woken, announce};
use shotclock_store::{Home, RunFolder, Tail};

use super::{Lines, Reach, Site};
use crate::view::warn;

/// Polled, because a user has only a few inotify instances and a fleet would use them up.
const POLL: Duration = Duration::from_millis(50);
const READ_BYTES: u64 = 128 << 10;
/// Fewer records than this are not worth a thread of their own.
const MIN_RUNS_PER_THREAD: usize = 100;

/// The runs of this machine.
pub struct Local(pub Home);

impl Local {
    pub fn locate() -> Result<Self> {
        Ok(Self(Home::locate()?))
    }

    fn folder(&self, run: &str) -> Result<RunFolder> {
        Ok(self.0.find(run)?)
    }

    /// Has an ending announced that this command may be the first to find. A folder that is given by its path is only read.
    fn announce<T>(&self, run: &str, announce: fn(&Home, &RunFolder) -> shotclock_store::Result<T>) {
        if let Some(folder) = self.0.get(run)
            && let Err(error) = announce(&self.0, &folder)
        {
            warn(error);
        }
    }
}

/// Whether the run has ended or parked, so that nothing more happens to it unless a person acts.
fn is_settled(record: &Record) -> bool {
    matches!(record.state, State::Parked | State::Ended)
}

/// Reads the runs' records on all cores.
fn read_all(runs: &[RunFolder]) -> Vec<Record> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let shares = runs.chunks(runs.len().div_ceil(cores).max(MIN_RUNS_PER_THREAD));
    std::thread::scope(|scope| {
        let readers: Vec<_> = shares.map(|share| scope.spawn(move || read_each(share))).collect();
        readers.into_iter().flat_map(|reader| reader.join().unwrap_or_default()).collect()
    })
}

/// A run that cannot be read is reported and left out.
fn read_each(runs: &[RunFolder]) -> Vec<Record> {
    let mut records = Vec::with_capacity(runs.len());
    for run in runs {
        match control::reconciled_record(run) {
            // A folder that was copied or renamed goes by its own name.
            Ok(record) => records.push(Record { run: run.id.clone(), ..record }),
            Err(error) => warn(error),
        }
    }
    records
}

impl Site for Local {
    fn find(&self, wanted: &str) -> Result<String> {
        let folder = self.folder(wanted)?;
        // The folder of an artifact, which has no id here.
        Ok(if wanted.contains('/') { wanted.into() } else { folder.id })
    }

    fn record(&self, run: &str) -> Result<Record> {
        let record = control::reconciled_record(&self.folder(run)?)?;
        self.announce(run, announce::start);
        Ok(record)
    }

    fn records(&self, filter: &Filter) -> Result<(Vec<Record>, bool)> {
        let limit = filter.limit.unwrap_or(usize::MAX);
        let mut runs = if filter.limit.is_some() { self.0.newest_runs()? } else { self.0.runs()? };
        if let Some(batch) = &filter.batch {
            runs.retain(|run| RunKey::from_id(batch, &run.id).is_some());
        }
        if *filter == (Filter { limit: filter.limit, ..Filter::default() }) {
            runs.truncate(limit.saturating_add(1));
        }
        let mut records = read_all(&runs);
        for record in records.iter().filter(|record| record.state == State::Ended) {
            self.announce(&record.run, announce::start);
        }
        let now = Timestamp::now();
        records.retain(|record| filter.matches(record, now));
        records.sort_by_cached_key(|record| std::cmp::Reverse(record.started));
        let has_more = records.len() > limit;
        records.truncate(limit);
        Ok((records, has_more))
    }

    fn wait(&self, run: &str) -> Result<Record> {
        let folder = self.folder(run)?;
        loop {
            folder.wait()?;
            self.announce(run, announce::finish);
            // Another command may have got there first.
            folder.wait()?;
            let record = control::reconciled_record(&folder)?;
            if is_settled(&record) {
                return Ok(record);
            }
            std::thread::sleep(POLL);
        }
    }

    fn journal(&self, run: &str, reach: Reach, lines: Lines<'_>) -> Result<()> {
        let folder = self.folder(run)?;
        let mut tail = Tail::after(&folder, 0)?;
        loop {
            // Looking at a lost run gives it its last line.
            let has_more_to_come = folder.is_live() || !is_settled(&control::reconciled_record(&folder)?);
            loop {
                let read = tail.read(READ_BYTES)?;
                lines(&read)?;
                if read.is_empty() {
                    break;
                }
            }
            if reach == Reach::SoFar || !has_more_to_come {
                self.announce(run, announce::start);
                return Ok(());
            }
            std::thread::sleep(POLL);
        }
    }

    fn page(&self, run: &str) -> Result<String> {
        Ok(shotclock_server::standalone_page(&self.folder(run)?)?)
    }

    fn patch(&self, run: &str, out: &mut dyn Write) -> Result<()> {
        Ok(offline::write_patch(&self.folder(run)?, out)?)
    }

    fn audit(&self, run: &str) -> Result<Audit> {
        let audit = Audit::of(&self.folder(run)?);
        self.announce(run, announce::start);
        Ok(audit)
    }

    fn command(&self, run: &str, command: Command) -> Result<Done> {
        let done = offline::command(&self.0, &self.folder(run)?, &command, Taker::Caller);
        if done.is_err() {
            self.announce(run, announce::start);
        }
        Ok(done?)
    }

    fn cancel(&self, run: &str) -> Result<()> {
        let cancelled = offline::cancel(&self.folder(run)?);
        if cancelled.is_err() {
            self.announce(run, announce::start);
        }
        Ok(cancelled?)
    }

    fn resume(&self, run: &str, changes: Changes) -> Result<Woken> {
        Ok(offline::resume(&self.0, &self.folder(run)?, &changes, Taker::Caller)?)
    }

    fn remove(&self, run: &str) -> Result<bool> {
        self.announce(run, announce::finish);
        match self.0.get(run) {
            Some(folder) => Ok(self.0.remove_if_ended(&folder)?),
            None => Ok(false),
        }
    }

    fn prune(&self, options: &Prune) -> Result<Pruned> {
        Ok(offline::prune(&self.0, options)?)
    }

    fn batch(&self, id: &str) -> Result<Progress> {
        Ok(batch::progress(&self.0, &batch::find(&self.0, id)?)?)
    }

    fn batch_records(&self, id: &str, visit: &mut dyn FnMut(Record) -> Result<()>) -> Result<()> {
        batch::each_record(&self.0, &batch::find(&self.0, id)?, visit)
    }

    fn batch_page(&self, id: &str) -> Result<String> {
        let (records, _) = self.records(&Filter { batch: Some(id.into()), ..Filter::default() })?;
        Ok(shotclock_server::standalone_batch_page(self.batch(id)?, records)?)
    }

    fn cancel_batch(&self, id: &str) -> Result<()> {
        if let Some(driver) = batch::cancel(&self.0, &batch::find(&self.0, id)?)? {
            driver.run(&mut |_| {})?;
        }
        Ok(())
    }
}
