//! Taking a parked or ended run up again.

use std::sync::Arc;

use shotclock_client::control;
use shotclock_core::job::{Draft, Job, JobError};
use shotclock_core::journal::Event;
use shotclock_core::resumption::{self, Changes, ResumeError};
use shotclock_store::redact::Redactor;
use shotclock_store::{Home, RemoteRun, RunFolder};

use super::announce;
use super::error::{OfflineError, Result};
use super::membership::rejoin_batch;
use super::queue::keys_left_to_the_pod;
use super::takeover::{stored_job, take_over};
use crate::announce::Duty;
use crate::lifecycle::stored_job::StagedJob;
use crate::lifecycle::{Run, check_follow_up, check_unchanged, keep_identity};
use crate::plan::{self, Plan};
use crate::recorder::Recorder;

/// Who is to run a run that is taken up again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Taker {
    /// The calling process, unless the run belongs in a pod.
    Caller,
    /// A server, from its queue.
    Queue,
}

/// What has become of a run that was taken up again.
pub enum Woken {
    /// The caller is to execute it.
    Here(Box<Run>),
    Queued,
}

pub fn resume(home: &Home, folder: &RunFolder, changes: &Changes, taker: Taker) -> Result<Woken> {
    announce::finish(home, folder)?;
    let record = control::reconciled_record(folder)?;
    resumption::check_run(&record)?;
    let mut draft = stored_job(folder)?;
    let before = draft.resolve()?.job;
    let is_isolation_stored = draft.has("sandbox.workspace");
    changes.apply(&mut draft, &record)?;
    let next = NextJob::of(folder, &draft)?;
    // Each pod works `sandbox.workspace` out from `sandbox.write` then, and all must come to the same.
    if !is_isolation_stored && before.sandbox.write != next.job.sandbox.write {
        return Err(ResumeError::FixedKey { key: "sandbox.write" }.into());
    }

    let taken = || OfflineError::Taken { run: folder.id.clone() };
    let recorder = take_over(folder, &next.redactor())?.ok_or_else(taken)?;
    // Another command may have resumed the run, and seen it come to rest again, since the checks above.
    if recorder.so_far().state != record.state || recorder.so_far().ended != record.ended {
        return Err(taken());
    }
    changes.check_follow_up(&folder.id, &recorder.ledger())?;
    resumption::check_job(&before, &next.job)?;
    if changes.start_the_agent(&recorder.ledger()) {
        resumption::check_budget(&next.job.limits, &record, recorder.bytes())?;
    }
    next.wake(home, folder, recorder, changes, taker)
}

/// A run's job, made ready for whoever is to run it next.
pub(super) struct NextJob {
    pub job: Job,
    derived_keys: Vec<&'static str>,
    site: Site,
}

/// Where a job is to run.
enum Site {
    /// A job that cannot start now can still take a message or a decision, so the error waits.
    Here(std::result::Result<Box<Plan>, JobError>),
    /// Its files and variables are not here to check.
    Pod { checked: std::result::Result<(), JobError> },
}

impl NextJob {
    pub fn of(folder: &RunFolder, draft: &Draft) -> Result<Self> {
        let job = draft.resolve()?.job;
        let (site, derived_keys) = match RemoteRun::read(folder)? {
            Some(_) => (
                Site::Pod {
                    checked: draft
                        .check_flags(&job.agent)
                        .and_then(|()| plan::webhook::check_for_a_pod(draft, &job)),
                },
                keys_left_to_the_pod(draft, &job),
            ),
            None => (Site::Here(Plan::new(draft).map(Box::new)), draft.derived_keys()),
        };
        Ok(Self { job, derived_keys, site })
    }

    pub fn redactor(&self) -> Arc<Redactor> {
        match &self.site {
            Site::Here(Ok(plan)) => plan.redactor(),
            Site::Here(Err(_)) | Site::Pod { .. } => plan::redactor(&self.job, None).into(),
        }
    }

    /// Makes the caller the run's runner, or puts the run in the queue.
    pub fn wake(
        self,
        home: &Home,
        folder: &RunFolder,
        recorder: Recorder,
        changes: &Changes,
        taker: Taker,
    ) -> Result<Woken> {
        rejoin_batch(home, folder)?;
        match self.site {
            Site::Here(plan) => {
                let plan = *plan?;
                if taker == Taker::Caller {
                    return Ok(Woken::Here(Box::new(Run::resume(home, plan, folder, recorder, changes)?)));
                }
                check_unchanged(folder, &recorder)?;
                check_follow_up(&plan.job, folder, &recorder)?;
                // A run that has never had a runner gets its identity from the server's.
                if recorder.ledger().has_started_an_agent {
                    keep_identity(&plan, folder)?;
                }
            }
            Site::Pod { checked } => {
                checked?;
                if recorder.ledger().has_started_an_agent && !folder.private.saved_session().exists() {
                    return Err(OfflineError::SessionLost { run: folder.id.clone() });
                }
            }
        }
        let job = StagedJob::write(&self.job, &self.derived_keys, folder, &recorder)?;
        Duty::accept(folder, &self.job, recorder.so_far().ended)?;
        recorder.reopen_with(Event::RunQueued {
            changes: changes.listed(&self.job),
            prompt: changes.message.clone(),
            is_fresh: changes.is_fresh,
        })?;
        job.commit();
        folder.write_result(&recorder.record_at_rest())?;
        Ok(Woken::Queued)
    }
}
