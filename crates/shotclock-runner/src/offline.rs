//! What people can do to a run whether or not it has a runner: command it, resume it, or end it.
//!
//! Whoever holds the journal's lock is the runner. So of two commands that race, one acts and the other
//! finds a live run.

use std::sync::Arc;
use std::time::{Duration, Instant};

use shotclock_core::approval;
use shotclock_core::command::{Command, CommandError};
use shotclock_core::job::{Draft, Job, JobError};
use shotclock_core::journal::Event;
use shotclock_core::machine::check_message;
use shotclock_core::outcome::Ending;
use shotclock_core::resumption::{self, Changes, ResumeError};
use shotclock_core::text::one_line;
use shotclock_core::views::record::{Record, State};
use shotclock_store::redact::Redactor;
use shotclock_store::{At, Home, Reader, RunFolder, write_durably};

use crate::run::{Run, StartError, as_toml};
use crate::scribe::Scribe;
use crate::{Plan, plan};
use shotclock_client::control;
use shotclock_store::RemoteRun;
use shotclock_store::text_file;

/// How long a run may take between its last command and letting go of its journal.
const WINDING_DOWN: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_millis(5);
const ATTEMPTS: u32 = 100;

#[derive(Debug, thiserror::Error)]
pub enum OfflineError {
    #[error("{0}")]
    Because(String),
    #[error(transparent)]
    Command(#[from] CommandError),
    #[error(transparent)]
    Resume(#[from] ResumeError),
    #[error(transparent)]
    Job(#[from] JobError),
    #[error(transparent)]
    Start(#[from] StartError),
    #[error(transparent)]
    Store(#[from] shotclock_store::Error),
    #[error(
        "the decision on {id} is stored, but the run stays parked until `shotclock resume` can start it: {why}"
    )]
    StaysParked { id: String, why: Box<Self> },
}

/// Who is to run a run that is taken up again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Taker {
    /// Unless the run belongs in a pod.
    Caller,
    Queue,
}

pub enum Woken {
    /// For the caller to execute.
    Here(Box<Run>),
    Queued,
}

/// What a command has done.
#[derive(Default)]
pub struct Done {
    /// The request that was decided.
    pub approval: Option<String>,
    /// What has become of a parked run.
    pub woken: Option<Woken>,
}

/// A run's job, made ready for whoever is to run it next.
struct Sequel {
    job: Job,
    derived: Vec<&'static str>,
    /// `None` for a pod's, whose files and variables are not here to check.
    plan: Option<Result<Plan, JobError>>,
    taker: Taker,
}

impl Sequel {
    fn of(folder: &RunFolder, draft: &Draft, taker: Taker) -> Result<Self, OfflineError> {
        let is_in_a_pod = RemoteRun::read(folder)?.is_some();
        Ok(Self {
            job: draft.settle()?.0,
            derived: draft.derived_keys(),
            plan: (!is_in_a_pod).then(|| Plan::new(draft)),
            taker,
        })
    }

    fn redactor(&self) -> Arc<Redactor> {
        match &self.plan {
            Some(Ok(plan)) => plan.redactor(),
            _ => plan::redactor(&self.job, None).into(),
        }
    }

    fn wake(
        self,
        home: &Home,
        folder: &RunFolder,
        mut scribe: Scribe,
        changes: &Changes,
    ) -> Result<Woken, OfflineError> {
        match (self.plan.transpose()?, self.taker) {
            (Some(plan), Taker::Caller) => {
                return Ok(Woken::Here(Run::resume(home, plan, folder, scribe, changes)?.into()));
            }
            (Some(_), Taker::Queue) => Run::check_unchanged(folder, &scribe)?,
            (None, _) if scribe.past().has_started_an_agent && !folder.private.saved_session().exists() => {
                return Err(OfflineError::Because(format!(
                    "the session and workspace of {} were lost with its pod; start a new run",
                    folder.id
                )));
            }
            (None, _) => {}
        }
        write_durably(&folder.private.job(), as_toml(&self.job, &self.derived, folder)?.as_bytes())?;
        append(
            folder,
            &mut scribe,
            Event::RunQueued { changes: changes.listed(&self.job), prompt: changes.words.clone() },
        )?;
        Ok(Woken::Queued)
    }
}

pub fn command(
    home: &Home,
    folder: &RunFolder,
    command: &Command,
    taker: Taker,
) -> Result<Done, OfflineError> {
    let give_up = Instant::now() + WINDING_DOWN;
    while Instant::now() < give_up {
        if let Ok(answer) = control::command(folder, command) {
            return Ok(Done { approval: answer?, woken: None });
        }
        let record = control::reconciled_record(folder)?;
        if record.state == State::Ended {
            return command_ended(folder, &record, command);
        }
        if is_pending(&record) && !folder.is_live() {
            let sequel = Sequel::of(folder, &stored_job(folder)?, taker)?;
            if let Some(scribe) =
                Scribe::take_over(folder, sequel.redactor())?.filter(|scribe| is_pending(scribe.so_far()))
            {
                return command_pending(home, folder, scribe, sequel, command.clone());
            }
        }
        std::thread::sleep(RETRY);
    }
    Err(OfflineError::Because(format!(
        "the runner of {} takes no command; it may be stopped, or running a hook",
        folder.id
    )))
}

/// Whether it has no runner now, and is to have one.
fn is_pending(record: &Record) -> bool {
    matches!(record.state, State::Parked | State::Queued)
}

fn command_ended(folder: &RunFolder, record: &Record, command: &Command) -> Result<Done, OfflineError> {
    if let Command::Send { id: Some(key), .. } = command {
        let mut reader = Reader::open(folder)?;
        while let Some(entry) = reader.next_entry()? {
            if matches!(entry.event, Event::MessageAccepted { id: Some(id), .. } if id == *key) {
                return Ok(Done::default());
            }
        }
    }
    let next =
        if resumption::check_run(record).is_ok() { "; `shotclock resume` can take it up again" } else { "" };
    let how = one_line(record.message.as_deref().unwrap_or_default(), 200);
    Err(OfflineError::Because(format!("run {} has ended ({how}){next}", folder.id)))
}

fn command_pending(
    home: &Home,
    folder: &RunFolder,
    mut scribe: Scribe,
    sequel: Sequel,
    command: Command,
) -> Result<Done, OfflineError> {
    let (record, past) = (scribe.so_far(), scribe.past());
    let (event, approval) = match command {
        Command::Send { id, .. } if past.inbox.has(id.as_deref()) => return Ok(Done::default()),
        Command::Send { id, text } => {
            check_message(&sequel.job, &past.inbox, record.spent())?;
            (Event::MessageAccepted { id, text }, None)
        }
        Command::Decide { id, decision } => {
            let pending: Vec<_> = record.approvals.iter().collect();
            let index = approval::choose(&pending, past.requests.len(), id.as_deref(), &decision)?;
            let id = pending[index].id.clone();
            (Event::ApprovalResolved { id: id.clone(), decision, is_stored: true }, Some(id))
        }
    };
    let is_parked = append(folder, &mut scribe, event)?.state == State::Parked;
    let Some(id) = approval.clone().filter(|_| is_parked) else { return Ok(Done { approval, woken: None }) };
    let woken = sequel.wake(home, folder, scribe, &Changes::default());
    Ok(Done {
        approval,
        woken: Some(woken.map_err(|why| OfflineError::StaysParked { id, why: why.into() })?),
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

/// Returns once the run has been told. It may take `limits.grace` more to end.
pub fn cancel(folder: &RunFolder) -> Result<(), OfflineError> {
    for _ in 0..ATTEMPTS {
        match control::cancel(folder) {
            Ok(()) => return Ok(()),
            Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => break,
            Err(_) => {}
        }
        let record = control::reconciled_record(folder)?;
        if record.state == State::Ended {
            return Err(OfflineError::Because(format!(
                "run {} has already ended: {}",
                folder.id,
                record.status()
            )));
        }
        if is_pending(&record) && folder.end_pending(Ending::cancelled("by `shotclock cancel`"))?.is_some() {
            return Ok(());
        }
        std::thread::sleep(RETRY);
    }
    Err(OfflineError::Because(format!(
        "the runner of {} does not answer; it may be stopped (SIGSTOP)",
        folder.id
    )))
}

pub fn resume(
    home: &Home,
    folder: &RunFolder,
    changes: &Changes,
    taker: Taker,
) -> Result<Woken, OfflineError> {
    let record = control::reconciled_record(folder)?;
    resumption::check_run(&record)?;
    let mut draft = stored_job(folder)?;
    let before = draft.settle()?.0;
    changes.apply(&mut draft, &record)?;
    let sequel = Sequel::of(folder, &draft, taker)?;
    resumption::check_job(&before, &sequel.job, &record)?;
    let is_as_it_was =
        |scribe: &Scribe| (scribe.so_far().ended, scribe.so_far().state) == (record.ended, record.state);
    if let Some(scribe) = take_over(folder, &sequel.redactor())?.filter(is_as_it_was) {
        return sequel.wake(home, folder, scribe, changes);
    }
    Err(OfflineError::Because(format!(
        "run {} has just been resumed by another command, or is running its on_end hook",
        folder.id
    )))
}

/// Other commands hold the lock for a moment, to look.
pub(crate) fn take_over(
    folder: &RunFolder,
    redactor: &Arc<Redactor>,
) -> shotclock_store::Result<Option<Scribe>> {
    for _ in 0..ATTEMPTS {
        if let Some(scribe) = Scribe::take_over(folder, redactor.clone())? {
            return Ok(Some(scribe));
        }
        std::thread::sleep(RETRY);
    }
    Ok(None)
}

/// Its relative paths start among the files that came with it.
pub fn stored_job(folder: &RunFolder) -> Result<Draft, OfflineError> {
    if RemoteRun::read(folder)?.is_some_and(|tether| !tether.is_ours) {
        return Err(OfflineError::Because(format!(
            "run {} is a copy, and nothing of it is running; do this where it was started",
            folder.id
        )));
    }
    let path = folder.private.job();
    let draft = Draft::from_file(&path, text_file::read(&path, usize::MAX >> 1).at("read", &path)?)?;
    Ok(draft.based_in(folder.private.sent()))
}
