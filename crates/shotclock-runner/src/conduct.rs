//! What comes before the agent, and what comes after it.

use std::sync::Arc;

use shotclock_core::hooks::Hook;
use shotclock_core::journal::Event;
use shotclock_core::outcome::{Ending, Outcome, Reason};
use shotclock_core::views::record::Record;
use shotclock_store::transcript;
use tokio::sync::mpsc;

use crate::context::{Context, off_thread};
use crate::git::{self, Baseline, Repository, Settings};
use crate::judge::{keep_output, tampering};
use crate::protect::Guarded;
use crate::scribe::storage_fault;
use crate::supervisor::{Halt, Notifier, supervise};
use crate::{hooks, sandbox};

pub(crate) async fn conduct(context: &Context) -> Record {
    context.plan.warnings.iter().for_each(|warning| context.warn(warning));
    let (halt, guarded) = match prepare(context).await {
        Ok(guarded) => (work(context, &guarded).await.unwrap_or_else(Halt::Ended), guarded),
        Err(ending) => (Halt::Ended(ending), Arc::default()),
    };
    // So that commands which are still waiting look again.
    context.commands.receiver.take();
    let last = match audit(context).map_or(halt, Halt::Ended) {
        Halt::Ended(ending) if ending.outcome == Outcome::Succeeded => {
            Event::RunEnded(confirm_success(context, ending).await)
        }
        Halt::Ended(ending) => Event::RunEnded(ending),
        Halt::Parked(parked) => context.cancels.ending().map_or(parked, Event::RunEnded),
    };
    let mut record = context.scribe.borrow_mut().close(last);
    let mut stored = context.folder.write_result(&record);
    // The journal has ended, so what goes wrong from here on is in `result.json` alone.
    if let Some(warning) = announce_end(context, &guarded, &record).await {
        record.warnings.push(context.plan.redactor().text(&warning).into_owned());
        stored = context.folder.write_result(&record);
    }
    record.warnings.extend(stored.err().map(|error| error.to_string()));
    record
}

async fn prepare(context: &Context) -> Result<Arc<Guarded>, Ending> {
    context
        .desk
        .set_up(&context.own_program, context.plan.report.as_deref())
        .map_err(|error| storage_fault(&error))?;
    let is_taken_up = context.scribe.borrow().past().has_started_an_agent;
    if !is_taken_up {
        prepare_workspace(context).await?;
    }
    let (guarded, kept) = (
        Guarded::of(&context.plan, &context.workspace, context.home.path()),
        Guarded::file_of(&context.folder),
    );
    if guarded.is_empty() && !is_taken_up {
        return Ok(guarded.into());
    }
    let guarded = Arc::new(
        off_thread(move || guarded.read(&kept, is_taken_up)).await.map_err(|error| storage_fault(&error))?,
    );
    for path in guarded.protected.missing() {
        context.warn(format!("validate.protect names {}, which does not exist", path.display()));
    }
    Ok(guarded)
}

async fn prepare_workspace(context: &Context) -> Result<(), Ending> {
    let plan = &context.plan;
    // Otherwise the agent's own start is the first thing to happen, and tells as much.
    if plan.job.checkout.is_some() || plan.job.hooks.before.is_some() {
        sandbox::try_mode(plan.job.sandbox.mode)
            .map_err(|problem| Ending::runner_error(Reason::Sandbox, problem))?;
    }
    if let Some(checkout) = &plan.job.checkout {
        // An earlier runner may have got part of the way.
        _ = shotclock_store::remove_tree(&context.workspace);
        let failed = |problem| Ending::runner_error(Reason::Spawn, format!("the checkout failed: {problem}"));
        git::check_out(context, checkout)
            .await
            .map_err(|problem| context.cancels.ending().unwrap_or_else(|| failed(problem)))?;
    }
    let record = context.scribe.borrow_mut().record();
    run_hook(context, Hook::Before, &record).await.map_or(Ok(()), Err)
}

async fn run_hook(context: &Context, hook: Hook, record: &Record) -> Option<Ending> {
    let ran = hooks::run(context, hook, record, None).await?;
    context.note(ran.event);
    ran.ending
}

/// Runs the agent, and keeps what it did, whatever the ending.
async fn work(context: &Context, guarded: &Arc<Guarded>) -> Result<Halt, Ending> {
    if let Some(changes) = tampering(guarded).await {
        return Err(Ending::tampered(&changes));
    }
    let repository =
        Repository::around(&context.workspace, &context.plan.job.sandbox).unwrap_or_else(|folder| {
            context.warn(format!(
                "git will not work, and there is no changes.patch, until sandbox.write has {folder:?}"
            ));
            None
        });
    let settings = Settings::read(context, repository.as_ref()).await;
    sandbox::build(context, guarded, repository.as_ref(), &settings)
        .map_err(|error| storage_fault(&error))?;
    // Before the baseline, which must see the folders that this makes readable.
    git::arm(context, repository.as_ref(), &settings).await;
    let no_patch = |problem| context.warn(format!("there is no changes.patch: {problem}"));
    let baseline = match &repository {
        Some(repository) => Baseline::take(context, repository, &settings).await.map_err(no_patch).ok(),
        None => None,
    };
    if let Some(ending) = context.cancels.ending() {
        return Err(ending);
    }

    let ((requests, mut to_announce), (announced, done)) =
        (mpsc::unbounded_channel(), mpsc::unbounded_channel());
    let announcing = async {
        while let Some(id) = to_announce.recv().await {
            announce_request(context, guarded, id).await;
            _ = announced.send(());
        }
    };
    let (mut halt, ()) =
        tokio::join!(supervise(context, guarded.clone(), Notifier { requests, done }), announcing);

    // First, since a flood of them may be what has filled the disk.
    _ = shotclock_store::remove_tree(&context.desk.task_logs());
    context.scribe.borrow_mut().finish_log();
    if let Err(problem) = git::disarm(context).await {
        halt = Halt::Ended(Ending::tampered(&problem));
    }
    let iteration = context.announced.get().iteration;
    if matches!(halt, Halt::Ended(_)) && !context.folder.output(iteration).exists() {
        _ = keep_output(context, iteration).await;
    }
    if let Err(error) = save_transcripts(context).await {
        context.warn(format!("the transcript was not saved: {error}"));
    }
    if let Some(baseline) =
        baseline.filter(|_| !matches!(halt, Halt::Ended(Ending { reason: Some(Reason::Sandbox), .. })))
    {
        _ = baseline.write_patch(context).await.map_err(no_patch);
    }
    Ok(halt)
}

/// Runs `on_approval`, unless the request has been decided meanwhile.
async fn announce_request(context: &Context, guarded: &Arc<Guarded>, id: String) {
    let record = context.scribe.borrow_mut().record();
    if record.approvals.iter().all(|approval| approval.id != id) {
        return;
    }
    if let Some(changes) = tampering(guarded).await.or(git::disarm(context).await.err()) {
        context
            .warn(format!("hooks.on_approval was not run, since files that it relies on changed: {changes}"));
    } else if let Some(ran) = hooks::run(context, Hook::OnApproval, &record, Some(&id)).await {
        context.note(ran.event);
        if let Some(ending) = ran.ending.filter(|ending| ending.outcome != Outcome::Cancelled) {
            context.warn(ending.message);
        }
    }
}

/// Every session is split anew, since a resumed run has saved part of it before.
async fn save_transcripts(context: &Context) -> shotclock_store::Result<()> {
    let (home, folder, most) =
        (context.desk.home(), context.folder.clone(), context.plan.job.limits.output.0);
    let (sessions, redactor) = (context.scribe.borrow_mut().sessions(), context.plan.redactor());
    off_thread(move || {
        let mut named = sessions.iter().filter_map(|session| Some((session.id.as_ref()?, &session.openings)));
        named.try_for_each(|(id, openings)| transcript::save(&home, id, openings, most, &folder, &redactor))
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
    context.plan.job.hooks.on_end.as_ref().and(record.outcome)?;
    if let Some(changes) = tampering(guarded).await.or(context.git_unmended.take()) {
        return Some(format!("hooks.on_end was not run, since files that it relies on changed: {changes}"));
    }
    let ending = hooks::run(context, Hook::OnEnd, record, None).await?.ending?;
    Some(if ending.outcome == Outcome::Cancelled {
        "hooks.on_end was cancelled".into()
    } else {
        ending.message
    })
}
