//! Removing old runs and spare copies, for the command line and for a server.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use shotclock_client::control;
use shotclock_core::batch::RunKey;
use shotclock_core::retention::{Prune, Pruned, Removed};
use shotclock_store::{Dependents, DiskUsage, Error, Home, Result, RunFolder, remove_tree};
use shotclock_workspace::{kept_workspaces, remove_kept_workspace};

use super::undelivered::{can_spare_its_clone, holds_undelivered_work};

/// Something that may be removed.
struct Candidate {
    kind: Kind,
    /// When the run ended, or the spare was last used.
    since: SystemTime,
    bytes: Option<u64>,
    /// The part of `bytes` that is a run's clone.
    clone_bytes: Option<u64>,
}

impl Candidate {
    fn new(kind: Kind, since: SystemTime) -> Self {
        Self { kind, since, bytes: None, clone_bytes: None }
    }
}

enum Kind {
    Spare(PathBuf),
    Run(RunFolder),
}

/// What has gone of a candidate, or would in a dry run.
enum Freed {
    Nothing,
    Clone,
    All,
}

/// Only a state folder that cannot be listed is an error. What fails for one run is in the answer.
pub fn prune(home: &Home, options: &Prune) -> Result<Pruned> {
    let mut candidates = candidates(home, options)?;
    let mut total = 0;
    if options.needs_sizes() {
        total = total_bytes(home);
        measure(&mut candidates, options);
    }
    let mut rules = options.clone();
    let mut in_vain = None;
    if options.is_exceeded_by(total) {
        let rehearsal = Prune { dry_run: true, ..options.clone() };
        let (least, pruned) = Pruner::new(home, &rehearsal, total).go_through(&candidates);
        if options.is_exceeded_by(least) {
            // To aim at a size that cannot be reached would take every run, however new.
            rules.max_bytes = options.max_bytes.map(|limit| limit.saturating_add(least));
            in_vain = Some(pruned);
        }
    }
    let (total, mut pruned) = Pruner::new(home, &rules, total).go_through(&candidates);
    if let Some(Pruned { undelivered, kept, .. }) = in_vain {
        // These name all that is in the way.
        pruned = Pruned { undelivered, kept, ..pruned };
    }
    if !options.dry_run
        && let Err(error) = remove_empty_batches(home, &rules, total)
    {
        pruned.failures.push(error.to_string());
    }
    if options.needs_sizes() {
        // A file that a kept run also links to has not been freed.
        pruned.bytes_left = Some(if options.dry_run { total } else { total_bytes(home) });
    }
    Ok(pruned)
}

/// A batch stays for as long as any of its runs does, since that may be resumed under the batch's cap.
fn remove_empty_batches(home: &Home, rules: &Prune, total: u64) -> Result<()> {
    for batch in home.batches()? {
        let Some(_lock) = batch.try_lock()? else { continue };
        let is_due = batch.last_written().is_some_and(|time| rules.takes(age(time), total));
        if is_due && !home.runs()?.iter().any(|run| RunKey::from_id(&batch.id, &run.id).is_some()) {
            // Without its settings, what a kill leaves of the rest is no batch.
            remove_tree(&batch.settings_file())?;
            remove_tree(&batch.dir)?;
        }
    }
    Ok(())
}

fn total_bytes(home: &Home) -> u64 {
    let mut usage = DiskUsage::default();
    // With the dot, a folder that is a link to another disk is measured too.
    home.folders().iter().map(|folder| usage.measure(&folder.join("."))).sum()
}

fn age(since: SystemTime) -> Duration {
    since.elapsed().unwrap_or_default()
}

/// In the order of their removal: the spares, which only save time, and then the runs, the oldest first.
fn candidates(home: &Home, options: &Prune) -> Result<Vec<Candidate>> {
    let mut candidates = Vec::new();
    for (folder, since) in kept_workspaces(home)? {
        candidates.push(Candidate::new(Kind::Spare(folder), since));
    }
    for run in home.runs()?.into_iter().chain(home.orphans()?) {
        // A run's own `on_end` may call `prune`, which must not wait for it.
        if !options.dry_run && !run.is_live() {
            // One run whose ending cannot be announced must not keep the disk full.
            _ = super::announce::finish(home, &run);
        }
        if options.private_only && run.private.removable_entries().is_empty() {
            continue;
        }
        if let Some(since) = end_of(&run, options) {
            candidates.push(Candidate::new(Kind::Run(run), since));
        }
    }
    candidates.sort_by_key(|candidate| (matches!(candidate.kind, Kind::Run(_)), candidate.since));
    Ok(candidates)
}

/// `None` for a run that has not ended.
fn end_of(run: &RunFolder, options: &Prune) -> Option<SystemTime> {
    let record = if options.dry_run { control::record(run) } else { control::reconciled_record(run) };
    let Ok(record) = record else { return run.last_written() };
    // A parked run outlasts its expiry if its journal is too damaged to take an ending.
    let end = SystemTime::try_from(record.ended.or(record.expires)?).ok()?;
    (record.ended.is_some() || end <= SystemTime::now()).then_some(end)
}

/// A file that several share is freed by the last of them to go, so that one is measured first.
fn measure(candidates: &mut [Candidate], options: &Prune) {
    let mut usage = DiskUsage::default();
    let mut usage_of_clones = DiskUsage::default();
    for candidate in candidates.iter_mut().rev() {
        let paths = match &candidate.kind {
            Kind::Spare(folder) => vec![folder.clone()],
            Kind::Run(run) if options.private_only => run.private.removable_entries(),
            Kind::Run(run) => vec![run.dir.clone(), run.private.path().into()],
        };
        candidate.bytes = Some(paths.iter().map(|path| usage.measure(path)).sum());
        if let Kind::Run(run) = &candidate.kind {
            candidate.clone_bytes = run.own_clone().map(|clone| usage_of_clones.measure(&clone));
        }
    }
}

struct Pruner<'a> {
    options: &'a Prune,
    dependents: Dependents<'a>,
    /// What the state folder takes by now, if that was measured.
    total: u64,
    pruned: Pruned,
}

impl<'a> Pruner<'a> {
    fn new(home: &'a Home, options: &'a Prune, total: u64) -> Self {
        let mut dependents = Dependents::of(home);
        if !options.force {
            dependents = dependents.with_undelivered(holds_undelivered_work);
        }
        Self { options, dependents, total, pruned: Pruned::default() }
    }

    /// Removes what is due. Returns the bytes that are left, and what it did.
    fn go_through(mut self, candidates: &[Candidate]) -> (u64, Pruned) {
        for candidate in candidates {
            if self.options.takes(age(candidate.since), self.total) {
                self.remove(candidate);
            }
        }
        (self.total, self.pruned)
    }

    fn remove(&mut self, candidate: &Candidate) {
        let removal = match &candidate.kind {
            Kind::Spare(_) if self.options.dry_run => Ok(Freed::All),
            Kind::Spare(folder) => {
                remove_kept_workspace(folder).map(|is_gone| if is_gone { Freed::All } else { Freed::Nothing })
            }
            Kind::Run(run) => self.remove_run(run, candidate.since),
        };
        match removal {
            Ok(freed) => self.note(freed, candidate),
            Err(
                error @ (Error::LaterRelease { .. }
                | Error::HalfApplied(_)
                | Error::InUse { .. }
                | Error::NotARun(_)),
            ) => {
                self.pruned.kept.push(error.to_string());
            }
            Err(error) => self.pruned.failures.push(error.to_string()),
        }
    }

    fn remove_run(&mut self, run: &RunFolder, ended: SystemTime) -> Result<Freed> {
        let Prune { dry_run, force, private_only, .. } = *self.options;
        let Some(removable) = run.lock_for_removal(&mut self.dependents)? else {
            // Only a real prune records the end of a wait that has expired.
            let has_expired = || {
                let expires = run.record_at_rest().and_then(|record| record.expires);
                expires.is_some_and(|time| time <= jiff::Timestamp::now())
            };
            return Ok(if dry_run && has_expired() { Freed::All } else { Freed::Nothing });
        };
        if let Some(record) = run.record_at_rest() {
            // Since it was listed, the run may have been resumed and have ended again.
            if record.ended.and_then(|time| SystemTime::try_from(time).ok()) > Some(ended) {
                return Ok(Freed::Nothing);
            }
            if !force && holds_undelivered_work(run, &record) {
                self.pruned.undelivered.push(run.id.clone());
                if !can_spare_its_clone(run, &record) {
                    return Ok(Freed::Nothing);
                }
                if !dry_run {
                    removable.remove_clone()?;
                }
                return Ok(Freed::Clone);
            }
        }
        if dry_run {
            return Ok(Freed::All);
        }
        if private_only {
            removable.remove_private()?;
        } else {
            removable.remove()?;
        }
        Ok(Freed::All)
    }

    fn note(&mut self, freed: Freed, candidate: &Candidate) {
        let (list, id, bytes) = match (freed, &candidate.kind) {
            (Freed::Nothing, _) => return,
            (Freed::Clone, Kind::Run(run)) => {
                (&mut self.pruned.clones, run.id.clone(), candidate.clone_bytes)
            }
            (Freed::All, Kind::Run(run)) => (&mut self.pruned.runs, run.id.clone(), candidate.bytes),
            (_, Kind::Spare(folder)) => {
                let name = folder.file_name().unwrap_or_default().display().to_string();
                (&mut self.pruned.spares, name, candidate.bytes)
            }
        };
        list.push(Removed { id, bytes });
        self.total = self.total.saturating_sub(bytes.unwrap_or(0));
    }
}
