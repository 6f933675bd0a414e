//! Announcing an ending that no runner has announced: a lost run's, an expiry, or one in the queue.
//!
//! Whoever finds one starts a process for it, so that `ls` and the server wait for no webhook and no hook.

mod on_end;

use std::fs::File;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use shotclock_client::control;
use shotclock_core::job::template::RUNNER_PREFIX;
use shotclock_core::views::record::Record;
use shotclock_store::redact::Redactor;
use shotclock_store::{At, Home, RunFolder};

use super::error::Result;
use super::git::block_on;
use super::takeover::take_over;
use crate::announce::Duty;
use crate::cancel::Cancels;

/// The hidden subcommand that calls [`carry_out`].
pub const SUBCOMMAND: &str = "announce";

/// What [`start`] has done.
pub enum Started {
    /// It has started an announcer, or none was needed.
    AsNeeded,
    /// Another process holds the run, and may let go of it unannounced.
    NotWhileHeld,
}

/// Has the run's ending announced in the background, if that is still to do.
pub fn start(home: &Home, folder: &RunFolder) -> shotclock_store::Result<Started> {
    if !has_a_duty(home, folder) {
        return Ok(Started::AsNeeded);
    }
    if is_held(folder) {
        return Ok(Started::NotWhileHeld);
    }
    if let Some(mut announcer) = spawn(home, folder)? {
        // A server lives on, and would gather zombies.
        std::thread::spawn(move || announcer.wait());
    }
    Ok(Started::AsNeeded)
}

/// The same for every run of the home, since a job that runs each night may be all that ever looks at it.
///
/// It starts no thread, so the caller can still detach. A run that cannot be read is for `ls` to report.
pub fn start_all(home: &Home) {
    for folder in home.runs().unwrap_or_default() {
        if has_a_duty(home, &folder) && !is_held(&folder) {
            _ = spawn(home, &folder);
        }
    }
}

/// Announces the run's ending, or waits for the process that does. It comes before whatever would take the ending back
/// or remove the run.
pub fn finish(home: &Home, folder: &RunFolder) -> shotclock_store::Result<()> {
    if has_a_duty(home, folder)
        && !is_held(folder)
        && let Some(mut announcer) = spawn(home, folder)?
    {
        announcer.wait().at("announce the end of", &folder.dir)?;
    }
    let path = turn_file(folder);
    match File::open(&path) {
        Ok(turn) => turn.lock_shared().at("lock", &path),
        // No announcer has ever started.
        Err(_) => Ok(()),
    }
}

fn turn_file(folder: &RunFolder) -> PathBuf {
    folder.private.announcement().with_extension("lock")
}

fn has_a_duty(home: &Home, folder: &RunFolder) -> bool {
    folder.private.announcement().exists() && home.get(&folder.id).is_some_and(|own| own.dir == folder.dir)
}

/// A runner announces its own ending. The server holds a pod's journal for only a moment past that.
fn is_held(folder: &RunFolder) -> bool {
    folder.is_live() && !(folder.private.remote_run().exists() && folder.result().exists())
}

/// `None` if the run has no ending that is due.
fn spawn(home: &Home, folder: &RunFolder) -> shotclock_store::Result<Option<Child>> {
    let Some(duty) = Duty::read(folder)? else { return Ok(None) };
    // A run that cannot be read has no ending to announce, and can still be removed.
    if !control::reconciled_record(folder).is_ok_and(|record| duty.is_due(&record)) {
        return Ok(None);
    }
    let mut command = Command::new(own_program());
    command.args([SUBCOMMAND, &folder.id]).current_dir("/");
    for (name, _) in std::env::vars_os() {
        // Among them are a server's tokens, which are not for a hook.
        if name.to_str().is_some_and(|name| name.starts_with(RUNNER_PREFIX)) {
            command.env_remove(name);
        }
    }
    command.envs(duty.variables).env("SHOTCLOCK_HOME", home.path());
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command.spawn().map(Some).at("announce the end of", &folder.dir)
}

/// A server's binary may have been replaced since it started.
fn own_program() -> PathBuf {
    std::env::current_exe().ok().filter(|path| path.exists()).unwrap_or("/proc/self/exe".into())
}

/// Announces the run's ending, unless another process does or has.
pub fn carry_out(home: &Home, folder: &RunFolder) -> Result<()> {
    // The journal's lock does not say who holds it, and `finish` must wait for an announcer but not for a runner.
    let path = turn_file(folder);
    let turn = File::create(&path).at("open", &path)?;
    turn.lock().at("lock", &path)?;
    if Duty::read(folder)?.is_none() {
        return Ok(());
    }
    let Some(recorder) = take_over(folder, &Redactor::new(&[]).into())? else { return Ok(()) };
    let record = recorder.record_at_rest();
    let Some(duty) = Duty::read(folder)?.filter(|duty| duty.is_due(&record)) else { return Ok(()) };

    let mut warnings = Vec::new();
    if let Some(notifier) = &duty.notifier {
        warnings.extend(block_on(notifier.post_ending(&record, &Cancels::default()))?);
    }
    Duty::remove(folder)?;
    if duty.runs_on_end {
        let has_had_an_agent = recorder.ledger().has_started_an_agent;
        warnings.extend(on_end::run(home, folder, &record, has_had_an_agent));
    }
    if warnings.is_empty() {
        return Ok(());
    }
    // A pod may have sent a warning of its own, and a record has room for only one beyond its journal's.
    let mut stored = folder.read_result().unwrap_or_else(|| record.clone());
    let mut late = stored.warnings.split_off(record.warnings.len().min(stored.warnings.len()));
    late.extend(warnings);
    stored.warnings.push(late.join("; "));
    Ok(folder.write_result(&stored)?)
}

/// Posts the requests `ids` of a run in one of this server's pods. Returns warnings.
pub async fn post_requests(
    home: &Home,
    folder: &RunFolder,
    record: &Record,
    ids: &[String],
) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    if let Some(notifier) = Duty::read(folder)?.and_then(|duty| duty.notifier) {
        for id in ids {
            warnings.extend(notifier.post_request(home, folder, record, id).await);
        }
    }
    Ok(warnings)
}
