//! Runs that wait for a server to start them.
//!
//! A queued run is a run folder like any other, with no runner yet. To start it is to take its journal's
//! lock and find it still queued, so nothing can start it twice.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use shotclock_core::batch::Membership;
use shotclock_core::conclusion::not_started;
use shotclock_core::job::{Draft, Job, JobError};
use shotclock_core::journal::Event;
use shotclock_core::outcome::Reason;
use shotclock_core::resumption::Changes;
use shotclock_core::views::record::{Record, State};
use shotclock_store::{
    At, Claim, Home, PrivateDir, RemoteRun, RunFolder, create_private_dir, json_file, sync_tree,
    write_atomically,
};

use super::error::{OfflineError, Result};
use super::takeover::{stored_job, take_over};
use crate::announce::Duty;
use crate::export::Address;
use crate::lifecycle::stored_job::to_toml;
use crate::lifecycle::{Run, StartError, start_event};
use crate::plan::{self, Plan};
use crate::recorder::Recorder;

/// The way from the sent files to a run's own workspace.
const OWN_WORKSPACE: &str = "../workspace";

/// A job that has come over the API.
pub struct Submission {
    pub draft: Draft,
    pub files: Vec<SentFile>,
    pub traceparent: Option<String>,
    pub is_for_a_pod: bool,
    pub membership: Option<Membership>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct SentFile {
    /// Its path below the folder that the job's relative paths start from.
    pub path: PathBuf,
    #[serde(with = "const_hex::serde")]
    pub content: Vec<u8>,
    pub is_executable: bool,
}

impl SentFile {
    fn write_to(&self, path: &Path) -> io::Result<()> {
        if let Some(folder) = path.parent() {
            fs::create_dir_all(folder)?;
        }
        let mode = if self.is_executable { 0o755 } else { 0o644 };
        File::options().write(true).create_new(true).mode(mode).open(path)?.write_all(&self.content)
    }
}

/// Makes a queued run. Once this returns, the run survives a power cut.
pub fn submit(claim: Claim, submission: Submission) -> Result<Record> {
    let Submission { draft, files, traceparent, is_for_a_pod, membership } = submission;
    let folder = claim.folder.clone();
    unpack(&files, &folder.private)?;
    if let Some(membership) = &membership {
        json_file::write(&folder.private.membership(), membership)?;
    }
    let draft = with_defaults(draft, &folder.private, is_for_a_pod)?;
    let (job, redactor, login) = if is_for_a_pod {
        let job = check_for_a_pod(&draft, &folder.private)?;
        RemoteRun { is_ours: true, ..RemoteRun::default() }.save(&folder)?;
        let redactor = plan::redactor(&job, None).into();
        (job, redactor, None)
    } else {
        check_for_pipes(&draft, &folder.private)?;
        let plan = Plan::new(&draft)?;
        (plan.job.clone(), plan.redactor(), plan.login())
    };

    let left_out = if is_for_a_pod { keys_left_to_the_pod(&draft, &job) } else { draft.derived_keys() };
    write_atomically(&folder.private.job(), to_toml(&job, &left_out, &folder)?.as_bytes())?;
    Duty::accept(&folder, &job, None)?;
    sync_tree(folder.private.path())?;
    let events = vec![
        start_event(&job, &folder, login, traceparent.as_deref(), membership.as_ref()),
        Event::RunQueued { changes: Vec::new(), prompt: None, is_fresh: false },
    ];
    let recorder = Recorder::create(claim, &to_toml(&job, &[], &folder)?, redactor, events)?;
    recorder.try_commit()?;
    let record = recorder.record_at_rest();
    folder.write_result(&record)?;
    Ok(record)
}

pub(crate) fn unpack(files: &[SentFile], private: &PrivateDir) -> shotclock_store::Result<()> {
    create_private_dir(&private.sent())?;
    for file in files {
        let path = private.sent().join(&file.path);
        file.write_to(&path).at("write", &path)?;
    }
    Ok(())
}

/// The job of a run whose files are unpacked in `private`.
pub(crate) fn with_defaults(
    draft: Draft,
    private: &PrivateDir,
    is_for_a_pod: bool,
) -> shotclock_store::Result<Draft> {
    let mut draft = draft.based_in(private.sent());
    if !draft.has("workspace") && !draft.has("checkout") {
        create_private_dir(&private.workspace())?;
        draft.add("workspace", OWN_WORKSPACE);
    }
    // A hardened pod has no user namespaces.
    if is_for_a_pod && !draft.has("sandbox.mode") {
        draft.add("sandbox.mode", "files");
    }
    Ok(draft)
}

pub(crate) fn check_for_pipes(draft: &Draft, private: &PrivateDir) -> std::result::Result<(), JobError> {
    let mut job = draft.resolve()?.job;
    job.for_each_file(|key, path| {
        // Reading a pipe would hold the server up, and leave nothing for the runner.
        if private.sent().join(&path).metadata().is_ok_and(|metadata| !metadata.is_file()) {
            return Err(draft.mistake(key, format!("{} is not a file", path.display())));
        }
        Ok(())
    })
}

/// An absolute path is one in the pod's image, and can be checked only there.
pub(crate) fn check_for_a_pod(draft: &Draft, private: &PrivateDir) -> std::result::Result<Job, JobError> {
    let check = |key: &str, path: &Path| {
        if path.is_absolute() || private.sent().join(path).exists() {
            return Ok(());
        }
        Err(draft.mistake(key, format!("{} is not among the files that were sent", path.display())))
    };
    let mut job = draft.resolve()?.job;
    draft.check_flags(&job.agent)?;
    plan::webhook::check_for_a_pod(draft, &job)?;
    job.for_each_file(|key, path| check(key, path))?;
    for (key, path) in job.host_scripts_mut() {
        check(key, path)?;
    }
    if let Some(hidden) = &job.validate.hidden {
        check("validate.hidden.files", &hidden.files)?;
    }
    if let Some(workspace) = &job.workspace {
        check("workspace", workspace)?;
    }
    Ok(job)
}

/// The keys that a pod's stored job leaves out. Only the pod can tell whether `sandbox.write` overlaps the
/// workspace, and so which default `sandbox.workspace` has.
pub(super) fn keys_left_to_the_pod(draft: &Draft, job: &Job) -> Vec<&'static str> {
    let mut keys = draft.derived_keys();
    if !draft.has("sandbox.workspace")
        && job.is_private()
        && job.workspace.is_some()
        && !job.sandbox.write.is_empty()
    {
        keys.push("sandbox.workspace");
    }
    keys
}

/// The folder that a queued run has to wait for while another run is working in it.
///
/// A job that cannot be read waits for nothing, so that [`start`] ends it with the reason.
pub fn wanted_workspace(folder: &RunFolder) -> Option<PathBuf> {
    let job = stored_job(folder).ok()?.resolve().ok()?.job;
    job.exclusive_workspace().map(Into::into)
}

/// Becomes the runner of a queued run. `None` if it has left the queue, or if its job can no longer
/// start, which ends it.
pub fn start(home: &Home, folder: &RunFolder) -> Result<Option<Run>> {
    let ending = match dequeue(home, folder) {
        Ok(run) => return Ok(run),
        Err(error @ OfflineError::Start(StartError::WorkspaceBusy { .. })) => return Err(error),
        Err(OfflineError::Store(error) | OfflineError::Start(StartError::Store(error))) => {
            not_started(Reason::Storage, &error.to_string())
        }
        // The error's line is left out, since it is one of a file that nobody wrote.
        Err(OfflineError::Job(error)) => not_started(Reason::Spawn, &error.problem.to_string()),
        Err(error) => not_started(Reason::Spawn, &error.to_string()),
    };
    folder.end_pending(ending)?;
    Ok(None)
}

fn dequeue(home: &Home, folder: &RunFolder) -> Result<Option<Run>> {
    let mut draft = stored_job(folder)?;
    // The server posts for its pods, which lack its variables and may die without a word.
    if json_file::read::<Address>(&folder.private.link_address())?.is_some_and(|address| address.is_pod) {
        draft.take("notify");
    }
    let plan = Plan::new(&draft)?;
    let Some(recorder) = take_over(folder, &plan.redactor())? else { return Ok(None) };
    if recorder.so_far().state != State::Queued {
        return Ok(None);
    }
    Ok(Some(Run::resume(home, plan, folder, recorder, &Changes::default())?))
}

#[cfg(test)]
mod tests {
    use super::*;

    const JOB: &str = "prompt = 'p'\nagent = { kind = 'command', command = ['true'] }\nsandbox.mode = 'full'";

    fn queued_for_a_pod(root: &Path, settings: &str) -> RunFolder {
        let claim = Home::at(&root.join("home")).unwrap().claim(None).unwrap();
        let folder = claim.folder.clone();
        let draft = Draft::from_table(format!("{JOB}\n{settings}").parse().unwrap());
        submit(
            claim,
            Submission { draft, files: Vec::new(), traceparent: None, is_for_a_pod: true, membership: None },
        )
        .unwrap();
        folder
    }

    fn is_private(folder: &RunFolder) -> bool {
        Plan::new(&stored_job(folder).unwrap()).unwrap().job.is_private()
    }

    #[test]
    fn a_pod_settles_whether_a_writable_path_makes_its_job_direct() {
        let root = tempfile::tempdir().unwrap();
        let workspace = root.path().join("work");
        for (writable, expected) in [("work/out", false), ("cache", true)] {
            let writable = root.path().join(writable);
            let settings = format!("workspace = {workspace:?}\nsandbox.write = [{writable:?}]");
            let folder = queued_for_a_pod(root.path(), &settings);
            fs::create_dir_all(&writable).unwrap();
            assert_eq!(is_private(&folder), expected, "{writable:?}");
        }
    }

    #[test]
    fn a_job_as_0_1_0_stored_it_is_direct() {
        let root = tempfile::tempdir().unwrap();
        let folder = queued_for_a_pod(root.path(), "");
        assert!(is_private(&folder));
        fs::write(folder.private.job(), format!("{JOB}\nworkspace = '{OWN_WORKSPACE}'")).unwrap();
        assert!(!is_private(&folder));
    }
}
