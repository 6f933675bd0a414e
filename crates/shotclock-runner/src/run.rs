//! A run from end to end: what comes before the agent, and what comes after it.

use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use shotclock_agents::SignIn;
use shotclock_core::event::{Event, FORMAT, RunStart};
use shotclock_core::hooks::Hook;
use shotclock_core::outcome::{Ending, Outcome, Reason};
use shotclock_core::record::{Fold, Record};
use shotclock_store::{At, Home, RunFolder, transcript};

use crate::context::{Context, off_thread};
use crate::desk::Desk;
use crate::git::{self, Baseline, Repository, Settings};
use crate::judge::{keep_output, tampering};
use crate::plan::Plan;
use crate::protect::Guarded;
use crate::scribe::{Observer, Scribe, as_journaled, storage_fault};
use crate::supervisor::{Session, supervise};
use crate::{control, hooks, sandbox};

/// How long the keeper of a killed runner may take to free the workspace.
const DYING_TREE: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("{holder} is already working in {}; wait for it, cancel it, or give this job a [checkout] of its own", workspace.display())]
    WorkspaceBusy { workspace: PathBuf, holder: String },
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
        let workspace_lock = job
            .workspace
            .as_deref()
            .filter(|_| !job.sandbox.read_only_workspace)
            .map(|workspace| lock_workspace(home, workspace))
            .transpose()?;
        let workspace = job.workspace.clone().unwrap_or_else(|| folder.private.join("workspace"));
        let own_program = std::env::current_exe().at("find", Path::new("the shotclock binary"))?;

        let start = RunStart {
            format: FORMAT,
            version: env!("CARGO_PKG_VERSION").into(),
            run: folder.id.clone(),
            name: job.name.clone(),
            agent: job.agent.kind,
            login: plan.sign_in.as_ref().map(SignIn::login),
            sandbox: job.sandbox.mode,
            workspace: workspace.clone(),
            max_iterations: job.validate.max_iterations,
        };
        let mut fold = Fold::new(folder.dir.clone());
        let journal = home.create(
            &folder,
            &job.to_toml().map_err(io::Error::other).at("write", &folder.job())?,
            &plan.redactor,
            |journal| {
                journal.push(as_journaled(Timestamp::now()), Event::RunStarted(Box::new(start)));
                journal.flush(&mut |entries| entries.iter().for_each(|entry| fold.apply(entry)))
            },
        )?;
        let listener = control::bind(&folder.private).at("listen in", &folder.private)?;
        let scribe = Scribe::new(journal, fold, folder.clone(), plan.redactor.clone())?.into();
        let desk = Desk::new(&folder.private, &job.report_file());
        let (network, sandbox, git_guard, cancels, announced) = Default::default();
        let context = Context {
            plan,
            home: home.clone(),
            folder,
            desk,
            workspace,
            workspace_lock,
            own_program,
            network,
            sandbox,
            git_guard,
            cancels,
            announced,
            scribe,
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
        context.scribe.borrow_mut().observe(observer);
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

/// The lock is on the folder itself, so it holds across homes and leaves no file behind.
fn lock_workspace(home: &Home, workspace: &Path) -> Result<File, StartError> {
    let folder = File::open(workspace).at("open", workspace)?;
    let is_taken = || matches!(folder.try_lock(), Err(TryLockError::WouldBlock));
    if !is_taken() {
        return Ok(folder);
    }
    let live = home.runs()?.into_iter().filter(|run| !run.result().exists() && run.is_live());
    let holder =
        live.filter_map(|run| control::record(&run).ok()).find(|record| record.workspace == workspace);
    let give_up = Instant::now() + DYING_TREE;
    while holder.is_none() && Instant::now() < give_up {
        if !is_taken() {
            return Ok(folder);
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    let holder = holder.map_or("another run".into(), |record| format!("run {}", record.run));
    Err(StartError::WorkspaceBusy { workspace: workspace.into(), holder })
}

async fn conduct(context: &Context) -> Record {
    context.plan.warnings.iter().for_each(|warning| context.warn(warning));
    let (mut ending, guarded) = match prepare(context).await {
        Ok(()) => work(context).await,
        Err(ending) => (ending, Arc::default()),
    };
    ending = audit(context).unwrap_or(ending);
    if ending.outcome == Outcome::Succeeded {
        ending = confirm_success(context, ending).await;
    }
    let mut record = context.scribe.borrow_mut().end(ending);
    let mut stored = context.folder.write_result(&record);
    // The journal has ended, so what goes wrong from here on is in `result.json` alone.
    if let Some(warning) = announce_end(context, &guarded, &record).await {
        record.warnings.push(context.plan.redactor.text(&warning).into_owned());
        stored = context.folder.write_result(&record);
    }
    record.warnings.extend(stored.err().map(|error| error.to_string()));
    record
}

async fn prepare(context: &Context) -> Result<(), Ending> {
    let plan = &context.plan;
    context
        .desk
        .set_up(&context.own_program, plan.report.as_deref())
        .map_err(|error| storage_fault(&error))?;
    // Otherwise the agent's own start is the first thing to happen, and tells as much.
    if plan.job.checkout.is_some() || plan.job.hooks.before.is_some() {
        sandbox::try_mode(plan.job.sandbox.mode)
            .map_err(|problem| Ending::runner_error(Reason::Sandbox, problem))?;
    }
    if let Some(checkout) = &plan.job.checkout {
        let failed = |problem| Ending::runner_error(Reason::Spawn, format!("the checkout failed: {problem}"));
        git::check_out(context, checkout)
            .await
            .map_err(|problem| context.cancels.ending().unwrap_or_else(|| failed(problem)))?;
    }
    let record = context.scribe.borrow_mut().record();
    run_hook(context, Hook::Before, &record).await.map_or(Ok(()), Err)
}

async fn run_hook(context: &Context, hook: Hook, record: &Record) -> Option<Ending> {
    let ran = hooks::run(context, hook, record).await?;
    context.note(ran.event);
    ran.ending
}

/// Runs the agent, and keeps what it did, whatever the ending.
async fn work(context: &Context) -> (Ending, Arc<Guarded>) {
    let guarded = Guarded::of(&context.plan, &context.workspace, context.home.path());
    let guarded = Arc::new(if guarded.is_empty() { guarded } else { off_thread(|| guarded.read()).await });
    for path in guarded.protected.missing() {
        context.warn(format!("validate.protect names {}, which does not exist", path.display()));
    }
    let repository =
        Repository::around(&context.workspace, &context.plan.job.sandbox).unwrap_or_else(|folder| {
            context.warn(format!(
                "git will not work, and there is no changes.patch, until sandbox.write has {folder:?}"
            ));
            None
        });
    let settings = Settings::read(context, repository.as_ref()).await;
    if let Err(error) = sandbox::build(context, &guarded, repository.as_ref(), &settings) {
        return (storage_fault(&error), guarded);
    }
    git::arm(context, repository.as_ref(), &settings).await;
    let no_patch = |problem| context.warn(format!("there is no changes.patch: {problem}"));
    let baseline = match &repository {
        Some(repository) => Baseline::take(context, repository, &settings).await.map_err(no_patch).ok(),
        None => None,
    };
    if let Some(ending) = context.cancels.ending() {
        return (ending, guarded);
    }

    let (mut ending, sessions) = supervise(context, guarded.clone()).await;

    // First, since a flood of them may be what has filled the disk.
    _ = shotclock_store::remove_tree(&context.desk.task_logs());
    context.scribe.borrow_mut().finish_log();
    if let Err(problem) = git::disarm(context).await {
        ending = Ending::tampered(&problem);
    }
    let iteration = context.announced.get().iteration;
    if !context.folder.output(iteration).exists() {
        _ = keep_output(context, iteration).await;
    }
    if let Err(error) = save_transcripts(context, sessions).await {
        context.warn(format!("the transcript was not saved: {error}"));
    }
    if let Some(baseline) = baseline.filter(|_| ending.reason != Some(Reason::Sandbox)) {
        _ = baseline.write_patch(context).await.map_err(no_patch);
    }
    (ending, guarded)
}

async fn save_transcripts(context: &Context, sessions: Vec<Session>) -> shotclock_store::Result<()> {
    let (home, folder, most) =
        (context.desk.home(), context.folder.clone(), context.plan.job.limits.output.0);
    let redactor = context.plan.redactor.clone();
    off_thread(move || {
        let mut named = sessions.iter().filter_map(|session| Some((session.id.as_ref()?, &session.starts)));
        named.try_for_each(|(id, starts)| transcript::save(&home, id, starts, most, &folder, &redactor))
    })
    .await
}

/// A journal that could not be written is that fault, and not a forgery.
fn audit(context: &Context) -> Option<Ending> {
    let mut scribe = context.scribe.borrow_mut();
    let finding = scribe.audit().err().filter(|_| scribe.fault().is_none())?;
    Some(Ending::runner_error(
        Reason::Audit,
        format!("something changed the run's record while it ran: {finding}"),
    ))
}

/// A success stands only if its journal is whole, nobody has cancelled it, and `on_success` succeeds.
async fn confirm_success(context: &Context, success: Ending) -> Ending {
    let fault = || context.scribe.borrow().fault().cloned();
    if let Some(ending) = fault().or_else(|| context.cancels.ending()) {
        return ending;
    }
    let record = context.scribe.borrow_mut().preview(&success);
    run_hook(context, Hook::OnSuccess, &record).await.or_else(fault).unwrap_or(success)
}

/// Runs `on_end`. Returns a warning if it failed or could not be trusted.
async fn announce_end(context: &Context, guarded: &Arc<Guarded>, record: &Record) -> Option<String> {
    context.plan.job.hooks.on_end.as_ref()?;
    if let Some(changes) = tampering(guarded).await {
        return Some(format!("hooks.on_end was not run, since the job's own files changed: {changes}"));
    }
    let ending = hooks::run(context, Hook::OnEnd, record).await?.ending?;
    Some(if ending.outcome == Outcome::Cancelled {
        "hooks.on_end was cancelled".into()
    } else {
        ending.message
    })
}
