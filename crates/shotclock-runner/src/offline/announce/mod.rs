//! Announcing an ending that no runner has announced: a lost run's, an expiry, or one in the queue.
//!
//! Whoever finds one starts a process for it, so that `ls` and the server wait for no webhook and no hook.

mod on_end;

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

/// Has the run's ending announced in the background, if that is still to do.
pub fn start(home: &Home, folder: &RunFolder) -> shotclock_store::Result<()> {
    if let Some(mut announcer) = spawn(home, folder)? {
        // A server lives on, and would gather zombies.
        std::thread::spawn(move || announcer.wait());
    }
    Ok(())
}

/// The same, and waits until it is done. It comes before whatever would take the ending back or remove the run.
pub fn finish(home: &Home, folder: &RunFolder) -> shotclock_store::Result<()> {
    if let Some(mut announcer) = spawn(home, folder)? {
        announcer.wait().at("announce the end of", &folder.dir)?;
    }
    Ok(())
}

fn spawn(home: &Home, folder: &RunFolder) -> shotclock_store::Result<Option<Child>> {
    if !folder.private.announcement().exists() || home.get(&folder.id).is_none_or(|own| own.dir != folder.dir)
    {
        return Ok(None);
    }
    // A runner announces its own ending. The server holds a pod's journal for a moment past that.
    let is_remote = folder.private.remote_run().exists();
    if folder.is_live() && !(is_remote && folder.result().exists()) {
        return Ok(None);
    }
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
