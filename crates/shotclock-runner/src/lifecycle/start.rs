//! What must hold before a process becomes a run's runner.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use shotclock_client::control;
use shotclock_core::batch::Membership;
use shotclock_core::follow_up::{Pass, StartingPoint, starting_point};
use shotclock_core::job::{CloudProvider, Job, Login};
use shotclock_core::journal::{Event, FORMAT, RunStart};
use shotclock_credentials::Origin;
use shotclock_store::{Home, RunFolder, json_file};
use shotclock_workspace::change::Change;
use shotclock_workspace::{GuardedPaths, Repository, WorkspaceLock};

use crate::export::{LinkError, trace_parent};
use crate::plan::Plan;
use crate::recorder::Recorder;
use crate::work::{PrivateWork, names_of};

/// How long the keeper of a killed runner may take to free the workspace.
const DYING_TREE: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_millis(5);

/// Why a run was not started, or not taken up again.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("{holder} is already working in {}; wait for it, cancel it, or set sandbox.workspace = \"private\"", workspace.display())]
    WorkspaceBusy { workspace: PathBuf, holder: String },
    #[error(
        "files that the job relies on have changed since the run began ({0}); put them back, and give a mended hook a new name"
    )]
    Changed(String),
    #[error(
        "a {operation} is under way in {}, which a private copy cannot carry on; finish or abort it, or set sandbox.workspace = \"direct\"",
        repository.display()
    )]
    UnderWay { operation: &'static str, repository: PathBuf },
    #[error("the run's clone has been pruned, so it cannot be followed up; start a new run")]
    NoClone,
    #[error(
        "the run's change was taken back, and files in it have been edited since ({0}); apply it first, or start a new run"
    )]
    BaseMoved(String),
    #[error("the run would go on with other credentials than it began with; {way_back}, or start a new run")]
    OtherIdentity { way_back: String },
    #[error(transparent)]
    NotReported(LinkError),
    #[error(transparent)]
    Store(#[from] shotclock_store::Error),
}

/// The first event of a run's journal.
pub(crate) fn start_event(
    job: &Job,
    folder: &RunFolder,
    login: Option<Login>,
    traceparent: Option<&str>,
    membership: Option<&Membership>,
) -> Event {
    Event::RunStarted(Box::new(RunStart {
        format: FORMAT,
        version: env!("CARGO_PKG_VERSION").into(),
        run: folder.id.clone(),
        name: job.name.clone(),
        agent: job.agent.kind,
        model: job.agent.model.clone(),
        login,
        sandbox: job.sandbox.mode,
        workspace: job.workspace.clone().unwrap_or_else(|| folder.private.workspace()),
        max_iterations: job.validate.max_iterations,
        traceparent: traceparent.and_then(trace_parent),
        batch: membership.map(|membership| membership.batch.clone()),
        item: membership.map(|membership| membership.item.shortened()),
    }))
}

/// Refuses to take a run up whose job file or host scripts have changed since its agent first started.
pub(crate) fn check_unchanged(folder: &RunFolder, recorder: &Recorder) -> Result<(), StartError> {
    if recorder.ledger().has_started_an_agent
        && let Some(guarded) = GuardedPaths::load(&folder.private)?
        && let Some(changes) = guarded.fixed.changes()
    {
        return Err(StartError::Changed(changes));
    }
    Ok(())
}

/// Notes where a run has first found a cloud's credentials, and from then on refuses those from anywhere else.
pub(crate) fn keep_identity(plan: &Plan, folder: &RunFolder) -> Result<(), StartError> {
    plan.with_fallbacks().try_for_each(|plan| keep_identity_of_agent(plan, folder))
}

fn keep_identity_of_agent(plan: &Plan, folder: &RunFolder) -> Result<(), StartError> {
    let (Some(provider), Some(origin)) = (plan.job.agent.provider, &plan.credentials_origin) else {
        return Ok(());
    };
    let path = folder.private.credentials_origins();
    let mut origins: BTreeMap<CloudProvider, Origin> = json_file::read(&path)?.unwrap_or_default();
    let Some(at_first) = origins.get(&provider) else {
        origins.insert(provider, origin.clone());
        return Ok(json_file::write(&path, &origins)?);
    };
    match origin.way_back_to(at_first) {
        Some(way_back) => Err(StartError::OtherIdentity { way_back }),
        None => Ok(()),
    }
}

/// Refuses to follow up a run that has succeeded if what that would start from cannot be had.
pub(crate) fn check_follow_up(job: &Job, folder: &RunFolder, recorder: &Recorder) -> Result<(), StartError> {
    if recorder.ledger().pass != Some(Pass::Succeeded) {
        return Ok(());
    }
    if job.checkout.is_some() && !folder.private.workspace().exists() {
        return Err(StartError::NoClone);
    }
    if starting_point(job, &recorder.so_far()) == StartingPoint::Base {
        if PrivateWork::has_a_base(&folder.private) {
            return Ok(());
        }
        let moved = Change::load(&folder.private.change())?.unwrap_or_default().paths_moved_since_start();
        if !moved.is_empty() {
            return Err(StartError::BaseMoved(names_of(&moved)));
        }
    }
    check_at_rest(job)
}

/// Refuses to copy a repository that is in mid-merge or mid-rebase, unless `hooks.before` may yet end that.
pub(super) fn check_at_rest(job: &Job) -> Result<(), StartError> {
    if job.is_private()
        && job.hooks.before.is_none()
        && let Some(workspace) = &job.workspace
        && let Ok(Some(repository)) = Repository::around(workspace, &job.sandbox)
        && let Some(operation) = repository.operation_under_way()
    {
        return Err(StartError::UnderWay { operation, repository: repository.top });
    }
    Ok(())
}

/// `None` for a job that needs no folder to itself.
pub(crate) fn lock_workspace(home: &Home, job: &Job) -> Result<Option<WorkspaceLock>, StartError> {
    let Some(workspace) = job.exclusive_workspace() else { return Ok(None) };
    if let Some(lock) = WorkspaceLock::try_take(workspace)? {
        return Ok(Some(lock));
    }
    let busy = |holder| StartError::WorkspaceBusy { workspace: workspace.into(), holder };
    if let Some(run) = run_working_in(home, workspace)? {
        return Err(busy(format!("run {run}")));
    }
    // The holder is a run of another home, or the keeper of a runner that has just been killed.
    let give_up = Instant::now() + DYING_TREE;
    while Instant::now() < give_up {
        if let Some(lock) = WorkspaceLock::try_take(workspace)? {
            return Ok(Some(lock));
        }
        std::thread::sleep(RETRY);
    }
    Err(busy("another run".into()))
}

fn run_working_in(home: &Home, workspace: &Path) -> shotclock_store::Result<Option<String>> {
    for folder in home.runs()? {
        if !folder.result().exists()
            && folder.is_live()
            && let Ok(record) = control::record(&folder)
            && !folder.private.copy().exists()
            && WorkspaceLock::is_shared(&record.workspace, workspace)
        {
            return Ok(Some(record.run));
        }
    }
    Ok(None)
}
