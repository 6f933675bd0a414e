//! Runs that wait for a server to start them.
//!
//! A queued run is a run folder like any other, with no runner yet. To start it is to take its journal's
//! lock and find it still queued, so nothing can start it twice.

use std::fs::{File, TryLockError};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use shotclock_core::job::{Draft, Job};
use shotclock_core::journal::Event;
use shotclock_core::outcome::{Ending, Reason};
use shotclock_core::resumption::Changes;
use shotclock_core::views::record::{Record, State};
use shotclock_store::{At, Claim, Home, RunFolder, create_private_dir, write_durably};

use crate::offline::{self, OfflineError};
use crate::run::{as_toml, start_of};
use crate::scribe::Scribe;
use crate::{Plan, Run, StartError, plan};
use shotclock_store::RemoteRun;

/// From among the sent files, to where a run's own workspace is.
const OWN_WORKSPACE: &str = "../workspace";

pub struct Submission {
    pub draft: Draft,
    pub files: Vec<SentFile>,
    pub traceparent: Option<String>,
    pub is_for_a_pod: bool,
}

pub struct SentFile {
    /// Below the folder that the job's relative paths start from.
    pub path: PathBuf,
    pub content: Vec<u8>,
    pub is_executable: bool,
}

/// Once this returns, the run survives a crash.
pub fn submit(claim: Claim, submission: Submission) -> Result<Record, OfflineError> {
    let Submission { draft, files, traceparent, is_for_a_pod } = submission;
    let folder = claim.folder.clone();
    let mut draft = draft.based_in(folder.private.sent());
    create_private_dir(&folder.private.sent())?;
    files.iter().try_for_each(|file| file.write_below(&folder.private.sent()))?;
    if !draft.has("workspace") && !draft.has("checkout") {
        create_private_dir(&folder.private.workspace())?;
        draft.add("workspace", OWN_WORKSPACE);
    }
    // A hardened pod has no user namespaces.
    if is_for_a_pod && !draft.has("sandbox.mode") {
        draft.add("sandbox.mode", "files");
    }
    let (job, redactor, login) = if is_for_a_pod {
        let job = fit_for_a_pod(&draft, &folder)?;
        RemoteRun { is_ours: true, ..RemoteRun::default() }.save(&folder)?;
        let redactor = plan::redactor(&job, None).into();
        (job, redactor, None)
    } else {
        // A pipe would hold the server up, and have nothing left for the runner.
        let is_special =
            |path: &Path| folder.private.sent().join(path).metadata().is_ok_and(|found| !found.is_file());
        if let Some((key, path)) = draft.settle()?.0.files_mut().find(|(_, path)| is_special(path)) {
            return Err(draft.mistake(key, format!("{} is not a file", path.display())).into());
        }
        let plan = Plan::new(&draft)?;
        let (redactor, login) = (plan.redactor(), plan.login());
        (plan.job, redactor, login)
    };
    write_durably(&folder.private.job(), as_toml(&job, &draft.derived_keys(), &folder)?.as_bytes())?;
    let events = vec![
        start_of(&job, &folder, login, traceparent.as_deref()),
        Event::RunQueued { changes: Vec::new(), prompt: None },
    ];
    let mut scribe = Scribe::create(claim, &job, &redactor, events)?;
    if !scribe.commit() {
        return Err(std::io::Error::other("it could not be synced")).at("write", &folder.journal())?;
    }
    let record = scribe.record_at_rest();
    folder.write_result(&record)?;
    Ok(record)
}

/// An absolute path is one in the pod's image, and can be checked only there.
fn fit_for_a_pod(draft: &Draft, folder: &RunFolder) -> Result<Job, OfflineError> {
    let mut job = draft.settle()?.0;
    let check = |(key, path): (&str, &mut PathBuf)| match path.is_absolute()
        || folder.private.sent().join(&path).exists()
    {
        true => Ok(()),
        false => Err(draft.mistake(key, format!("{} is not among the files that were sent", path.display()))),
    };
    job.files_mut().try_for_each(check)?;
    job.host_scripts_mut().try_for_each(check)?;
    job.workspace.iter_mut().try_for_each(|path| check(("workspace", path)))?;
    Ok(job)
}

impl SentFile {
    fn write_below(&self, root: &Path) -> Result<(), OfflineError> {
        let path = root.join(&self.path);
        let mode = if self.is_executable { 0o755 } else { 0o644 };
        let created = std::fs::create_dir_all(path.parent().unwrap_or(root))
            .and_then(|()| File::options().write(true).create_new(true).mode(mode).open(&path));
        Ok(created.and_then(|mut file| file.write_all(&self.content)).at("write", &path)?)
    }
}

/// The folder that a queued run has to wait for while another run is working in it.
pub fn wanted_workspace(folder: &RunFolder) -> Option<PathBuf> {
    let job = offline::stored_job(folder).ok()?.settle().ok()?.0;
    job.exclusive_workspace().map(Into::into)
}

pub fn is_busy(workspace: &Path) -> bool {
    File::open(workspace)
        .is_ok_and(|folder| matches!(folder.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// Becomes the runner of a queued run. `None` if it has left the queue, or if its job can no longer
/// start, which ends it.
pub fn start(home: &Home, folder: &RunFolder) -> Result<Option<Run>, OfflineError> {
    let started = offline::stored_job(folder).and_then(|draft| {
        let plan = Plan::new(&draft)?;
        let scribe = offline::take_over(folder, &plan.redactor())?
            .filter(|scribe| scribe.so_far().state == State::Queued);
        Ok(scribe.map(|scribe| Run::resume(home, plan, folder, scribe, &Changes::default())).transpose()?)
    });
    let reason = match &started {
        Ok(_) | Err(OfflineError::Start(StartError::WorkspaceBusy { .. })) => return started,
        Err(OfflineError::Store(_) | OfflineError::Start(StartError::Store(_))) => Reason::Storage,
        Err(_) => Reason::Spawn,
    };
    let why = started.err().map(|refusal| match refusal {
        // Its line is one of a file that nobody wrote.
        OfflineError::Job(mistake) => mistake.problem,
        other => other.to_string(),
    });
    folder.end_pending(Ending::runner_error(
        reason,
        format!("the job could not start: {}", why.unwrap_or_default()),
    ))?;
    Ok(None)
}
