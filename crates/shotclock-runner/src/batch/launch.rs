//! Making the run of one item: in a child process, or in a server's queue.

use std::io::{self, Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc::Sender;

use serde::{Deserialize, Serialize};
use shotclock_core::batch::{Membership, RunKey};
use shotclock_core::job::Draft;
use shotclock_store::{At, Home};

use crate::lifecycle::Run;
use crate::offline::OfflineError;
use crate::offline::queue::{self, SentFile, Submission};
use crate::plan::Plan;

/// The hidden subcommand that becomes an item's runner.
pub const START_ITEM: &str = "start-item";

/// What that reads from its stdin.
#[derive(Serialize, Deserialize)]
pub(super) struct Order {
    pub membership: Membership,
    pub draft: Draft,
}

/// A child that has exited.
pub(super) struct Exited {
    pub key: RunKey,
    /// Why it has made no run, if it has not.
    pub stderr: String,
}

/// Starts `program` as the runner. Its stdout closes if this process dies, and that cancels its run.
pub(super) fn in_a_child(
    program: &Path,
    home: &Home,
    order: &Order,
    exits: Sender<Exited>,
) -> io::Result<()> {
    let key = order.membership.key;
    let order = serde_json::to_vec(order)?;
    let mut command = Command::new(program);
    command.arg(START_ITEM).env("SHOTCLOCK_HOME", home.path());
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut run = move || {
        let mut child = command.spawn()?;
        if let Some(mut stdin) = child.stdin.take() {
            // A child that has not read this says why.
            _ = stdin.write_all(&order);
        }
        io::Result::Ok(String::from_utf8_lossy(&child.wait_with_output()?.stderr).into_owned())
    };
    let waiter = move || {
        let stderr = run().unwrap_or_else(|error| format!("its runner could not be started: {error}"));
        _ = exits.send(Exited { key, stderr });
    };
    std::thread::Builder::new().spawn(waiter).map(drop)
}

/// Makes the run that a driver has ordered on `input`.
pub fn create_run(home: &Home, mut input: impl Read) -> Result<Run, OfflineError> {
    let mut order = Vec::new();
    let source = Path::new("the item's job");
    input.read_to_end(&mut order).at("read", source)?;
    let Order { membership, draft } = serde_json::from_slice(&order).at("read", source)?;
    Ok(Run::create_in_batch(home, Plan::new(&draft)?, &membership)?)
}

pub(super) fn in_the_queue(
    home: &Home,
    Order { membership, draft }: Order,
    files: Vec<SentFile>,
    is_for_a_pod: bool,
) -> Result<(), OfflineError> {
    let claim = home.claim(Some(&membership.key.id_in(&membership.batch)))?;
    let submission =
        Submission { draft, files, traceparent: None, is_for_a_pod, membership: Some(membership) };
    queue::submit(claim, submission).map(drop)
}
