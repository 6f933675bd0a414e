//! What people can do to a run whether or not it has a runner: command it, resume it, or end it.
//!
//! Whoever holds the journal's lock is the runner. So of two commands that race, one acts and the other
//! finds a live run.

use std::sync::Arc;
use std::time::{Duration, Instant};

use shotclock_core::approval;
use shotclock_core::event::Event;
use shotclock_core::job::{Draft, Job, Mistake, Override};
use shotclock_core::machine::{Command, check_message};
use shotclock_core::outcome::{Ending, Outcome, Reason};
use shotclock_core::record::{Record, State};
use shotclock_core::text::one_line;
use shotclock_core::time::{Period, exact};
use shotclock_store::redact::Redactor;
use shotclock_store::{At, Home, RunFolder};

use crate::run::{Run, StartError};
use crate::scribe::Scribe;
use crate::{Plan, control, plan, text_file};

/// How long a run may take between its last command and letting go of its journal.
const WINDING_DOWN: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_millis(5);

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    Because(String),
    #[error(transparent)]
    Job(#[from] Mistake),
    #[error(transparent)]
    Start(#[from] StartError),
    #[error(transparent)]
    Store(#[from] shotclock_store::Error),
    #[error(
        "the decision on {id} is stored, but the run stays parked until `shotclock resume` can start it: {why}"
    )]
    StaysParked { id: String, why: Box<Self> },
}

/// What a command has done.
pub struct Done {
    /// The request that was decided.
    pub approval: Option<String>,
    /// A parked run that the decision has woken, for the caller to execute.
    pub woken: Option<Run>,
}

#[derive(Debug, Default)]
pub struct Changes {
    pub extend: Option<Period>,
    pub words: Option<String>,
    pub keys: Vec<(String, String)>,
}

pub fn command(home: &Home, folder: &RunFolder, command: &Command) -> Result<Done, Refusal> {
    let give_up = Instant::now() + WINDING_DOWN;
    while Instant::now() < give_up {
        if let Ok(answer) = control::command(folder, command) {
            return Ok(Done { approval: answer.map_err(Refusal::Because)?, woken: None });
        }
        let record = control::record(folder)?;
        if record.state == State::Ended {
            return command_ended(folder, &record, command);
        }
        if record.state == State::Parked {
            let draft = stored_job(folder)?;
            let (job, plan) = (draft.settle()?.0, Plan::new(&draft));
            let redactor = plan
                .as_ref()
                .map_or_else(|_| plan::redactor(&job, None).into(), |plan| plan.redactor.clone());
            if let Some(scribe) =
                Scribe::take_over(folder, redactor)?.filter(|scribe| scribe.so_far().state == State::Parked)
            {
                return command_parked(home, folder, scribe, &job, plan, command.clone());
            }
        }
        std::thread::sleep(RETRY);
    }
    Err(Refusal::Because(format!(
        "the runner of {} takes no command; it may be stopped, or running a hook",
        folder.id
    )))
}

fn command_ended(folder: &RunFolder, record: &Record, command: &Command) -> Result<Done, Refusal> {
    if let Command::Send { id: Some(key), .. } = command
        && Scribe::take_over(folder, Redactor::new(&[]).into())?
            .is_some_and(|scribe| scribe.past().inbox.has(Some(key)))
    {
        return Ok(Done { approval: None, woken: None });
    }
    let next = if check_resumable(record).is_ok() { "; `shotclock resume` can take it up again" } else { "" };
    let how = one_line(record.message.as_deref().unwrap_or_default(), 200);
    Err(Refusal::Because(format!("run {} has ended ({how}){next}", folder.id)))
}

fn command_parked(
    home: &Home,
    folder: &RunFolder,
    mut scribe: Scribe,
    job: &Job,
    plan: Result<Plan, Mistake>,
    command: Command,
) -> Result<Done, Refusal> {
    let (record, past) = (scribe.so_far(), scribe.past());
    let (event, approval) = match command {
        Command::Send { id, .. } if past.inbox.has(id.as_deref()) => {
            return Ok(Done { approval: None, woken: None });
        }
        Command::Send { id, text } => {
            check_message(job, &past.inbox, record.spent()).map_err(Refusal::Because)?;
            (Event::MessageAccepted { id, text }, None)
        }
        Command::Decide { id, decision } => {
            let pending: Vec<_> = record.approvals.iter().collect();
            let index = approval::choose(&pending, past.requests.len(), id.as_deref(), &decision)
                .map_err(Refusal::Because)?;
            let id = pending[index].id.clone();
            (Event::ApprovalResolved { id: id.clone(), decision, is_stored: true }, Some(id))
        }
    };
    append(folder, &mut scribe, event)?;
    let Some(id) = approval else { return Ok(Done { approval, woken: None }) };
    let woken = plan
        .map_err(Refusal::from)
        .and_then(|plan| Ok(Run::resume(home, plan, folder, scribe, &Changes::default())?));
    Ok(Done {
        woken: Some(woken.map_err(|why| Refusal::StaysParked { id: id.clone(), why: why.into() })?),
        approval: Some(id),
    })
}

fn append(folder: &RunFolder, scribe: &mut Scribe, event: Event) -> shotclock_store::Result<Record> {
    folder.forget_result()?;
    scribe.note(event);
    if let Some(fault) = scribe.fault() {
        return Err(std::io::Error::other(fault.message.clone())).at("add to", &folder.journal());
    }
    let record = scribe.record_at_rest();
    folder.write_result(&record).map(|()| record)
}

/// Ends a parked run. `None` if it is no longer one.
pub fn end(folder: &RunFolder, ending: Ending) -> shotclock_store::Result<Option<Record>> {
    let scribe = Scribe::take_over(folder, Arc::new(Redactor::new(&[])))?;
    let parked = scribe.filter(|scribe| scribe.so_far().state == State::Parked);
    parked.map(|mut scribe| append(folder, &mut scribe, Event::RunEnded(ending))).transpose()
}

pub fn resume(home: &Home, folder: &RunFolder, changes: &Changes) -> Result<Run, Refusal> {
    let record = control::record(folder)?;
    check_resumable(&record)?;
    let mut draft = stored_job(folder)?;
    for (key, value) in &changes.keys {
        if ["agent.kind", "workspace", "checkout", "prompt", "sandbox.mode", "name"]
            .iter()
            .any(|fixed| key.starts_with(fixed))
        {
            return Err(Refusal::Because(format!(
                "`{key}` cannot change in a run that has begun; start a new one"
            )));
        }
        draft.set(Override::assignment("--set", key, value));
    }
    let mut total = draft.settle()?.0.limits.total.0;
    if let Some(Period(more)) = changes.extend {
        total = total.max(Duration::from_millis(record.spent().as_millis() as u64)) + more;
        draft.set(Override::text("--extend", "limits.total", exact(total)));
    }
    if total <= record.spent() {
        return Err(Refusal::Because(
            "the run has no time left; add some with --extend, such as --extend 10m".into(),
        ));
    }
    let plan = Plan::new(&draft)?;
    // Other commands hold the lock for a moment, to look.
    for _ in 0..100 {
        if let Some(scribe) = Scribe::take_over(folder, plan.redactor.clone())? {
            if scribe.so_far().ended != record.ended || scribe.so_far().state != record.state {
                break;
            }
            return Ok(Run::resume(home, plan, folder, scribe, changes)?);
        }
        std::thread::sleep(RETRY);
    }
    Err(Refusal::Because(format!(
        "run {} has just been resumed by another command, or is running its on_end hook",
        folder.id
    )))
}

fn check_resumable(record: &Record) -> Result<(), Refusal> {
    let why = match (record.outcome, record.reason) {
        _ if record.has_a_runner() => "is still running",
        (Some(Outcome::Succeeded | Outcome::Skipped), _) => "has nothing left to do",
        (_, Some(Reason::Tampered | Reason::Audit)) => "was tampered with, and cannot be trusted to go on",
        _ => return Ok(()),
    };
    Err(Refusal::Because(format!("run {} {why}", record.run)))
}

fn stored_job(folder: &RunFolder) -> Result<Draft, Refusal> {
    let path = folder.private_job();
    Ok(Draft::from_file(&path, text_file::read(&path, usize::MAX >> 1).at("read", &path)?)?)
}
