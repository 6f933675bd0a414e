//! Finding out what an ended run holds that nobody has received.

use std::path::Path;

use jiff::Timestamp;
use shotclock_core::journal::Event;
use shotclock_core::outcome::{Outcome, Reason};
use shotclock_core::retention::{KeptWork, has_undelivered_work};
use shotclock_core::views::record::Record;
use shotclock_store::{Reader, RunFolder};
use shotclock_workspace::change::Change;
use walkdir::{DirEntry, WalkDir};

use crate::lifecycle::stored_job;
use crate::work::destination;

pub(super) fn holds_undelivered_work(run: &RunFolder, record: &Record) -> bool {
    // A run on another machine has left only a patch here, and nothing tells whether that was fetched.
    let stored = [run.private.change(), run.private.copy(), run.private.earlier_changes()];
    if !stored.iter().any(|path| path.exists()) && !has_work_in_its_clone(run) {
        return false;
    }
    // Without a change, the work is still in the copy.
    let change = stored_change(run);
    let was_cut_short =
        matches!(record.reason, Some(Reason::Lost | Reason::Storage)) || record.outcome.is_none();
    let work = KeptWork {
        is_empty: change.as_ref().is_some_and(Change::is_empty),
        has_passed: change.is_some_and(|change| change.has_passed) || was_cut_short && ends_in_a_pass(run),
    };
    let has_on_success = || matches!(stored_job::read(run), Ok(Ok(job)) if job.has("hooks.on_success"));
    has_undelivered_work(record, work, has_on_success)
}

/// For a run that has worked in its clone itself, as every `[checkout]` run of 0.1.0 did.
fn has_work_in_its_clone(run: &RunFolder) -> bool {
    run.own_clone().is_some()
        && run.patch().metadata().is_ok_and(|patch| patch.len() > 0)
        && matches!(stored_job::read(run), Ok(Ok(job)) if job.has("checkout.url"))
}

/// Whether the run has a clone that its work can do without. A `resume` needs the clone, and so do commits that
/// `apply` has no work tree for.
pub(super) fn can_spare_its_clone(run: &RunFolder, record: &Record) -> bool {
    if record.outcome != Some(Outcome::Succeeded) || run.own_clone().is_none() {
        return false;
    }
    let (Some(change), Ok(Ok(draft))) = (stored_change(run), stored_job::read(run)) else { return false };
    let Ok(resolved) = draft.resolve() else { return false };
    let has_commits = !change.commits.tips.is_empty() || !change.commits.stashes.is_empty();
    resolved.job.checkout.is_some()
        && (!has_commits || destination(&resolved.job, &change).is_some())
        && record.ended.is_some_and(|ended| is_untouched_since(&run.private.workspace(), ended))
}

/// A person or a later run may have worked in a clone. A mere `git status` rewrites its index.
fn is_untouched_since(clone: &Path, time: Timestamp) -> bool {
    let rewritten_by_a_look = [clone.join(".git"), clone.join(".git/index")];
    let modified = |entry: &DirEntry| Timestamp::try_from(entry.metadata().ok()?.modified().ok()?).ok();
    WalkDir::new(clone).into_iter().all(|entry| {
        entry.is_ok_and(|entry| {
            rewritten_by_a_look.iter().any(|path| path == entry.path())
                || modified(&entry).is_some_and(|at| at <= time)
        })
    })
}

fn stored_change(run: &RunFolder) -> Option<Change> {
    Change::load(&run.private.change()).ok().flatten()
}

/// Whether the last judgement was a pass, for a run that may have ended before it could store that with its change.
fn ends_in_a_pass(run: &RunFolder) -> bool {
    let Ok(mut reader) = Reader::open(run) else { return false };
    let mut has_passed = false;
    while let Ok(Some(entry)) = reader.next_entry() {
        if let Event::Validation(validation) = entry.event {
            has_passed = validation.passed;
        }
    }
    has_passed
}
