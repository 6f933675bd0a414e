//! Running a program that is not the agent: a check, a hook or git.

use std::io;
use std::time::Duration;

use shotclock_core::machine::KILL_TIMEOUT;
use shotclock_core::outcome::Exit;
use tokio::time::{sleep, timeout};

use super::child::Process;
use super::event::{NotStarted, ProcessEvent, Stream};

/// From SIGTERM to SIGKILL. It is short, since it is added to limits that have already run out.
const GRACE: Duration = Duration::from_secs(1);

/// How a helper program finished.
#[derive(Debug)]
pub(crate) enum HelperExit {
    Exited(Exit),
    TimedOut,
    Interrupted,
    NotStarted(NotStarted),
}

/// Runs a program until it exits, `limit` has passed or `interrupt` resolves, and then ends whatever it has left running.
pub(crate) async fn run_to_end(
    spawned: io::Result<Process>,
    stdin: Vec<u8>,
    limit: Duration,
    interrupt: impl Future,
    mut sink: impl FnMut(Stream, &[u8]),
) -> HelperExit {
    let mut process = match spawned {
        Ok(process) => process,
        Err(error) => return HelperExit::NotStarted(error.into()),
    };
    process.set_backstop(limit, GRACE);
    process.send(stdin);
    process.close_stdin_when_sent();

    let exit = tokio::select! {
        biased;
        _ = interrupt => HelperExit::Interrupted,
        () = sleep(limit) => HelperExit::TimedOut,
        event = next_change(&mut process, &mut sink) => match event {
            ProcessEvent::Exited(exit) => HelperExit::Exited(exit),
            ProcessEvent::Failed(error) => HelperExit::NotStarted(error),
            _ => return HelperExit::Interrupted,
        },
    };
    process.terminate();
    if timeout(GRACE, until_gone(&mut process, &mut sink)).await.is_err() {
        process.kill();
        _ = timeout(KILL_TIMEOUT / 2, until_gone(&mut process, &mut sink)).await;
    }
    exit
}

/// Passes output to `sink` until the program fails to start or exits, or its tree is gone. Safe to cancel.
pub(crate) async fn next_change(process: &mut Process, sink: &mut impl FnMut(Stream, &[u8])) -> ProcessEvent {
    loop {
        match process.next().await {
            ProcessEvent::Started { .. } => {}
            ProcessEvent::Output(stream, count) => {
                sink(stream, process.output(count));
                // A pipe that is never empty must not starve the run's other tasks.
                tokio::task::yield_now().await;
            }
            event => return event,
        }
    }
}

async fn until_gone(process: &mut Process, sink: &mut impl FnMut(Stream, &[u8])) {
    while !matches!(next_change(process, sink).await, ProcessEvent::Gone) {}
}
