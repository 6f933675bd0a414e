//! Getting a message or a decision to a run, live or not.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use shotclock_client::control::{self, COMMAND_TIMEOUT, ControlError};
use shotclock_core::command::Command;
use shotclock_core::job::Job;
use shotclock_core::journal::Event;
use shotclock_core::resumption::{self, Changes};
use shotclock_core::text::one_line;
use shotclock_core::views::record::{Record, State};
use shotclock_store::{Home, Reader, RunFolder};

use super::error::{OfflineError, Result};
use super::resume::{NextJob, Taker, Woken};
use super::takeover::{RETRY, stored_job};
use crate::plan;
use crate::recorder::{Recorder, decided_request};

/// How long a run may take between its last command and letting go of its journal.
const WINDING_DOWN: Duration = Duration::from_secs(60);

/// What a command has done.
#[derive(Default)]
pub struct Done {
    /// The request that was decided.
    pub approval: Option<String>,
    /// What has become of a parked run.
    pub woken: Option<Woken>,
}

/// `taker` gets the run if the command is a decision that wakes it from a park.
pub fn command(home: &Home, folder: &RunFolder, command: &Command, taker: Taker) -> Result<Done> {
    let give_up = Instant::now() + WINDING_DOWN;
    while Instant::now() < give_up {
        match control::send_command(folder, command, COMMAND_TIMEOUT) {
            Ok(answer) => return Ok(Done { approval: answer?, woken: None }),
            Err(ControlError::NoRunner(_)) => {}
            Err(error) => return Err(error.into()),
        }
        let record = control::reconciled_record(folder)?;
        if record.state == State::Ended {
            return command_ended(folder, &record, command);
        }
        if record.state.is_pending() && !folder.is_live() {
            let draft = stored_job(folder)?;
            let job = draft.resolve()?.job;
            let may_wake = record.state == State::Parked && !matches!(command, Command::Send { .. });
            // A plan knows more secrets than the job alone, but loading a cloud's credentials may take a minute.
            let is_planned = may_wake || job.agent.provider.is_none();
            let next = is_planned.then(|| NextJob::of(folder, &draft)).transpose()?;
            let redactor = next.as_ref().map_or_else(|| plan::redactor(&job, None).into(), NextJob::redactor);
            if let Some(recorder) = Recorder::take_over(folder, redactor)?
                && recorder.so_far().state == record.state
            {
                return command_pending(home, folder, recorder, &job, next, command.clone(), taker);
            }
        }
        std::thread::sleep(RETRY);
    }
    Err(OfflineError::TakesNoCommand { run: folder.id.clone() })
}

/// An ended run takes nothing, but a message that it has had already is no error.
fn command_ended(folder: &RunFolder, record: &Record, command: &Command) -> Result<Done> {
    if let Command::Send { id: Some(key), .. } = command
        && has_message(folder, key)?
    {
        return Ok(Done::default());
    }
    Err(OfflineError::HasEnded {
        run: folder.id.clone(),
        message: one_line(record.message.as_deref().unwrap_or_default(), 200),
        can_resume: resumption::check_run(record).is_ok(),
    })
}

fn has_message(folder: &RunFolder, key: &str) -> Result<bool> {
    let mut reader = Reader::open(folder)?;
    while let Some(entry) = reader.next_entry()? {
        if matches!(entry.event, Event::MessageAccepted { id: Some(id), .. } if id == key) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn command_pending(
    home: &Home,
    folder: &RunFolder,
    recorder: Recorder,
    job: &Job,
    next: Option<NextJob>,
    command: Command,
    taker: Taker,
) -> Result<Done> {
    let decided = recorder.ledger().decide(job, Timestamp::now(), command)?;
    let Some(event) = decided else { return Ok(Done::default()) };
    let approval = decided_request(&event);
    recorder.reopen_with(event)?;
    let record = recorder.record_at_rest();
    folder.write_result(&record)?;

    let mut woken = None;
    if let Some(id) = &approval
        && record.state == State::Parked
        && let Some(next) = next
    {
        let stays_parked = |why| OfflineError::StaysParked { id: id.clone(), why: Box::new(why) };
        woken = Some(next.wake(home, folder, recorder, &Changes::default(), taker).map_err(stays_parked)?);
    }
    Ok(Done { approval, woken })
}
