//! Opening a shell in a run that has no runner.

use std::io;

use shotclock_client::control;
use shotclock_core::job::SCHEMA_STACK_BYTES;
use shotclock_core::journal::Event;
use shotclock_core::outcome::{Exit, Outcome};
use shotclock_core::views::record::{Record, State};
use shotclock_store::{Home, RemoteRun, RunFolder};

use super::announce;
use super::error::OfflineError;
use super::takeover::{stored_job, take_over};
use crate::environment::Environment;
use crate::lifecycle::{Shell, check_follow_up, lock_workspace};
use crate::plan::Plan;
use crate::recorder::Recorder;
use crate::work::salvage;

/// Why no shell was opened.
#[derive(Debug, thiserror::Error)]
pub enum ShellError {
    #[error("run {run} is still going; wait for it or cancel it first")]
    Live { run: String },
    #[error("run {run} did not run here, so it has no sandbox here")]
    Elsewhere { run: String },
    #[error("the workspace of run {run} is not there: {workspace}")]
    NoWorkspace { run: String, workspace: String },
    #[error("{0}")]
    Failed(String),
    #[error(transparent)]
    Offline(#[from] OfflineError),
    #[error("could not open a shell: {0}")]
    Io(#[from] io::Error),
}

/// How a shell has ended.
#[derive(Debug)]
pub struct ShellExit {
    /// `None` if a signal to this process has stopped it.
    pub exit: Option<Exit>,
    /// Whether the person has edited the copy that a resume goes on in.
    pub has_edited: bool,
}

/// Runs `command`, or a shell if that is empty, on this process's standard streams. `show` is told what happens
/// around it, such as `setup` and warnings.
pub fn open(
    home: &Home,
    folder: &RunFolder,
    command: &[String],
    show: fn(&Event),
) -> Result<ShellExit, ShellError> {
    let run = folder.id.clone();
    let is_in_this_home = home.get(&run).is_some_and(|own| own.dir == folder.dir);
    if !is_in_this_home || RemoteRun::read(folder).map_err(OfflineError::from)?.is_some() {
        return Err(ShellError::Elsewhere { run });
    }
    let Some((environment, recorder)) = hold(home, folder)? else { return Err(ShellError::Live { run }) };
    let has_a_workspace = recorder.ledger().has_a_workspace();
    if !environment.workspace.is_dir() {
        return Err(ShellError::NoWorkspace { run, workspace: environment.workspace.display().to_string() });
    }
    if has_a_workspace {
        // The change of a killed runner is fixed first, or the person's edits would pass for the agent's.
        let salvaged = salvage(&environment.plan.job, &folder.private);
        salvaged.map_err(|error| ShellError::Failed(error.ending("keep the agent's change").message))?;
    }

    let runtime = tokio::runtime::Builder::new_current_thread()
        .thread_stack_size(SCHEMA_STACK_BYTES)
        .enable_all()
        .build()?;
    recorder.note_at_rest([Event::ShellStarted { command: command.into() }]).map_err(OfflineError::from)?;
    let shell = Shell { environment: &environment, recorder: &recorder, command };
    let (ended, has_edited) = runtime.block_on(recorder.diverted(show, shell.run()));
    runtime.shutdown_background();
    let exit = ended.as_ref().ok().copied();
    recorder.note_at_rest([Event::ShellEnded { exit, has_edited }]).map_err(OfflineError::from)?;
    match ended {
        Err(ending) if ending.outcome != Outcome::Cancelled => Err(ShellError::Failed(ending.message)),
        _ => Ok(ShellExit { exit, has_edited }),
    }
}

/// Takes the journal, and with it the run. `None` if the run is not at rest.
fn hold(home: &Home, folder: &RunFolder) -> Result<Option<(Environment, Recorder)>, OfflineError> {
    let is_resting = |record: &Record| matches!(record.state, State::Ended | State::Parked);
    announce::finish(home, folder)?;
    if !is_resting(&control::reconciled_record(folder)?) {
        return Ok(None);
    }
    let plan = Plan::new(&stored_job(folder)?)?;
    let recorder =
        take_over(folder, &plan.redactor())?.ok_or(OfflineError::Taken { run: folder.id.clone() })?;
    if !is_resting(&recorder.so_far()) {
        return Ok(None);
    }
    check_follow_up(&plan.job, folder, &recorder)?;
    let lock = lock_workspace(home, &plan.job)?;
    Ok(Some((Environment::new(plan, home, folder, lock)?, recorder)))
}
