//! Accepting a batch, or another round of one. Nothing is in force until every item has passed its check.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, BufWriter, Write};

use shotclock_client::secrets;
use shotclock_core::batch::{Item, Lane, MAX_RUNS};
use shotclock_core::job::Draft;
use shotclock_core::text::list_some;
use shotclock_store::{
    At, BatchFolder, BatchLock, BatchRequest, BatchSettings, BatchSite, Home, PrivateDir, RoundFolder,
    create_durable_dir, json_file, remove_tree, sync_tree,
};

use super::check::Checker;
use super::driver::{Driver, lock};
use super::entry::{self, Entry, Head};
use super::error::{BatchError, Result};
use super::history::History;
use crate::offline::queue::{self, SentFile};

const MAX_JOBS: usize = 1000;

/// What a batch is asked for, beside its items.
pub struct Options {
    /// With none, the batch gets a new one.
    pub id: Option<String>,
    pub jobs: usize,
    pub budget_usd: Option<f64>,
    pub site: BatchSite,
    pub request: Option<BatchRequest>,
    /// The files that have come over the API for every item.
    pub files: Vec<SentFile>,
}

impl Options {
    pub fn check(&self) -> Result<()> {
        if !(1..=MAX_JOBS).contains(&self.jobs) {
            return Err(BatchError::Jobs);
        }
        if self.budget_usd.is_some_and(|budget| !budget.is_finite() || budget <= 0.0) {
            return Err(BatchError::Budget);
        }
        Ok(())
    }
}

/// Removes a round that was not accepted, and with the first, its batch.
struct Unaccepted(Option<std::path::PathBuf>);

impl Drop for Unaccepted {
    fn drop(&mut self) {
        if let Some(folder) = &self.0 {
            _ = remove_tree(folder);
        }
    }
}

pub struct Intake {
    // It is dropped before the lock is.
    unaccepted: Unaccepted,
    lock: BatchLock,
    home: Home,
    batch: BatchFolder,
    settings: BatchSettings,
    round: RoundFolder,
    history: History,
    /// Each item's number, by a digest of the item.
    numbers: BTreeMap<u64, u32>,
    /// How many items of this round had each digest before the last that has it.
    alike: BTreeMap<u64, u64>,
    /// The numbers that this round has.
    added: BTreeSet<u32>,
    items: BufWriter<File>,
    shared_files: Vec<SentFile>,
    /// The item's own files with which the scratch folder was last filled.
    unpacked: Option<Vec<SentFile>>,
    pub checker: Checker,
}

impl Intake {
    pub fn begin(home: &Home, options: Options) -> Result<Self> {
        options.check()?;
        let Options { id, jobs, budget_usd, site, request, files } = options;
        let batch = home.batch(&id.unwrap_or_else(|| secrets::random()[..8].to_owned()))?;
        home.check_writable()?;
        create_durable_dir(&batch.dir)?;
        let lock = lock(&batch)?.ok_or_else(|| BatchError::StillRunning(batch.id.clone()))?;

        let before = batch.settings()?;
        if let Some(budget) =
            before.as_ref().and_then(|before| before.budget_usd).filter(|_| budget_usd.is_none())
        {
            return Err(BatchError::BudgetDropped { batch: batch.id, budget });
        }
        let number = before.as_ref().map_or(1, |before| before.round + 1);
        let round = batch.round(number);
        let unaccepted =
            Unaccepted(Some(if before.is_some() { round.path().into() } else { batch.dir.clone() }));
        remove_tree(round.path())?;
        create_durable_dir(round.path())?;
        Ok(Self {
            unaccepted,
            lock,
            history: History::read(home, &batch)?,
            numbers: json_file::read(&batch.numbers())?.unwrap_or_default(),
            alike: BTreeMap::new(),
            added: BTreeSet::new(),
            items: BufWriter::new(File::create(round.items()).at("write", &round.items())?),
            home: home.clone(),
            settings: BatchSettings { round: number, jobs, budget_usd, site, request },
            batch,
            round,
            shared_files: files,
            unpacked: None,
            checker: Checker::default(),
        })
    }

    /// `draft` has [joined the batch](Draft::join_batch). `files` have come with it over the API.
    pub fn add(&mut self, item: Item, draft: Draft, files: Vec<SentFile>) -> Result<()> {
        if self.added.len() == MAX_RUNS {
            return Err(BatchError::Size);
        }
        let lane = match self.settings.site {
            BatchSite::Here => self.checker.check(&draft)?,
            BatchSite::Queue | BatchSite::Pods => self.check_sent(&draft, &files)?,
        };
        let number = self.number_of(&item);
        let head = Head { number, earlier_runs: self.history.last_run_of(number), lane };
        let written = serde_json::to_writer(&mut self.items, &Entry { head, item, draft, files });
        written
            .map_err(io::Error::from)
            .and_then(|()| self.items.write_all(b"\n"))
            .at("write", &self.round.items())?;
        Ok(())
    }

    /// Puts the round in force. Once this returns, it survives a power cut.
    pub fn finish(mut self) -> Result<Driver> {
        if self.added.is_empty() {
            return Err(BatchError::Size);
        }
        self.check_for_edited_rows()?;
        self.items.flush().at("write", &self.round.items())?;
        remove_tree(&self.round.scratch())?;
        if !self.shared_files.is_empty() {
            json_file::write(&self.round.shared_files(), &self.shared_files)?;
        }
        sync_tree(self.round.path())?;
        json_file::write(&self.batch.numbers(), &std::mem::take(&mut self.numbers))?;
        json_file::write(&self.batch.settings_file(), &self.settings)?;
        self.unaccepted.0 = None;
        _ = remove_tree(self.batch.round(self.settings.round - 1).path());
        drop((self.history, self.alike, self.added));
        Driver::new(self.home, self.batch, self.lock)
    }

    fn check_sent(&mut self, draft: &Draft, files: &[SentFile]) -> Result<Lane> {
        let scratch = PrivateDir::at(self.round.scratch());
        if self.unpacked.as_deref() != Some(files) {
            remove_tree(scratch.path())?;
            queue::unpack(&entry::with_shared(files, &self.shared_files), &scratch)?;
            self.unpacked = Some(files.into());
        }
        let is_for_a_pod = self.settings.site == BatchSite::Pods;
        let draft = queue::with_defaults(draft.clone(), &scratch, is_for_a_pod)?;
        if is_for_a_pod {
            return Ok(self
                .checker
                .check_for_elsewhere(&draft, &queue::check_for_a_pod(&draft, &scratch)?)?);
        }
        queue::check_for_pipes(&draft, &scratch)?;
        // The server's own queue has runs take turns in a folder.
        Ok(Lane { folder: None, ..self.checker.check(&draft)? })
    }

    /// An item keeps its number from round to round. Of several that are alike, the first is the first again.
    fn number_of(&mut self, item: &Item) -> u32 {
        let identity = serde_json::to_vec(&item.identity()).unwrap_or_default();
        let digest = u64::from_str_radix(&secrets::fingerprint(&identity)[..16], 16).unwrap_or_default();
        let alike = self.alike.entry(digest).and_modify(|earlier| *earlier += 1).or_insert(0);
        let next = self.numbers.len() as u32 + 1;
        let number = *self.numbers.entry(digest.wrapping_add(*alike)).or_insert(next);
        self.added.insert(number);
        number
    }

    fn check_for_edited_rows(&self) -> Result<()> {
        if self.settings.round == 1 {
            return Ok(());
        }
        let mut before = BTreeSet::new();
        entry::each_head(&self.batch.round(self.settings.round - 1), |head, _| {
            _ = before.insert(head.number)
        })?;
        let gone = before.difference(&self.added).flat_map(|item| self.history.of_item(*item));
        let runs =
            list_some(gone.filter(|note| note.has_passed()).map(|note| note.key.id_in(&self.batch.id)));
        if runs.is_empty() || self.added.is_subset(&before) {
            return Ok(());
        }
        Err(BatchError::RowsEdited { batch: self.batch.id.clone(), runs })
    }
}
