//! Removing old runs and spare copies, for the command line and for a server.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use shotclock_client::control;
use shotclock_core::retention::{Prune, Pruned, Removed, has_undelivered_work};
use shotclock_core::views::record::Record;
use shotclock_store::{Dependents, DiskUsage, Error, Home, Result, RunFolder};
use shotclock_workspace::{kept_workspaces, remove_kept_workspace};

use crate::lifecycle::stored_job;

/// Something that may be removed.
struct Candidate {
    kind: Kind,
    /// When the run ended, or the spare was last used.
    since: SystemTime,
    bytes: Option<u64>,
}

enum Kind {
    Spare(PathBuf),
    Run(RunFolder),
}

/// Only a state folder that cannot be listed is an error. What fails for one run is in the answer.
pub fn prune(home: &Home, options: &Prune) -> Result<Pruned> {
    let mut pruner =
        Pruner { options, dependents: Dependents::of(home), total: 0, pruned: Pruned::default() };
    let mut candidates = pruner.candidates(home)?;
    if options.needs_sizes() {
        pruner.total = total_bytes(home);
        pruner.measure(&mut candidates);
    }
    for candidate in &candidates {
        if options.takes(age(candidate.since), pruner.total) {
            pruner.remove(candidate);
        }
    }
    let Pruner { total, mut pruned, .. } = pruner;
    if options.needs_sizes() {
        // A file that a kept run also links to has not been freed.
        pruned.bytes_left = Some(if options.dry_run { total } else { total_bytes(home) });
    }
    Ok(pruned)
}

fn total_bytes(home: &Home) -> u64 {
    let mut usage = DiskUsage::default();
    // With the dot, a folder that is a link to another disk is measured too.
    home.folders().iter().map(|folder| usage.measure(&folder.join("."))).sum()
}

fn age(since: SystemTime) -> Duration {
    since.elapsed().unwrap_or_default()
}

struct Pruner<'a> {
    options: &'a Prune,
    dependents: Dependents<'a>,
    /// What the state folder takes by now, if that was measured.
    total: u64,
    pruned: Pruned,
}

impl Pruner<'_> {
    /// In the order of their removal: the spares, which only save time, and then the runs, the oldest first.
    fn candidates(&self, home: &Home) -> Result<Vec<Candidate>> {
        let mut candidates = Vec::new();
        for (folder, since) in kept_workspaces(home)? {
            candidates.push(Candidate { kind: Kind::Spare(folder), since, bytes: None });
        }
        for run in home.runs()?.into_iter().chain(home.orphans()?) {
            if self.options.private_only && run.private.removable_entries().is_empty() {
                continue;
            }
            if let Some(since) = self.end_of(&run) {
                candidates.push(Candidate { kind: Kind::Run(run), since, bytes: None });
            }
        }
        candidates.sort_by_key(|candidate| (matches!(candidate.kind, Kind::Run(_)), candidate.since));
        Ok(candidates)
    }

    /// `None` for a run that has not ended.
    fn end_of(&self, run: &RunFolder) -> Option<SystemTime> {
        let record =
            if self.options.dry_run { control::record(run) } else { control::reconciled_record(run) };
        let Ok(record) = record else { return run.last_written() };
        // A parked run outlasts its expiry if its journal is too damaged to take an ending.
        let end = SystemTime::try_from(record.ended.or(record.expires)?).ok()?;
        (record.ended.is_some() || end <= SystemTime::now()).then_some(end)
    }

    /// A file that several share is freed by the last of them to go, so that one is measured first.
    fn measure(&self, candidates: &mut [Candidate]) {
        let mut usage = DiskUsage::default();
        for candidate in candidates.iter_mut().rev() {
            let paths = match &candidate.kind {
                Kind::Spare(folder) => vec![folder.clone()],
                Kind::Run(run) if self.options.private_only => run.private.removable_entries(),
                Kind::Run(run) => vec![run.dir.clone(), run.private.path().into()],
            };
            candidate.bytes = Some(paths.iter().map(|path| usage.measure(path)).sum());
        }
    }

    fn remove(&mut self, candidate: &Candidate) {
        let removal = match &candidate.kind {
            Kind::Spare(_) if self.options.dry_run => Ok(true),
            Kind::Spare(folder) => remove_kept_workspace(folder),
            Kind::Run(run) => self.remove_run(run, candidate.since),
        };
        match removal {
            Ok(true) => self.note_removed(candidate),
            Ok(false) => {}
            Err(error @ (Error::LaterRelease { .. } | Error::HalfApplied(_) | Error::InUse { .. })) => {
                self.pruned.kept.push(error.to_string());
            }
            Err(error) => self.pruned.failures.push(error.to_string()),
        }
    }

    /// Returns whether the run was removed, or would be.
    fn remove_run(&mut self, run: &RunFolder, ended: SystemTime) -> Result<bool> {
        let Some(removable) = run.lock_for_removal(&mut self.dependents)? else { return Ok(false) };
        if let Some(record) = run.read_result() {
            // Since it was listed, the run may have been resumed and have ended again.
            if record.ended.and_then(|time| SystemTime::try_from(time).ok()) > Some(ended) {
                return Ok(false);
            }
            if !self.options.force && holds_undelivered_work(run, &record) {
                self.pruned.undelivered.push(run.id.clone());
                return Ok(false);
            }
        }
        if self.options.dry_run {
            return Ok(true);
        }
        if self.options.private_only {
            removable.remove_private()?;
        } else {
            removable.remove()?;
        }
        Ok(true)
    }

    fn note_removed(&mut self, Candidate { kind, bytes, .. }: &Candidate) {
        self.total = self.total.saturating_sub(bytes.unwrap_or(0));
        let (list, id) = match kind {
            Kind::Run(run) => (&mut self.pruned.runs, run.id.clone()),
            Kind::Spare(folder) => {
                (&mut self.pruned.spares, folder.file_name().unwrap_or_default().display().to_string())
            }
        };
        list.push(Removed { id, bytes: *bytes });
    }
}

fn holds_undelivered_work(run: &RunFolder, record: &Record) -> bool {
    let has_on_success = || matches!(stored_job::read(run), Ok(Ok(job)) if job.has("hooks.on_success"));
    // A run on another machine has left only a patch here, and nothing tells whether that was fetched.
    has_undelivered_work(record, has_on_success) && run.private.change().exists()
}
