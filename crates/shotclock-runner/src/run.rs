//! Giving a run its folder and its runner.

use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use shotclock_agents::SignIn;
use shotclock_core::event::{Event, FORMAT, RunStart};
use shotclock_core::job::Job;
use shotclock_core::record::Record;
use shotclock_store::{At, Home, RunFolder, write_atomically};

use crate::conduct::conduct;
use crate::context::{Context, Resumption};
use crate::control;
use crate::desk::Desk;
use crate::dormant::Changes;
use crate::plan::Plan;
use crate::protect::Guarded;
use crate::scribe::{History, Observer, Scribe, as_journaled};

/// How long the keeper of a killed runner may take to free the workspace.
const DYING_TREE: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("{holder} is already working in {}; wait for it, cancel it, or give this job a [checkout] of its own", workspace.display())]
    WorkspaceBusy { workspace: PathBuf, holder: String },
    #[error(
        "files that the job relies on have changed since the run began ({0}); put them back, and give a mended hook a new name with --set"
    )]
    Changed(String),
    #[error(transparent)]
    Store(#[from] shotclock_store::Error),
}

/// A run that has its folder and can be addressed, and has started nothing yet.
pub struct Run {
    context: Context,
    listener: UnixListener,
}

impl Run {
    pub fn create(home: &Home, plan: Plan, name: Option<&str>) -> Result<Self, StartError> {
        let folder = home.plan(name)?;
        let job = &plan.job;
        let workspace_lock = lock_workspace(home, job)?;
        let start = RunStart {
            format: FORMAT,
            version: env!("CARGO_PKG_VERSION").into(),
            run: folder.id.clone(),
            name: job.name.clone(),
            agent: job.agent.kind,
            login: plan.sign_in.as_ref().map(SignIn::login),
            sandbox: job.sandbox.mode,
            workspace: workspace_of(job, &folder),
            max_iterations: job.validate.max_iterations,
        };
        let mut history = History::new(&folder);
        let journal = home.create(&folder, &as_toml(job, &folder)?, &plan.redactor, |journal| {
            journal.push(as_journaled(Timestamp::now()), Event::RunStarted(Box::new(start)));
            journal.flush(&mut |entries| entries.iter().for_each(|entry| history.apply(entry)))
        })?;
        let scribe = Scribe::new(journal, history, folder.clone(), plan.redactor.clone())?;
        Self::new(home, plan, folder, scribe, workspace_lock, None)
    }

    /// If this fails, the run is as it was.
    pub(crate) fn resume(
        home: &Home,
        plan: Plan,
        folder: &RunFolder,
        mut scribe: Scribe,
        changes: &Changes,
    ) -> Result<Self, StartError> {
        let workspace_lock = lock_workspace(home, &plan.job)?;
        if let Some(changes) = Guarded::changes_since(folder).filter(|_| scribe.past().has_started_an_agent) {
            return Err(StartError::Changed(changes));
        }
        let resumption = Resumption { record: scribe.record(), words: changes.words.clone() };
        let total = changes.extend.map(|_| format!("limits.total={}", plan.job.limits.total));
        let changes = changes.keys.iter().map(|(key, value)| format!("{key}={value}")).chain(total).collect();
        let run = Self::new(home, plan, folder.clone(), scribe, workspace_lock, Some(resumption))?;
        folder.forget_result()?;
        run.context.note(Event::RunResumed { changes });
        Ok(run)
    }

    fn new(
        home: &Home,
        plan: Plan,
        folder: RunFolder,
        scribe: Scribe,
        workspace_lock: Option<File>,
        resumption: Option<Resumption>,
    ) -> Result<Self, StartError> {
        write_atomically(&folder.private_job(), as_toml(&plan.to_resume_from(), &folder)?.as_bytes())?;
        let listener = control::bind(&folder.private).at("listen in", &folder.private)?;
        let (network, sandbox, git_guard, cancels, commands, announced) = Default::default();
        let context = Context {
            desk: Desk::new(&folder.private, &plan.job.report_file()),
            workspace: workspace_of(&plan.job, &folder),
            own_program: std::env::current_exe().at("find", Path::new("the shotclock binary"))?,
            home: home.clone(),
            scribe: scribe.into(),
            plan,
            folder,
            workspace_lock,
            network,
            sandbox,
            git_guard,
            cancels,
            commands,
            resumption,
            announced,
        };
        Ok(Self { context, listener })
    }

    pub fn folder(&self) -> &RunFolder {
        &self.context.folder
    }

    pub fn record(&self) -> Record {
        self.context.scribe.borrow_mut().record()
    }

    /// For a run whose result someone is waiting to read.
    pub fn cancel_if_stdout_closes(&self) {
        self.context.cancels.watch_stdout();
    }

    /// Takes the run to its ending. It fails only if this process cannot get a thread or a descriptor.
    pub fn execute(self, observer: Observer) -> io::Result<Record> {
        let Self { context, listener } = self;
        context.scribe.borrow_mut().begin(observer);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let record = runtime.block_on(async {
            let listening = control::listen(&context, listener)?;
            tokio::select! {
                biased;
                never = listening => match never {},
                never = context.network.report(&context) => match never {},
                record = conduct(&context) => Ok(record),
            }
        });
        // File work that outlasted its limit must not hold up the exit.
        runtime.shutdown_background();
        record
    }
}

fn workspace_of(job: &Job, folder: &RunFolder) -> PathBuf {
    job.workspace.clone().unwrap_or_else(|| folder.private.join("workspace"))
}

fn as_toml(job: &Job, folder: &RunFolder) -> shotclock_store::Result<String> {
    job.to_toml().map_err(io::Error::other).at("write", &folder.job())
}

/// The lock is on the folder itself, so it holds across homes and leaves no file behind.
fn lock_workspace(home: &Home, job: &Job) -> Result<Option<File>, StartError> {
    let Some(workspace) = job.workspace.as_deref().filter(|_| !job.sandbox.read_only_workspace) else {
        return Ok(None);
    };
    let folder = File::open(workspace).at("open", workspace)?;
    let is_taken = || matches!(folder.try_lock(), Err(TryLockError::WouldBlock));
    if !is_taken() {
        return Ok(Some(folder));
    }
    let live = home.runs()?.into_iter().filter(|run| !run.result().exists() && run.is_live());
    let holder =
        live.filter_map(|run| control::record(&run).ok()).find(|record| record.workspace == workspace);
    let give_up = Instant::now() + DYING_TREE;
    while holder.is_none() && Instant::now() < give_up {
        if !is_taken() {
            return Ok(Some(folder));
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    let holder = holder.map_or("another run".into(), |record| format!("run {}", record.run));
    Err(StartError::WorkspaceBusy { workspace: workspace.into(), holder })
}
