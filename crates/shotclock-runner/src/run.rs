//! Giving a run its folder and its runner.

use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::thread::Thread;
use std::time::{Duration, Instant};

use shotclock_core::job::{Job, Login};
use shotclock_core::journal::{Event, FORMAT, RunStart};
use shotclock_core::outcome::Ending;
use shotclock_core::resumption::Changes;
use shotclock_core::views::record::{Record, State};
use shotclock_store::{At, Home, RunFolder, write_atomically};

use crate::conduct::conduct;
use crate::context::{Context, Resumption};
use crate::desk::Desk;
use crate::env::host_variable;
use crate::link::Link;
use crate::plan::Plan;
use crate::protect::Guarded;
use crate::report::STACK_BYTES;
use crate::scribe::{Observer, Scribe};
use crate::{listening, trace};
use shotclock_client::control;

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
    #[error("--report-to: {0}")]
    NotReported(String),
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
        let claim = home.claim(name)?;
        let (folder, job) = (claim.folder.clone(), &plan.job);
        let workspace_lock = lock_workspace(home, job)?;
        let start = start_of(job, &folder, plan.login(), host_variable("TRACEPARENT").as_deref());
        let scribe = Scribe::create(claim, job, &plan.redactor(), vec![start])?;
        Self::new(home, plan, folder, scribe, workspace_lock, None)
    }

    /// Has the run report to the server at `url`. If that refuses, the run is removed.
    pub fn report_to(self, url: &str) -> Result<Self, StartError> {
        let Err(problem) = Link::establish(self.folder(), url, self.context.plan.job.longest()) else {
            return Ok(self);
        };
        self.folder().remove()?;
        Err(StartError::NotReported(problem))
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
        Self::check_unchanged(folder, &scribe)?;
        let is_queued = scribe.so_far().state == State::Queued;
        let words = changes.words.clone().or(scribe.past().queued_prompt.clone().filter(|_| is_queued));
        let resumption = Resumption { record: scribe.record(), words };
        let event = match is_queued {
            true => Event::RunDequeued { workspace: workspace_of(&plan.job, folder), login: plan.login() },
            false => Event::RunResumed { changes: changes.listed(&plan.job) },
        };
        let run = Self::new(home, plan, folder.clone(), scribe, workspace_lock, Some(resumption))?;
        folder.forget_result()?;
        run.context.note(event);
        Ok(run)
    }

    pub(crate) fn check_unchanged(folder: &RunFolder, scribe: &Scribe) -> Result<(), StartError> {
        let changes = Guarded::changes_since(folder).filter(|_| scribe.past().has_started_an_agent);
        changes.map_or(Ok(()), |changes| Err(StartError::Changed(changes)))
    }

    fn new(
        home: &Home,
        plan: Plan,
        folder: RunFolder,
        scribe: Scribe,
        workspace_lock: Option<File>,
        resumption: Option<Resumption>,
    ) -> Result<Self, StartError> {
        write_atomically(
            &folder.private.job(),
            as_toml(&plan.to_resume_from(), &plan.derived, &folder)?.as_bytes(),
        )?;
        let listener = control::bind(&folder.private).at("listen in", folder.private.path())?;
        let (network, sandbox, git_guard, git_unmended, cancels, on_sigterm, is_over, commands, announced) =
            Default::default();
        let context = Context {
            desk: Desk::new(folder.private.path(), &plan.job.report_file()),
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
            git_unmended,
            cancels,
            on_sigterm,
            is_over,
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

    pub(crate) fn end_on_sigterm_as(&self, ending: Ending) {
        _ = self.context.on_sigterm.set(ending);
    }

    /// Takes the run to its ending. It fails only if this process cannot get a thread or a descriptor.
    pub fn execute(self, mut observer: Observer) -> io::Result<Record> {
        let Self { context, listener } = self;
        let (folder, job, from) = (&context.folder, &context.plan.job, context.scribe.borrow().seq());
        let (mut followers, mut warnings) = (Vec::new(), Vec::new());
        for (what, started) in [
            ("traced", trace::start(folder, job, from)),
            ("reported", Link::of(folder, job.longest()).map(|link| link.map(Link::start))),
        ] {
            match started {
                Ok(follower) => followers.extend(follower),
                Err(problem) => warnings.push(format!("the run is not {what}: {problem}")),
            }
        }
        let threads: Vec<_> = followers.iter().map(|follower| follower.thread.clone()).collect();
        context.scribe.borrow_mut().begin(Box::new(move |entries, record| {
            threads.iter().for_each(Thread::unpark);
            observer(entries, record);
        }));
        warnings.into_iter().for_each(|warning| context.warn(warning));

        let whole = async {
            let mut record = conduct(&context).await;
            context.is_over.set(true);
            // A pod has the only copy, so it uses all of its grace period.
            let cancels =
                if context.on_sigterm.get().is_some() { usize::MAX } else { context.cancels.count() };
            for follower in followers {
                record.warnings.extend(follower.finish(context.cancels.beyond(cancels)).await);
            }
            record
        };
        let runtime = tokio::runtime::Builder::new_current_thread()
            .thread_stack_size(STACK_BYTES)
            .enable_all()
            .build()?;
        let record = runtime.block_on(async {
            let listening = listening::listen(&context, listener)?;
            tokio::select! {
                biased;
                never = listening => match never {},
                never = context.network.report(&context) => match never {},
                record = whole => Ok(record),
            }
        });
        // File work that outlasted its limit must not hold up the exit.
        runtime.shutdown_background();
        record
    }
}

pub(crate) fn start_of(
    job: &Job,
    folder: &RunFolder,
    login: Option<Login>,
    traceparent: Option<&str>,
) -> Event {
    Event::RunStarted(Box::new(RunStart {
        format: FORMAT,
        version: env!("CARGO_PKG_VERSION").into(),
        run: folder.id.clone(),
        name: job.name.clone(),
        agent: job.agent.kind,
        login,
        sandbox: job.sandbox.mode,
        workspace: workspace_of(job, folder),
        max_iterations: job.validate.max_iterations,
        traceparent: traceparent.and_then(trace::parent),
    }))
}

fn workspace_of(job: &Job, folder: &RunFolder) -> PathBuf {
    job.workspace.clone().unwrap_or_else(|| folder.private.workspace())
}

pub(crate) fn as_toml(job: &Job, left_out: &[&str], folder: &RunFolder) -> shotclock_store::Result<String> {
    job.to_toml(left_out).map_err(io::Error::other).at("write", &folder.job())
}

/// The lock is on the folder itself, so it holds across homes and leaves no file behind.
fn lock_workspace(home: &Home, job: &Job) -> Result<Option<File>, StartError> {
    let Some(workspace) = job.exclusive_workspace() else { return Ok(None) };
    let folder = File::open(workspace).at("open", workspace)?;
    let is_taken = || matches!(folder.try_lock(), Err(TryLockError::WouldBlock));
    if !is_taken() {
        return Ok(Some(folder));
    }
    let live = home.runs()?.into_iter().filter(|run| !run.result().exists() && run.is_live());
    let holder = live
        .filter_map(|run| control::reconciled_record(&run).ok())
        .find(|record| record.workspace == workspace);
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
