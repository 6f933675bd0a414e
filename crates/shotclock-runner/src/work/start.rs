//! Taking the start of a private run, or opening the one that an earlier runner took.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use shotclock_core::change::Globs;
use shotclock_core::job::Mode;
use shotclock_core::journal::{Base, Event};
use shotclock_core::outcome::Ending;
use shotclock_sandbox::Mount;
use shotclock_store::{At, Home, PrivateDir, json_file, remove_tree, write_atomically};
use shotclock_workspace::copy::{CopyError, Origin, PrivateCopy, Start};
use shotclock_workspace::history::{Capture, History, Purpose, tracked_files};
use shotclock_workspace::{FolderLock, GitSettings, Repository};

use super::error::{Result, WorkError, on_the_clock};
use super::private::{PrivateWork, history_file, template_of};
use super::progress::with_progress;
use crate::blocking::{off_thread, stoppable};
use crate::cancel::Cancels;
use crate::environment::{Environment, TimedGit, takes_overlay};
use crate::plan::find_on_path;
use crate::recorder::Recorder;

const VIRTUALENVS: [&str; 2] = [".venv", "venv"];

impl PrivateWork {
    /// Copies the workspace as it is now. `repository` is the one around it.
    pub async fn start(
        environment: &Environment,
        recorder: &Recorder,
        cancels: &Cancels,
        repository: Option<&Repository>,
        settings: &GitSettings,
    ) -> std::result::Result<Self, Ending> {
        let git = TimedGit::on_host(environment, cancels);
        let taking = take_start(environment, recorder, &git, repository, settings);
        let taking = with_progress(recorder, "make the private copy", taking);
        let error = match on_the_clock(environment, cancels, 0, taking).await {
            Ok(work) => return Ok(work),
            Err(error) => error,
        };
        // Removing a large copy takes as long as making it, so one that was cut short waits for `rm`.
        if !matches!(error, WorkError::Cancelled | WorkError::TimedOut(_)) {
            let dir = environment.folder.private.copy();
            _ = off_thread(move || remove_tree(&dir)).await;
        }
        let mut ending = error.ending(&format!("make a private copy of {}", environment.workspace.display()));
        ending.message += if error.is_of_storage() {
            "; free some space, set SHOTCLOCK_HOME to a larger disk, or"
        } else {
            "; mend that, or"
        };
        ending.message += " set sandbox.workspace = \"direct\" to work in the folder itself";
        Err(cancels.ending().unwrap_or(ending))
    }

    /// The work that an earlier runner of the run has begun.
    pub async fn open(environment: &Environment) -> std::result::Result<Self, Ending> {
        let opening = async {
            let private = environment.folder.private.clone();
            let history = load_history(&private)?;
            let copy = off_thread(move || PrivateCopy::open(&private.copy())).await?;
            Self::new(environment, Arc::new(copy), history)
        };
        opening.await.map_err(|error: WorkError| error.ending("open the run's private copy"))
    }
}

pub(super) fn load_history(private: &PrivateDir) -> Result<History> {
    let file = history_file(private);
    let history: History = json_file::read(&file)?.ok_or(io::ErrorKind::NotFound).at("read", &file)?;
    history.link_borrowed(&private.borrowed())?;
    Ok(history)
}

async fn take_start(
    environment: &Environment,
    recorder: &Recorder,
    git: &TimedGit<'_>,
    repository: Option<&Repository>,
    settings: &GitSettings,
) -> Result<PrivateWork> {
    let Environment { workspace, folder, plan, home, .. } = environment;
    let has_git = find_on_path("git").is_some();
    if repository.is_some() && !has_git {
        recorder.warn("git is not installed, so the workspace is copied as a plain folder");
    }
    let repository = repository.filter(|_| has_git);
    let mut lock = lock_folder(workspace, repository, home).await?;
    let mut tracked = match repository {
        Some(repository) => tracked_files(git, repository).await?,
        None => Vec::new(),
    };
    let origin = Origin::of(workspace, repository, settings, &tracked);
    if repository.is_some() && !origin.is_repository {
        tracked.clear();
        lock = lock_folder(workspace, None, home).await?;
    }
    let repository = repository.filter(|_| origin.is_repository);
    if let Some(operation) = repository.and_then(Repository::operation_under_way) {
        return Err(WorkError::UnderWay(operation));
    }

    let start = Start {
        origin: origin.clone(),
        repository: repository.cloned(),
        settings: settings.clone(),
        tracked,
        include: Globs::new(&plan.job.deliver.include, |path| {
            workspace.join(path).symlink_metadata().is_ok()
        })?,
        has_setup: plan.job.setup.is_some(),
        home: home.clone(),
        dir: folder.private.copy(),
    };
    let has_mounts = plan.job.sandbox.mode == Mode::Full;
    let (copy, warnings) = stoppable(move |stop| {
        let can_mount = |mount: Mount| takes_overlay(&start.origin.root, mount);
        start.take(if has_mounts { Some(&can_mount) } else { None }, stop)
    })
    .await?;
    recorder.warn_of(warnings);
    if !has_mounts {
        recorder.warn_of(stale_virtualenv(&origin.workspace_in(&copy.start()), workspace));
    }

    let template = template_of(&folder.private);
    let capture = Capture {
        root: &origin.root,
        repository,
        settings,
        nested: &if has_git { copy.nested_repositories() } else { Vec::new() },
        template: &template,
        borrowed: &folder.private.borrowed(),
    };
    let mut history = History::capture(git, capture).await?;
    drop(lock);
    recorder.warn_of(std::mem::take(&mut history.warnings));
    let file = history_file(&folder.private);
    write_atomically(&file, &serde_json::to_vec(&history).at("write", &file)?).map_err(CopyError::from)?;
    recorder.note(Event::Base(Base {
        repository: repository.map(|repository| name_of(environment, repository)),
        commit: history.head.commit.clone(),
        is_dirty: origin.is_repository && (!history.dirty.is_empty() || copy.has_untracked_files()),
    }));

    let work = PrivateWork::new(environment, Arc::new(copy), history)?;
    work.keep_uncommitted(plan).await?;
    work.install_git(work.copy.work(), Purpose::Sandbox).await?;
    Ok(work)
}

/// Waits for any other start or apply in `root`.
pub(super) async fn lock_folder(
    root: &Path,
    repository: Option<&Repository>,
    home: &Home,
) -> Result<FolderLock> {
    let (root, repository, home) = (root.to_owned(), repository.cloned(), home.clone());
    let lock =
        stoppable(move |stop| FolderLock::take(&root, repository.as_ref(), &home, || stop.is_requested()))
            .await?;
    lock.ok_or(WorkError::Cancelled)
}

/// What the record calls the repository that the run started from.
fn name_of(environment: &Environment, repository: &Repository) -> String {
    match &environment.plan.job.checkout {
        Some(checkout) => checkout.url.clone(),
        None => repository.top.display().to_string(),
    }
}

/// A virtualenv holds its own path, and that of a project that was installed as editable.
fn stale_virtualenv(copied_workspace: &Path, workspace: &Path) -> Option<String> {
    let name = VIRTUALENVS.iter().find(|name| copied_workspace.join(name).join("pyvenv.cfg").exists())?;
    let original: PathBuf = workspace.join(name);
    Some(format!(
        "the copy's {name} still points at {}, since only sandbox mode `full` has the copy at the workspace's own path; \
         make the virtualenv again in validate.command",
        original.display()
    ))
}
